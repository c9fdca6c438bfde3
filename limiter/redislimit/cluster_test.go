package redislimit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

var algorithms = []limiter.Algorithm{limiter.AlgTokenBucket, limiter.AlgFixedWindow, limiter.AlgSlidingWindow, limiter.AlgSlidingLog}

func (b *bridge) backend(leased bool) sharetest.Backend {
	return sharetest.Backend{
		NewStore:   func(*testing.T) limiter.Store { return NewStore(b.link(), Options{}) },
		Algorithms: algorithms, Keyed: true, Leased: leased,
	}
}

func TestBehaviour(t *testing.T) {
	b := bridgeToRedis(t)
	t.Run("exact", func(t *testing.T) { sharetest.Run(t, b.backend(false)) })
	t.Run("leased", func(t *testing.T) { sharetest.Run(t, b.backend(true)) })
	sharetest.Refusals(t, NewStore(b.link(), Options{}), b.backend(false))
}

// bubble runs f in simulated time, and lets hung commands time out afterwards.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			t.Cleanup(func() { time.Sleep(10 * time.Second) })
			f(t)
		})
	})
}

func perSecond(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Second} }
func perHour(n int) limiter.Rate   { return limiter.Rate{Count: n, Per: time.Hour} }

// fleet opens c, under the test's name, on one node for each demand.
func fleet(t *testing.T, b *bridge, c limiter.SharedConfig, demands ...int) (loads []sharetest.Load, links []*link) {
	c.Name = t.Name()
	for _, demand := range demands {
		l := b.link()
		links = append(links, l)
		loads = append(loads, sharetest.Load{Node: sharetest.Open(t, NewStore(l, Options{}), c), PerSecond: demand})
	}
	return loads, links
}

func one(t *testing.T, b *bridge, c limiter.SharedConfig) (limiter.Shared, *link) {
	loads, links := fleet(t, b, c, 0)
	return loads[0].Node, links[0]
}

// drain takes single permits until one is refused.
func drain(l limiter.Shared, key string) (admitted int) {
	for {
		if d, _ := l.Take(context.Background(), key, 1); !d.Allowed {
			return admitted
		}
		admitted++
	}
}

func TestLeasedNodesShareTheLimit(t *testing.T) {
	b := bridgeToRedis(t)
	for _, algorithm := range algorithms {
		for name, demands := range map[string][]int{"even": {2000, 2000, 2000, 2000}, "skewed": {7200, 270, 270, 270}} {
			bubble(t, fmt.Sprint(algorithm, " ", name), func(t *testing.T) {
				loads, _ := fleet(t, b, limiter.SharedConfig{Rate: perSecond(4000), Algorithm: algorithm, Leased: true}, demands...)
				sharetest.Offer(1500*time.Millisecond, loads...)
				sharetest.Within(t, "2 s", sharetest.Offer(2*time.Second, loads...), 8000, 0.95, 1.05)
			})
		}
	}
}

func TestOutage(t *testing.T) {
	b := bridgeToRedis(t)
	faults := map[string]func(*link) *atomic.Bool{
		"stopped": func(l *link) *atomic.Bool { return &l.refused },
		"hung":    func(l *link) *atomic.Bool { return &l.hung },
	}
	for name, fault := range faults {
		for _, demands := range [][]int{{50, 50, 50, 50}, {180, 7, 7, 7}} {
			bubble(t, fmt.Sprint(name, demands), func(t *testing.T) {
				loads, links := fleet(t, b, limiter.SharedConfig{Rate: perSecond(100)}, demands...)
				sharetest.Offer(3*time.Second, loads...)
				for _, l := range links {
					fault(l).Store(true)
				}
				sharetest.Within(t, "as it begins", sharetest.Offer(2*time.Second, loads...), 200, 0.8, 1.2)
				sharetest.Within(t, "as it lasts", sharetest.Offer(10*time.Second, loads...), 1000, 0.9, 1.1)
				for _, l := range links {
					fault(l).Store(false)
				}
				sharetest.Within(t, "as it ends", sharetest.Offer(3*time.Second, loads...), 300, 0.8, 1.2)
				for _, load := range loads {
					if h := load.Node.Health(); !h.Healthy || h.Nodes != 4 || h.Fallbacks == 0 {
						t.Errorf("health %+v", h)
					}
				}
			})
		}
	}
}

