package adaptive

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/sampler"
)

func TestEachSignalAloneMovesTheThreshold(t *testing.T) {
	for cause, press := range map[string]func(*rig, int64) error{
		"cpu":     func(r *rig, _ int64) error { r.burnt.Add(int64(1200 * time.Microsecond)); return nil },
		"memory":  func(r *rig, _ int64) error { r.heap.Store(97); return nil },
		"latency": func(*rig, int64) error { time.Sleep(60 * ms); return nil },
		"errors":  func(_ *rig, n int64) error { return []error{nil, errBusy}[n%2] },
	} {
		t.Run(cause, func(t *testing.T) {
			inBubble(t, Policy{Rate: perSecond(1000), LatencyObjective: 30 * ms}, func(t *testing.T, r *rig) {
				var pressed atomic.Bool
				var n atomic.Int64
				g := r.Inbound("g")
				defer launch(14*time.Second, &stream{guard: g, rate: 850, work: func(context.Context) error {
					if time.Sleep(5 * ms); pressed.Load() {
						return press(r, n.Add(1))
					}
					return nil
				}}).Wait()
				time.Sleep(time.Second)
				equal(t, "in calm", g.Stats().Threshold, 1000)
				pressed.Store(true)
				time.Sleep(time.Second)
				s := g.Stats()
				between(t, "after a second of pressure", s.Threshold, 1, 900)
				equal(t, "the change has its cause", s.Changes[Change{KindThreshold, false, cause}] > 0, true)
				equal(t, "announced", r.announced(KindThreshold, "g: threshold 1000 → "), true)

				pressed.Store(false)
				time.Sleep(10 * ms)
				r.heap.Store(0)
				time.Sleep(time.Second)
				last := g.Stats().Threshold
				for range 100 {
					time.Sleep(100 * ms)
					now := g.Stats().Threshold
					between(t, "on the way back", now, last, 1000)
					last = now
				}
				equal(t, "in the end", last, 1000)
			})
		})
	}
}

func TestWhoIgnoresTheProcessSignals(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(1000), Static: true}, func(t *testing.T, r *rig) {
		r.heap.Store(99)
		burn := func(context.Context) error { r.burnt.Add(int64(5 * ms)); time.Sleep(5 * ms); return nil }
		static, outbound := &stream{guard: r.Inbound("g"), rate: 300, work: burn}, &stream{guard: r.Outbound("out"), rate: 300, work: burn}
		drive(3*time.Second, static, outbound)
		equal(t, "static", static.share(), 1)
		equal(t, "outbound", outbound.share(), 1)
	})
}

func TestOtherSignalsCarryOnWithoutCPU(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(1000)}, func(t *testing.T, r *rig) {
		r.noCPU.Store(true)
		s := &stream{guard: r.Inbound("g"), rate: 300, work: takes(5 * ms)}
		drive(time.Second, s)
		equal(t, "served", s.share(), 1)
		equal(t, "signal", r.Stats().Signals.CPU, Signal{Error: "broken"})
		r.heap.Store(99)
		drive(time.Second, s)
		between(t, "threshold", s.guard.Stats().Threshold, 1, 900)
		r.noCPU.Store(false)
		time.Sleep(time.Second)
		equal(t, "announced", r.announced(KindSignal, "CPU signal is unavailable") && r.announced(KindSignal, "CPU signal is back"), true)
	})
}

func TestHealthyTrafficIsNeverRefused(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		streams := []*stream{{guard: g, rate: 100, work: takes(ms)}, {guard: g, rate: 50, work: takes(300 * ms)}, {guard: g, rate: 10, work: takes(2 * time.Second)}}
		drive(30*time.Second, streams...)
		equal(t, "refused", totalOf(g.Stats().Refused), 0)
		equal(t, "level", r.Level(), degrade.None)
	})
}

func TestBusyNeighboursDoNotStarveAFewCheapCalls(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		s := &stream{guard: r.Inbound("g"), rate: 20, work: func(context.Context) error {
			r.burnt.Add(int64(time.Second))
			time.Sleep(ms / 10)
			return nil
		}}
		drive(20*time.Second, s)
		equal(t, "served", s.share(), 1)
	})
}

func TestNoRoomIsKeptWhileEverybodyFits(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(1000)}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		drive(4*time.Second, &stream{guard: g, rate: 650, priority: degrade.High, work: takes(ms)}, &stream{guard: g, rate: 220, work: takes(ms)})
		equal(t, "refused", totalOf(g.Stats().Refused), 0)
	})
}

func TestCriticalCallsPassAStorm(t *testing.T) {
	for name, p := range map[string]Policy{"threshold": {Rate: perSecond(300)}, "learned limit": {}, "fixed limit": {MaxConcurrency: 8}} {
		inBubble(t, p, func(t *testing.T, r *rig) {
			g, w := r.Inbound("g"), pool(8)
			critical, rest := &stream{guard: g, rate: 150, priority: degrade.Critical, work: w}, &stream{guard: g, rate: 1000, work: w}
			settled(3*time.Second, 3*time.Second, critical, rest)
			between(t, name+": critical", critical.share(), 0.99, 1)
			between(t, name+": the rest", rest.share(), 0.05, 0.3)
		})
	}
}

