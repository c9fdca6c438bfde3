package adaptive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/sampler"
)

func state(g *Guard) breaker.State { return g.Stats().Breaker.State }

func trip(t *testing.T, g *Guard) {
	t.Helper()
	for range 20 {
		_ = run(bg, g, returns(errBroken))
	}
	equal(t, "state", state(g), breaker.Open)
}

func cancelAfter(d time.Duration) context.Context {
	ctx, cancel := context.WithCancel(bg)
	time.AfterFunc(d, cancel)
	return ctx
}

type oddError struct{ error }

func (oddError) Outcome() Outcome { return 99 }

func TestHowErrorsAreJudged(t *testing.T) {
	errMissing := errors.New("missing")
	lenient := func(err error) Outcome {
		if errors.Is(err, errMissing) {
			return Success
		}
		return Failure
	}
	for _, c := range []struct {
		err      error
		classify func(error) Outcome
		want     Outcome
	}{
		{errBroken, nil, Failure},
		{fmt.Errorf("query: %w", errBusy), nil, Overload},
		{context.DeadlineExceeded, nil, Overload},
		{os.ErrDeadlineExceeded, nil, Overload},
		{context.Canceled, nil, NoVerdict},
		{oddError{errBroken}, nil, Failure},
		{errMissing, lenient, Success},
		{fmt.Errorf("inner: %w", &Rejection{Reason: ReasonDeadline}), lenient, NoVerdict},
		{breaker.ErrOpen, lenient, NoVerdict},
	} {
		inBubble(t, Policy{Classify: c.classify}, func(t *testing.T, r *rig) {
			hold(t, r.Outbound("g")).Done(c.err)
			equal(t, c.err.Error(), r.Outbound("g").Stats().Outcomes[c.want], 1)
		})
	}
}

func TestEarlyLeaversGiveNoVerdictAndGetNoFallback(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		expired, cancel := context.WithTimeout(bg, 0)
		defer cancel()
		for range 50 {
			refusedFor(t, run(expired, g, hangs), ReasonDeadline)
			ctx := cancelAfter(5 * ms)
			for range 2 { // the second has gone before it starts
				_, err := Do(ctx, g, func(ctx context.Context) (int, error) { return 0, hangs(ctx) }, degrade.Value(1))
				equal(t, "cancelled", errors.Is(err, context.Canceled), true)
			}
		}
		s := g.Stats()
		equal(t, "breaker", *s.Breaker, breaker.Stats{})
		equal(t, "fallbacks", s.Fallbacks, 0)
	})
}

func TestThinTrafficOpensTheBreakerInAnOutage(t *testing.T) {
	for name, call := range map[string]func(*Guard) error{
		"errors":       func(g *Guard) error { return run(bg, g, returns(errBroken)) },
		"overload":     func(g *Guard) error { return run(bg, g, returns(errBusy)) },
		"timeouts":     func(g *Guard) error { return run(bg, g, hangs) },
		"late leavers": func(g *Guard) error { return run(cancelAfter(2*time.Second), g, hangs) },
	} {
		inBubble(t, Policy{Timeout: 3 * time.Second}, func(t *testing.T, r *rig) {
			g := r.Outbound("g")
			passes(g, 1, Request{})
			for range 12 {
				time.Sleep(10 * time.Second)
				_ = call(g)
			}
			equal(t, name+": trips", g.Stats().Breaker.Trips, 1)
		})
	}
}

func TestInboundGuardHasNoBreakerUnlessAsked(t *testing.T) {
	inBubble(t, Policy{NoBreaker: true}, func(t *testing.T, r *rig) {
		for _, g := range []*Guard{r.Inbound("other"), r.Outbound("g")} {
			s := &stream{guard: g, rate: 200, work: returns(errBroken)}
			drive(3*time.Second, s)
			equal(t, "refused for a bug", s.refused.Load(), 0)
		}
		hold(t, r.Inbound("other")).Done(nil)
		p := hold(t, r.Inbound("other"))
		time.Sleep(time.Second)
		p.Done(context.Canceled)
		equal(t, "abandoned", r.Inbound("other").Stats().Outcomes[sampler.Abandoned], 1)
	})
}