func TestFailurePolicy(t *testing.T) {
	b := bridgeToRedis(t)
	bubble(t, "down at start", func(t *testing.T) {
		stopped, hung := b.link(), b.link()
		stopped.refused.Store(true)
		hung.hung.Store(true)
		sharetest.Policies(t, NewStore(stopped, Options{}))
		sharetest.Policies(t, NewStore(hung, Options{}))
	})
	for _, algorithm := range algorithms {
		bubble(t, "no fresh burst with "+algorithm.String(), func(t *testing.T) {
			l, net := one(t, b, limiter.SharedConfig{Rate: perHour(10), Algorithm: algorithm})
			_, _ = l.Take(t.Context(), "k", 3)
			d, _ := l.Take(t.Context(), "k", 2)
			l.Refund("k", d)
			_, _ = l.Take(t.Context(), "k", 3)
			net.refused.Store(true)
			time.Sleep(2 * time.Second)
			d, _ = l.Take(t.Context(), "k", 4)
			l.Refund("k", d)
			if d, _ := l.Take(t.Context(), "k", 5); d.Allowed {
				t.Error("the outage forgot what was spent")
			}
			if d, _ := l.Take(t.Context(), "k", 3); !d.Allowed {
				t.Error("the outage forgot a refund")
			}
			net.refused.Store(false)
			time.Sleep(time.Second)
			if got := drain(l, "k"); got != 1 || !l.Health().Healthy {
				t.Errorf("%d were left after the outage, want 1", got)
			}
		})
	}
	bubble(t, "a cost above the share", func(t *testing.T) {
		net := b.link()
		net.refused.Store(true)
		l := sharetest.Open(t, NewStore(net, Options{}), limiter.SharedConfig{Name: "n", Rate: perSecond(100)})
		first, _ := l.Take(t.Context(), "", 100)
		time.Sleep(3 * time.Second)
		second, _ := l.Take(t.Context(), "", 100)
		if !first.Allowed || second.Allowed || second.RetryAfter != time.Second {
			t.Errorf("100 at 25/s: got %+v, then %+v", first, second)
		}
	})
	bubble(t, "a reload keeps the share", func(t *testing.T) {
		net := b.link()
		store, c := NewStore(net, Options{}), limiter.SharedConfig{Name: t.Name(), Rate: perHour(100)}
		sharetest.Open(t, store, c).Close()
		net.refused.Store(true)
		if got := drain(sharetest.Open(t, store, c), ""); got != 100 {
			t.Errorf("the only node admitted %d of 100", got)
		}
	})
	bubble(t, "a caller leaves", func(t *testing.T) {
		net := b.link()
		net.latency = 10 * time.Millisecond
		l := sharetest.Open(t, NewStore(net, Options{}), limiter.SharedConfig{Name: t.Name(), Rate: perHour(100)})
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := l.Take(ctx, "", 1); !errors.Is(err, context.DeadlineExceeded) || !l.Health().Healthy {
			t.Errorf("got %v and health %+v", err, l.Health())
		}
	})
	bubble(t, "closed", func(t *testing.T) {
		loads, _ := fleet(t, b, limiter.SharedConfig{Rate: perHour(100)}, 0, 0)
		loads[0].Node.Close()
		if d, err := loads[0].Node.Take(t.Context(), "", 1); !d.Allowed || !errors.Is(err, limiter.ErrStoreUnavailable) {
			t.Errorf("got %+v, %v", d, err)
		}
		time.Sleep(time.Second)
		if n := loads[1].Node.Health().Nodes; n != 1 {
			t.Errorf("%d nodes after one of two left", n)
		}
	})
}

