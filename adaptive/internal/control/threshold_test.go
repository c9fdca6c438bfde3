package control

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// Each signal alone presses from 5 s to 9 s, whatever is admitted.
func TestEachSignalLowersTheThresholdAndCalmRestoresIt(t *testing.T) {
	pressing := func(now float64) bool { return now >= 5 && now < 9 }
	base := world{calm: 900, storm: 900, wait: 0.005, sigma: 0.25, length: 4, targets: Targets{Rate: 1000, Inbound: true}}
	cpu, memory, latency, failures := base, base, base, base
	cpu.signals = func(now, _ float64, s *Sample) {
		if pressing(now) {
			s.CPU = 1
		}
	}
	memory.signals = func(now, _ float64, s *Sample) {
		if pressing(now) {
			s.Memory = 0.95
		}
	}
	latency.stormWait, latency.targets.Latency = 0.04, 20*time.Millisecond
	failures.fail = func(r *rand.Rand, now float64) bool { return pressing(now) && r.Float64() < 0.5 }

	for cause, w := range map[Cause]world{CauseCPU: cpu, CauseMemory: memory, CauseLatency: latency, CauseErrors: failures} {
		w.patience = 5
		var fell, last float64
		w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
			if fell == 0 && d.Threshold < 900 {
				if fell = now; d.ThresholdReason.Cause != cause {
					t.Errorf("%s: fell for %v", cause, d.ThresholdReason)
				}
			}
			if d.Threshold > 1000 || now > 9.5 && d.Threshold < last {
				t.Fatalf("%s: %.0f → %.0f at %.2f s", cause, last, d.Threshold, now)
			}
			last = d.Threshold
		}
		if w.run(1); fell < 5 || fell > 6 || last != 1000 {
			t.Errorf("%s: fell at %.2f s and ended at %.0f", cause, fell, last)
		}
	}
}

func TestACPUCeilingHolds(t *testing.T) {
	w := world{calm: 400, storm: 3000, wait: 0.002, sigma: 0.25, targets: Targets{CPU: 0.6, Inbound: true}}
	var seconds [40]average
	w.signals = func(now, admitted float64, s *Sample) {
		s.CPU = min(admitted/1000+0.05, 1)
		seconds[int(now)].rate += s.CPU * s.Elapsed.Seconds()
	}
	if s := w.run(1); s.after < 97 {
		t.Error(s)
	}
	for second := 7; second < 25; second++ {
		if used := seconds[second].rate; used < 0.5 || used > 0.7 {
			t.Errorf("CPU %.2f in second %d", used, second)
		}
	}
}

func TestALatencyObjectiveHoldsAndCostsNothing(t *testing.T) {
	w := storms()[0]
	w.targets.Latency = 70 * time.Millisecond
	if s := w.run(1); s.settled > 0.07 || s.goodput < 95 {
		t.Error(s)
	}
}

func TestPressureThatLoadDoesNotMoveIsExcused(t *testing.T) {
	for name, signal := range map[string]func(*Sample){
		"a batch job": func(s *Sample) { s.CPU = 1 },
		"a big cache": func(s *Sample) { s.Memory = 0.93 },
	} {
		w := world{calm: 500, storm: 500, wait: 0.005, length: 20, targets: Targets{CPU: 0.8, Inbound: true}}
		w.signals = func(_, _ float64, s *Sample) { signal(s) }
		if s := w.run(1); s.after < 100 {
			t.Errorf("%s: %v", name, s)
		}
	}
}

func TestFewCheapCallsAreNotBlamedForTheCPU(t *testing.T) {
	w := world{calm: 20, storm: 20, wait: 0.0002, targets: Targets{CPU: 0.6, Inbound: true}}
	w.signals = func(_, _ float64, s *Sample) { s.CPU = 1 }
	if s := w.run(1); s.refused > 0 {
		t.Error(s)
	}
}

func TestAnUnknownCPULeavesTheOtherSignalsWorking(t *testing.T) {
	w := storms()[0]
	w.targets = Targets{Rate: 5000, CPU: 0.6, Inbound: true}
	w.signals = func(_, _ float64, s *Sample) { s.CPU = math.NaN() }
	if s := w.run(1); s.goodput < 95 || s.after < 99.9 {
		t.Error(s)
	}
}

func TestADependencyIsThrottledToItsRate(t *testing.T) {
	for name, w := range map[string]world{
		"token bucket":  {fail: limitedTo(500), capacity: 500},
		"whole seconds": {fail: limitedEachSecond(500), capacity: 500},
		"slow and cold": {fail: limitedTo(100), capacity: 100, cold: true},
	} {
		w.calm, w.storm, w.wait, w.sigma = w.capacity/2, 3*w.capacity, 0.005, 0.25
		w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
			if d.Futile || d.Silent {
				t.Fatalf("%s: the breaker would be told at %.2f s", name, now)
			}
		}
		if s := w.run(1); s.goodput < 90 || s.failed > 10 {
			t.Errorf("%s: %v", name, s)
		}
	}
}

func TestFailuresUnrelatedToLoadAreNotThrottled(t *testing.T) {
	for _, c := range []struct{ rate, share, refused float64 }{{500, 0.05, 0}, {30, 0.05, 0}, {500, 0.3, 3}} {
		w := world{calm: c.rate, storm: c.rate, wait: 0.005, length: 120, fail: failing(c.share)}
		if s := w.run(1); s.refused > c.refused {
			t.Errorf("%+v: %v", c, s)
		}
	}
}

func TestAnOutageIsToldFromAnOverloadAndEndsInARamp(t *testing.T) {
	w := world{calm: 1000, storm: 1000, wait: 0.005, length: 10}
	w.fail = func(_ *rand.Rand, now float64) bool { return now >= 5 && now < 7 }
	var dead, whole float64
	w.signals = func(now, _ float64, s *Sample) { s.BreakerOpen = dead > 0 && now < 8 }
	w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
		if d.Dead && dead == 0 {
			dead = now
		}
		if now > 8 && now < 9 && d.Threshold > 200 {
			t.Fatalf("a stampede of %.0f/s at %.2f s", d.Threshold, now)
		}
		if now > 8 && whole == 0 && d.Threshold > 1200 {
			whole = now
		}
	}
	if w.run(1); dead < 5.5 || dead > 6 || whole < 11 || whole > 13 {
		t.Errorf("dead at %.2f s, whole again at %.2f s", dead, whole)
	}
}

func TestCalmRaisesTheThresholdToMaxRateOnlyOnDemand(t *testing.T) {
	w := world{calm: 100, storm: 3000, wait: 0.005, targets: Targets{Rate: 1000, MaxRate: 2000}}
	var highest, last float64
	w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
		if highest, last = max(highest, d.Threshold), d.Threshold; now < 5 && last != 1000 {
			t.Fatalf("threshold %.0f at %.2f s", last, now)
		}
	}
	if w.run(1); highest != 2000 || last != 1000 {
		t.Errorf("rose to %.0f and ended at %.0f", highest, last)
	}
}
