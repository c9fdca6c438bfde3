package control

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

func TestStormsAreSurvived(t *testing.T) {
	for _, w := range storms() {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			goodput := 95.0
			if w.thrash > 0 {
				goodput = 90
			}
			unloaded := max(w.wait, w.stormWait) * math.Exp(2.326*w.sigma)
			for seed := range uint64(3) {
				if s := w.run(seed); s.goodput < goodput || s.p99 > 0.3 || s.settled > 1.6*unloaded || s.after < 99.9 {
					t.Errorf("seed %d: %v", seed, s)
				}
			}
			w.unprotected = true
			if s := w.run(0); s.goodput > 25 {
				t.Errorf("the unprotected control must fail, or the storm is none: %v", s)
			}
		})
	}
}

func TestOtherNumbersAreSurvived(t *testing.T) {
	for _, w := range storms() {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			var goodputs []float64
			for seed := range uint64(12) {
				v := w.vary(1000 + seed)
				s := v.run(seed)
				if goodputs = append(goodputs, s.goodput); s.goodput < 85 {
					t.Errorf("%s: %v", v.name, s)
				}
			}
			if median := quantile(goodputs, 0.5); median < 92 {
				t.Errorf("median goodput %.1f", median)
			}
		})
	}
}

// A call takes two fifths of its caller's patience, so a limit twice too high loses them all.
func TestAStuckDependencyKeepsWorking(t *testing.T) {
	w := world{calm: 400, storm: 400, wait: 0.02, stormWait: 0.4, sigma: 0.25, pool: 16}
	var goodputs []float64
	for seed := range uint64(20) {
		s := w.run(seed)
		if goodputs = append(goodputs, s.goodput); s.after < 99.9 {
			t.Errorf("seed %d: %v", seed, s)
		}
	}
	if low := quantile(goodputs, 0.1); low < 87 {
		t.Errorf("a tenth of the runs have a goodput of %.1f or less", low)
	}
}

func TestThinTrafficBehindASlowPoolIsSurvived(t *testing.T) {
	w := world{calm: 5, storm: 17, wait: 0.36, sigma: 0.25, pool: 3, length: 60}
	for seed := range uint64(5) {
		if s := w.run(seed); s.goodput < 80 {
			t.Errorf("seed %d: %v", seed, s)
		}
	}
}

// One route's dependency is gone, and its calls hang until their callers leave.
// No limit would mend that, and any would take slots from the routes that work.
func TestCallsThatHangDoNotGetOthersRefused(t *testing.T) {
	for _, share := range []float64{0.2, 0.4, 0.6} {
		for _, wait := range []float64{0.02, 0.2} {
			w := world{calm: 500, storm: 500}
			w.work = func(r *rand.Rand, progress float64) (float64, bool) {
				if progress > 0 && progress < 1 && r.Float64() < share {
					return 1.001 * giveUp, false
				}
				return wait * math.Exp(0.25*r.NormFloat64()), false
			}
			for seed := range uint64(3) {
				if s := w.run(seed); s.refused > 0 {
					t.Errorf("%.0f%% hang beside calls of %v s, seed %d: %v", 100*share, wait, seed, s)
				}
			}
		}
	}
}

// Holding such calls would only let them loose on a full CPU all at once.
func TestAPileInTheRunQueueStartsNoTrial(t *testing.T) {
	w := storms()[0]
	w.length = 0.5
	w.signals = func(_, _ float64, s *Sample) { s.Backlog = duration(float64(max(s.InFlight-w.pool, 0)) / 800) }
	w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
		if d.Limit != 0 {
			t.Fatalf("at %.2f s: %+v", now, d)
		}
	}
	w.run(1)
}

func TestHarderStormsAreSurvived(t *testing.T) {
	pool := storms()[0]
	ramp, waves, scattered, mild, cached := pool, pool, pool, pool, pool
	ramp.name, ramp.capacity = "ramp", 760
	ramp.load = func(progress float64) float64 { return 400 + 2000*progress }
	waves.name, waves.capacity = "waves", 600
	waves.load = func(progress float64) float64 { return 2400 - 2000*float64(int(progress*8)%2) }
	scattered.name, scattered.sigma = "scattered", 1
	mild.name, mild.storm = "mild", 900
	cached.name, cached.storm, cached.capacity = "a fifth bypass the pool", 3000, 1000
	cached.work = func(r *rand.Rand, _ float64) (float64, bool) {
		if r.Float64() < 0.2 {
			return 0.0003, false
		}
		return 0.02, true
	}
	for _, w := range []world{ramp, waves, scattered, mild, cached, shiftingMix(0.01, 0.08, 0.05, 0.5, 3)} {
		if s := w.run(1); s.goodput < 93 || s.p99 > 0.3 || s.after < 99.9 {
			t.Errorf("%s: %v", w.name, s)
		}
	}
}

// The worst case: the pile is seconds deep before the law sees it, and the pool
// goes on working for callers who have left.
func TestAnOverloadAlreadyUnderWayIsEnded(t *testing.T) {
	for _, deaf := range []bool{false, true} {
		w := storms()[0]
		w.deaf, w.lateStart, w.length = deaf, 7, 60
		if s := w.run(1); s.goodput < 78 || s.settled > 0.06 || s.after < 99.9 {
			t.Errorf("deaf %t: %v", deaf, s)
		}
	}
}