func TestConcurrentCallsShareRoundTrips(t *testing.T) {
	b := bridgeToRedis(t)
	bubble(t, "1,000 callers", func(t *testing.T) {
		net := b.link()
		net.latency = time.Millisecond
		l := sharetest.Open(t, NewStore(net, Options{}), limiter.SharedConfig{Name: t.Name(), Rate: perHour(7)})
		before := net.trips.Load()
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for i := range 1000 {
			callers.Go(func() {
				if d, err := l.Take(t.Context(), fmt.Sprint(i%100), 1); d.Allowed && err == nil {
					admitted.Add(1)
				}
			})
		}
		callers.Wait()
		if trips := net.trips.Load() - before; admitted.Load() != 700 || trips > 6 {
			t.Errorf("admitted %d in %d round trips, want 700 in at most 6", admitted.Load(), trips)
		}
	})
}

func TestLeases(t *testing.T) {
	b := bridgeToRedis(t)
	bubble(t, "a busy key needs few round trips", func(t *testing.T) {
		loads, links := fleet(t, b, limiter.SharedConfig{Rate: perSecond(100_000), Leased: true}, 20_000)
		sharetest.Within(t, "under the limit", sharetest.Offer(2*time.Second, loads...), 40_000, 1, 1)
		if trips := links[0].trips.Load(); trips > 400 {
			t.Errorf("%d round trips", trips)
		}
	})
	bubble(t, "a cold key stays exact", func(t *testing.T) {
		loads, _ := fleet(t, b, limiter.SharedConfig{Rate: perSecond(100_000), Leased: true}, 20)
		sharetest.Offer(time.Second, loads...)
		if loads[0].Node.(*Limiter).leases.find("") != nil {
			t.Error("20 calls a second got a lease")
		}
	})
	for name, end := range map[string]func(limiter.Shared){
		"idle":   func(limiter.Shared) { time.Sleep(2 * leaseLife) },
		"closed": func(l limiter.Shared) { l.Close() },
	} {
		bubble(t, "unused permits go back when "+name, func(t *testing.T) {
			const count = 100_000_000
			loads, _ := fleet(t, b, limiter.SharedConfig{Rate: perHour(count), Algorithm: limiter.AlgSlidingWindow, Leased: true}, 5000, 0)
			used := sharetest.Offer(time.Second, loads...)
			d, _ := loads[0].Node.Take(t.Context(), "", 1)
			loads[0].Node.Refund("", d)
			synctest.Wait()
			d, _ = loads[1].Node.Take(t.Context(), "", 0)
			if held := count - used - d.Remaining; held <= 0 || held > count/3600/10 {
				t.Errorf("the node holds %d permits", held)
			}
			end(loads[0].Node)
			if d, _ = loads[1].Node.Take(t.Context(), "", 0); d.Remaining != count-used {
				t.Errorf("%d permits were lost", count-used-d.Remaining)
			}
		})
	}
}

func TestNodesWithDifferentRates(t *testing.T) {
	b := bridgeToRedis(t)
	for _, algorithm := range algorithms {
		bubble(t, algorithm.String(), func(t *testing.T) {
			old, _ := fleet(t, b, limiter.SharedConfig{Rate: perSecond(50), Algorithm: algorithm}, 100)
			lowered, _ := fleet(t, b, limiter.SharedConfig{Rate: perSecond(5), Algorithm: algorithm}, 20)
			sharetest.Offer(time.Second, old[0], lowered[0])
			sharetest.Within(t, "both", sharetest.Offer(2*time.Second, old[0], lowered[0]), 100, 0.9, 1.02)
			sharetest.Offer(time.Second, lowered...)
			sharetest.Within(t, "after the rollout", sharetest.Offer(4*time.Second, lowered...), 20, 0.8, 1.25)
		})
	}
}