func TestBreakerRecoversWhateverBecomesOfItsProbes(t *testing.T) {
	for name, probe := range map[string]func(*testing.T, *Guard){
		"cancelled":        func(_ *testing.T, g *Guard) { _ = run(cancelAfter(ms), g, hangs) },
		"released":         func(t *testing.T, g *Guard) { hold(t, g).Release() },
		"refused by quota": func(_ *testing.T, g *Guard) { passes(g, 1, Request{Path: "/closed"}) },
		"hung": func(t *testing.T, g *Guard) {
			p := hold(t, g)
			time.Sleep(4 * time.Second)
			p.Done(errBroken)
		},
		"panicked": func(_ *testing.T, g *Guard) {
			panics(func() { _ = run(bg, g, func(context.Context) error { panic("bug") }) })
			time.Sleep(4 * time.Second)
		},
	} {
		inBubble(t, quotas(Quota{Name: "q", Rate: perHour(0), Routes: []string{"/closed"}}), func(t *testing.T, r *rig) {
			g := r.Outbound("g")
			trip(t, g)
			time.Sleep(time.Second)
			for range 5 {
				probe(t, g)
			}
			equal(t, name, state(g), breaker.HalfOpen)
			equal(t, name+": probes", passes(g, 3, Request{}), 3)
			equal(t, name, state(g), breaker.Closed)
		})
	}
}

func TestFallbackRunsOnceWithItsCauseAndWithoutASlot(t *testing.T) {
	inBubble(t, Policy{Retry: Retry{Attempts: 3}}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		var causes []error
		fallback := degrade.Func(func(_ context.Context, cause error) (string, error) {
			equal(t, "in flight", g.Stats().InFlight, 0)
			causes = append(causes, cause)
			return "cached", nil
		})
		for range 30 {
			v, err := Do(bg, g, func(context.Context) (string, error) { return "", errBroken }, fallback)
			equal(t, "answered", v == "cached" && err == nil, true)
		}
		equal(t, "runs", len(causes), 30)
		equal(t, "counted", g.Stats().Fallbacks, 30)
		equal(t, "first cause", causes[0], errBroken)
		between(t, "retry after", refusedFor(t, causes[29], ReasonBreaker).RetryAfter, ms, 1125*ms)
	})
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	for _, failEvery := range []int{1, 2} {
		inBubble(t, Policy{NoBreaker: true, Retry: Retry{Attempts: 3, Backoff: ms}}, func(t *testing.T, r *rig) {
			reached := 0
			for range 1000 {
				_ = run(bg, r.Outbound("g"), func(context.Context) error {
					if reached++; reached%failEvery == 0 {
						return errBroken
					}
					return nil
				})
			}
			between(t, "calls that reached it", reached, 1002+40*(failEvery-1), 1100)
			equal(t, "counted", r.Outbound("g").Stats().Retries, uint64(reached-1000))
		})
	}
}

func TestRetryPauses(t *testing.T) {
	for name, c := range map[string]struct {
		work                  work
		deadline, least, most time.Duration
		tries                 int
	}{
		"back-off":          {returns(errBroken), time.Hour, 75 * ms, 150 * ms, 3},
		"timeouts":          {hangs, time.Hour, 675 * ms, 750 * ms, 3},
		"as asked":          {returns(Overloaded(errBroken, time.Second)), time.Hour, 2000 * ms, 2075 * ms, 3},
		"asked too much":    {returns(Overloaded(errBroken, time.Minute)), time.Hour, 0, 0, 1},
		"asked not to":      {returns(Overloaded(errBroken, -1)), time.Hour, 0, 0, 1},
		"past the deadline": {returns(errBroken), 20 * ms, 0, 0, 1},
		"an inner refusal":  {returns(&Rejection{}), time.Hour, 0, 0, 1},
	} {
		inBubble(t, Policy{Timeout: 200 * ms, Retry: Retry{Attempts: 3}}, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithTimeout(bg, c.deadline)
			defer cancel()
			start, tries := time.Now(), 0
			_ = run(ctx, r.Outbound("g"), func(ctx context.Context) error { tries++; return c.work(ctx) })
			equal(t, name, tries, c.tries)
			between(t, name, time.Since(start), c.least, c.most)
		})
	}
}