func TestHeaviestTenantIsShedFirst(t *testing.T) {
	for name, p := range map[string]Policy{"learned limit": {}, "threshold": {Rate: perSecond(380)}} {
		inBubble(t, p, func(t *testing.T, r *rig) {
			g, w := r.Inbound("g"), pool(8)
			streams := []*stream{{guard: g, rate: 1080, request: Request{Tenant: "heavy"}, work: w}}
			for i := range 9 {
				streams = append(streams, &stream{guard: g, rate: 120.0 / 9, request: Request{Tenant: strconv.Itoa(i)}, work: w})
			}
			settled(3*time.Second, 5*time.Second, streams...)
			var served, offered float64
			for _, s := range streams[1:] {
				served, offered = served+float64(s.served.Load()), offered+float64(s.offered.Load())
			}
			between(t, name+": the nine", served/offered, 0.99, 1)
			between(t, name+": the heavy one", streams[0].share(), 0.15, 0.3)
		})
	}
}

func TestStuckGuardLeavesAHealthyOneAlone(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		stuck, healthy := &stream{guard: r.Inbound("a"), rate: 600, work: pool(4)}, &stream{guard: r.Inbound("b"), rate: 200, work: takes(5 * ms)}
		settled(3*time.Second, 3*time.Second, stuck, healthy)
		equal(t, "healthy", healthy.share(), 1)
		between(t, "stuck", stuck.share(), 0.28, 0.4)
		stuck.rate = 100
		settled(time.Second, 2*time.Second, stuck)
		equal(t, "after the storm", stuck.share(), 1)
	})
}

func TestStormIsNoticedAmongManyQuietGuards(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		var quiet []*stream
		for i := range 3 * crowd {
			quiet = append(quiet, &stream{guard: r.Inbound(strconv.Itoa(i)), rate: 1, work: takes(ms)})
		}
		defer launch(3*time.Second, quiet...).Wait()
		time.Sleep(2 * time.Second)
		g := r.Inbound("0")
		defer launch(time.Second, &stream{guard: g, rate: 600, work: pool(4)}).Wait()
		time.Sleep(700 * ms)
		between(t, "limit", g.Stats().ConcurrencyLimit, 1, 200)
	})
}

func TestDryRunPredictsSheddingAndLeavesFeaturesOn(t *testing.T) {
	inBubble(t, Policy{DryRun: true}, func(t *testing.T, r *rig) {
		s, extra := &stream{guard: r.Inbound("g"), rate: 600, work: pool(4)}, r.Feature("extra")
		drive(4*time.Second, s)
		equal(t, "refused", s.refused.Load(), 0)
		between(t, "would refuse", float64(totalOf(s.guard.Stats().WouldRefuse))/float64(s.offered.Load()), 0.2, 1)
		equal(t, "feature", extra.Share(), 1)
	})
}

func TestCallsThatEndLateAreNotBlamedOnLaterOnes(t *testing.T) {
	inBubble(t, Policy{Timeout: time.Minute, NoBreaker: true}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		for range 100 {
			go func() { _ = run(bg, g, hangs) }()
		}
		time.Sleep(10 * time.Minute)
		s := &stream{guard: g, rate: 100, work: takes(ms)}
		drive(time.Second, s)
		equal(t, "served", s.share(), 1)
	})
}

func TestReserveCostsLittleGoodput(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(300)}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		critical, rest := &stream{guard: g, rate: 150, priority: degrade.Critical, work: takes(ms)}, &stream{guard: g, rate: 1000, work: takes(ms)}
		settled(3*time.Second, 5*time.Second, critical, rest)
		// The reserve is four standard deviations of the critical calls: 49 of 300.
		between(t, "served of the rate", float64(critical.served.Load()+rest.served.Load())/1500, 0.83, 1.02)
	})
}

func TestLevelMatchesTheShareRefused(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(200)}, func(t *testing.T, r *rig) {
		drive(4*time.Second, &stream{guard: r.Inbound("g"), rate: 350, work: takes(ms)})
		equal(t, "severe with 43% refused", r.announced(KindLevel, "severe"), false)
	})
}

func TestAStalledCPUReadingDoesNotHoldUpTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, stalled := unstarted(t, only(Policy{})), make(chan struct{})
		read := r.process.readCPU
		r.process.readCPU = func() (sampler.CPUReading, error) {
			if r.readings.Load() > 0 {
				<-stalled
			}
			return read()
		}
		r.start()
		defer r.Close()
		defer close(stalled)
		g := r.Inbound("g")
		drive(3*time.Second, &stream{guard: g, rate: 2000, work: pool(4)})
		between(t, "concurrency limit", g.Stats().ConcurrencyLimit, 1, 16)
	})
}