func TestHealthyTrafficIsNotRefused(t *testing.T) {
	for _, w := range lookalikes() {
		t.Run(w.name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(8) {
				for _, v := range []world{w, w.vary(1000 + seed)} {
					if s := v.run(seed); s.refused > 0 || s.served < 99.9 {
						t.Errorf("%s, seed %d: %v", v.name, seed, s)
					}
				}
			}
		})
	}
}

func TestUnevenLatencyIsNotRefused(t *testing.T) {
	for name, work := range map[string]func(*rand.Rand, float64) float64{
		"a rare quick reply": func(r *rand.Rand, _ float64) float64 {
			if r.IntN(1000) == 0 {
				return 0.001
			}
			return 0.3
		},
		"routes from 1 ms to 2 s": func(r *rand.Rand, _ float64) float64 { return 0.001 * math.Pow(2000, r.Float64()) },
		"one route turns slow": func(r *rand.Rand, progress float64) float64 {
			if progress > 0.25 && r.Float64() < 0.4 {
				return 2
			}
			return 0.02
		},
		"a drift": func(_ *rand.Rand, progress float64) float64 { return 0.02 + min(2*progress, 0.3) },
	} {
		w := world{calm: 300, storm: 900, sigma: 0.25, cold: true, patience: 10}
		w.work = func(r *rand.Rand, progress float64) (float64, bool) { return work(r, progress), false }
		for seed := range uint64(3) {
			if s := w.run(seed); s.refused > 0 || s.served < 100 {
				t.Errorf("%s, seed %d: %v", name, seed, s)
			}
		}
	}
}

func TestAnHourOfOverloadIsNotLearned(t *testing.T) {
	t.Parallel()
	w := world{calm: 25, storm: 150, wait: 0.08, sigma: 0.25, pool: 4, length: 120}
	early := w.run(1)
	w.length = 3600
	if late := w.run(1); late.settled > 1.15*early.settled || late.goodput < 95 {
		t.Errorf("two minutes: %v\nan hour: %v", early, late)
	}
}

func TestAnHourOfHealthIsNotProbed(t *testing.T) {
	t.Parallel()
	w := world{calm: 100, storm: 100, wait: 0.08, sigma: 0.25, pool: 16, length: 3600}
	w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
		if d.Limit != 0 || !math.IsInf(d.Threshold, 1) {
			t.Fatalf("at %.2f s: %+v", now, d)
		}
	}
	if s := w.run(1); s.served < 100 {
		t.Error(s)
	}
}

func TestGapsInTheSamplesCollapseNothing(t *testing.T) {
	for name, disturb := range map[string]func(*Sample){
		"no calls": func(s *Sample) { *s.Traffic = sampler.Totals{} },
		"a pause of 5 s": func(s *Sample) {
			s.Elapsed, s.Paused = 5*time.Second, true
			s.Traffic.Ended[sampler.Overload] += 200
			s.Traffic.Latency.Observe(5 * time.Second)
		},
	} {
		w, disturbed := storms()[0], false
		w.targets, w.lateTick = Targets{Rate: 5000, Latency: 100 * time.Millisecond}, 15
		w.signals = func(now, _ float64, s *Sample) {
			if now > 12 && !disturbed {
				disturb(s)
				disturbed = true
			}
		}
		var limits []int
		w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
			if now > 12 && now < 20 {
				limits = append(limits, d.Limit)
				if d.Threshold < 1000 {
					t.Fatalf("%s: threshold %.0f at %.2f s", name, d.Threshold, now)
				}
			}
		}
		if s := w.run(1); s.goodput < 95 || slices.Min(limits) < 8 {
			t.Errorf("%s: lowest limit %d, %v", name, slices.Min(limits), s)
		}
	}
}

func TestTheLimitStaysAboveItsBound(t *testing.T) {
	w := storms()[0]
	w.targets.MinConcurrency = 40
	limited := false
	w.trace = func(now float64, _ Sample, d Decision, _ *Law) {
		if limited = limited || d.Limit > 0; d.Limit != 0 && d.Limit < 40 {
			t.Fatalf("limit %d at %.2f s", d.Limit, now)
		}
	}
	if s := w.run(1); !limited || s.goodput < 95 {
		t.Error(s)
	}
}

func TestADryRunEstimatesWithoutLimiting(t *testing.T) {
	for _, c := range []struct {
		world     world
		low, high float64
	}{{storms()[0], 0.55, 0.75}, {lookalikes()[0], 0, 0}, {lookalikes()[1], 0, 0}, {lookalikes()[2], 0, 0}} {
		var shares []float64
		c.world.targets.DryRun = true
		c.world.trace = func(now float64, _ Sample, d Decision, _ *Law) {
			if d.Limit != 0 || now > 28 && d.DryShare > 0 {
				t.Fatalf("%s at %.2f s: %+v", c.world.name, now, d)
			}
			if now > 6 && now < 25 {
				shares = append(shares, d.DryShare)
			}
		}
		c.world.run(1)
		if share := quantile(shares, 0.5); share < c.low || share > c.high {
			t.Errorf("%s: would refuse %.2f, want %.2f to %.2f", c.world.name, share, c.low, c.high)
		}
	}
}