func TestNestedRefusalsAreNoFailures(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(0)}, func(t *testing.T, r *rig) {
		outer := r.Outbound("outer")
		server := &Nested{Context: bg}
		ctx := &Nested{Context: degrade.WithPriority(server, degrade.High)}
		equal(t, "a call that passes", run(ctx, outer, returns(nil)) == nil && !ctx.Refused(), true)
		for range 100 {
			err := run(ctx, outer, func(ctx context.Context) error { return run(ctx, r.Outbound("g"), returns(nil)) })
			equal(t, "guard", refusedFor(t, err, ReasonThreshold).Guard, "g")
		}
		s := outer.Stats()
		equal(t, "outcomes", s.Outcomes, [5]uint64{NoVerdict: 100, Success: 1})
		equal(t, "latency samples", s.Latency.Count(), 1)
		equal(t, "both contexts noticed", ctx.Refused() && server.Refused(), true)
	})
}

func TestOneHostDownLeavesTheOthers(t *testing.T) {
	inBubble(t, quotas(Quota{Name: "all", Rate: perHour(30)}), func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		trip(t, g.For("a"))
		equal(t, "another host, under the quota that they share", passes(g.For("b"), 30, Request{}), 30-int(g.For("a").Stats().Admitted.Total()))
	})
}

func TestDependencyOverItsRateIsThrottledNotCutOff(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		capacity := unstarted(t, only(quotas(Quota{Name: "capacity", Rate: perSecond(300), Burst: 30}))).Outbound("g")
		s := &stream{guard: r.Outbound("g"), rate: 900, work: func(context.Context) error {
			if passes(capacity, 1, Request{}) == 0 {
				return errBusy
			}
			time.Sleep(5 * ms)
			return nil
		}}
		settled(5*time.Second, 3*time.Second, s)
		between(t, "served of capacity", float64(s.served.Load())/900, 0.9, 1.1)
		between(t, "failures", 1-float64(s.served.Load())/float64(s.offered.Load()-s.refused.Load()), 0, 0.1)
		equal(t, "trips", s.guard.Stats().Breaker.Trips, 0)
	})
}

func TestFailuresUnrelatedToLoadRefuseNothing(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		var n atomic.Int64
		s := &stream{guard: r.Outbound("g"), rate: 500, work: func(context.Context) error {
			if time.Sleep(5 * ms); n.Add(1)%20 == 0 {
				return errBusy
			}
			return nil
		}}
		drive(10*time.Second, s)
		equal(t, "refused", s.refused.Load(), 0)
	})
}

func TestOutageCutsCallsAndRecoveryRampsUp(t *testing.T) {
	for name, c := range map[string]struct {
		down  work
		first time.Duration // until the first failure
	}{"errors": {returns(errBroken), 0}, "overload": {returns(errBusy), 0}, "hangs": {hangs, time.Second}} {
		inBubble(t, Policy{}, func(t *testing.T, r *rig) {
			g := r.Outbound("g")
			up, down := &stream{guard: g, rate: 400, work: takes(5 * ms)}, &stream{guard: g, rate: 400, work: c.down}
			drive(2*time.Second, up)
			settled(c.first+time.Second, 8*time.Second, down)
			between(t, name+": refused in the outage", float64(down.refused.Load())/float64(down.offered.Load()), 0.99, 1)
			back := time.Now()
			for state(g) != breaker.Closed && time.Since(back) < time.Minute {
				drive(100*ms, up)
			}
			drive(500*ms, up)
			between(t, name+": served just after closing", up.share(), 0.001, 0.5)
			settled(10*time.Second-time.Since(back), time.Second, up)
			between(t, name+": served after ten seconds", up.share(), 0.999, 1)
		})
	}
}
