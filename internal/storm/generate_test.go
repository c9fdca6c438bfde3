package storm

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// clientFunc is a Client with no connection.
type clientFunc func(Request, time.Time) Outcome

func (f clientFunc) Do(r Request, deadline time.Time) Outcome { return f(r, deadline) }
func (clientFunc) Close()                                     {}

// direct calls a workload in this process, whose costs are seeded.
func direct(spec Spec) func() Client {
	w := NewWorkload(spec)
	if !spec.EvenCosts {
		var mu sync.Mutex
		rng := rand.New(rand.NewPCG(1, 1))
		w.normal = func() float64 {
			mu.Lock()
			defer mu.Unlock()
			return rng.NormFloat64()
		}
	}
	return func() Client {
		return clientFunc(func(r Request, deadline time.Time) Outcome {
			ctx, cancel := context.WithDeadline(context.Background(), deadline)
			defer cancel()
			if w.Do(ctx, r) != nil {
				return Late
			}
			return Served
		})
	}
}

func playAll(t *testing.T, g *generator) {
	t.Helper()
	g.start = time.Now()
	if err := g.play(t.Context(), time.Sleep); err != nil {
		t.Fatal(err)
	}
}

func answerAfter(d time.Duration, o Outcome, made *int) func() Client {
	var mu sync.Mutex
	return func() Client {
		mu.Lock()
		defer mu.Unlock()
		*made++
		return clientFunc(func(Request, time.Time) Outcome {
			time.Sleep(d)
			return o
		})
	}
}

func evenly(n int, gap time.Duration) []call {
	calls := make([]call, n)
	for i := range calls {
		calls[i].at = time.Duration(i) * gap
	}
	return calls
}

func TestGeneratorKeepsItsScheduleAndReusesClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		g := &generator{calls: evenly(100, 10*ms), maxClients: 1000, newClient: answerAfter(95*ms, Served, &made)}
		playAll(t, g)
		for _, c := range g.calls {
			if c.outcome != Served || c.lag != 0 || c.latency != 95*ms {
				t.Fatalf("got %+v, want it sent on time and served in 95 ms", c)
			}
		}
		near(t, "clients", float64(made), 10, 0)
	})
}

func TestGeneratorCountsWhatItCannotSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		g := &generator{calls: evenly(100, 10*ms), maxClients: 4, newClient: answerAfter(95*ms, Served, &made)}
		playAll(t, g)
		near(t, "clients", float64(made), 4, 0)
		near(t, "unsent", float64(count(g.calls, Unsent)), 60, 0)
	})
}

func TestTimeCountsFromTheIntendedSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		g := &generator{calls: evenly(2, 500*ms), maxClients: 2, newClient: answerAfter(400*ms, Served, &made)}
		g.start = time.Now().Add(-700 * ms) // the generator has stalled
		if err := g.play(t.Context(), time.Sleep); err != nil {
			t.Fatal(err)
		}
		want := []call{{outcome: Late, lag: 700 * ms, latency: 1100 * ms}, {outcome: Served, at: 500 * ms, lag: 200 * ms, latency: 600 * ms}}
		if g.calls[0] != want[0] || g.calls[1] != want[1] {
			t.Errorf("got %+v, want %+v", g.calls, want)
		}
	})
}

func TestRefusalsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		g := &generator{calls: evenly(1, 0), maxClients: 1, retries: 2, newClient: answerAfter(ms, Refused, &made)}
		playAll(t, g)
		if c := g.calls[0]; c.outcome != Refused || c.latency != 63*ms {
			t.Errorf("got %+v, want three attempts with pauses of 20 and 40 ms", c)
		}
	})
}

func TestGeneratorStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 105*ms)
		defer cancel()
		made := 0
		g := &generator{calls: evenly(100, 10*ms), maxClients: 10, newClient: answerAfter(ms, Served, &made), start: time.Now()}
		if err := g.play(ctx, time.Sleep); !errors.Is(err, context.DeadlineExceeded) || count(g.calls, Served) != 11 {
			t.Errorf("got %v after %d calls", err, count(g.calls, Served))
		}
	})
}

func TestClosedLoopFindsCapacity(t *testing.T) {
	for name, want := range map[string]float64{"pool": 800, "slowdown": 400, "thrash": 400, "cold": 400, "ok-bursty": 800, "mix": 547} {
		synctest.Test(t, func(t *testing.T) {
			s := find(t, name)
			got, err := closedLoop(t.Context(), s, s.saturating(2), second, direct(Spec{Scenario: s, EvenCosts: true}))
			if err != nil {
				t.Fatal(err)
			}
			near(t, name, got, want, want*0.025)
		})
	}
}

func TestStormsRuinAnUnguardedServer(t *testing.T) {
	for _, name := range []string{"pool", "slowdown", "thrash", "cold"} {
		synctest.Test(t, func(t *testing.T) {
			s := find(t, name)
			p := newPlan(s, 2*second, 4*second, idealCapacity(s))
			g := &generator{calls: p.schedule(1), maxClients: 10_000, newClient: direct(Spec{Scenario: s})}
			playAll(t, g)
			after := 100.0
			if s.Work.Thrash > 0 { // once it has begun, the calm load keeps it going
				after = 0
			}
			near(t, name+" served after the storm", share(between(g.calls, p.end+recovery, p.total), Served), after, 5)
			near(t, name+" served late in the storm", share(between(g.calls, p.begin+2*second, p.end-second), Served), 0, 2)
		})
	}
}
