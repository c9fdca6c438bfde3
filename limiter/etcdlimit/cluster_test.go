package etcdlimit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

func backend() sharetest.Backend {
	return sharetest.Backend{
		NewStore:   func(t *testing.T) limiter.Store { return NewStore(newLink(t, newEtcd(t)).client, Options{}) },
		Algorithms: []limiter.Algorithm{limiter.AlgTokenBucket},
	}
}

func TestBehaviour(t *testing.T) {
	sharetest.Run(t, backend())
	synctest.Test(t, func(t *testing.T) { sharetest.Refusals(t, backend().NewStore(t), backend()) })
}

func perSecond(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Second} }

type node struct {
	*Limiter
	*link
	store     *Store
	perSecond int
}

type fleet struct {
	t      *testing.T
	etcd   *teststore.FakeEtcd
	config limiter.SharedConfig
	nodes  []*node
}

func newFleet(t *testing.T, rate limiter.Rate, demands ...int) *fleet {
	f := &fleet{t: t, etcd: newEtcd(t), config: limiter.SharedConfig{Name: "n", Rate: rate}}
	for _, demand := range demands {
		f.join(demand)
	}
	return f
}

func (f *fleet) join(demand int) *node {
	l := newLink(f.t, f.etcd)
	store := NewStore(l.client, Options{})
	n := &node{sharetest.Open(f.t, store, f.config).(*Limiter), l, store, demand}
	f.nodes = append(f.nodes, n)
	return n
}

func (f *fleet) offer(d time.Duration) int {
	var loads []sharetest.Load
	for _, n := range f.nodes {
		loads = append(loads, sharetest.Load{Node: n.Limiter, PerSecond: n.perSecond})
	}
	return sharetest.Offer(d, loads...)
}

func (f *fleet) inUse() (sum int64) {
	synctest.Wait()
	for _, n := range f.nodes {
		sum += n.bucket.size()
	}
	return sum
}

func (f *fleet) writes() (sum int) {
	for _, n := range f.nodes {
		sum += len(n.written())
	}
	return sum
}

func TestNodesShareTheLimitAndThenStopWriting(t *testing.T) {
	for _, demands := range [][]int{{500, 500, 500, 500}, {1800, 67, 67, 67}, {990, 37, 37, 37}, {2000, 0, 0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, perSecond(1000), demands...)
			f.offer(10 * time.Second)
			before := f.writes()
			sharetest.Within(t, fmt.Sprint(demands), f.offer(10*time.Second), 10_000, 0.95, 1.02)
			if n := f.writes() - before; n != 0 {
				t.Errorf("%v: %d writes under steady demand", demands, n)
			}
			if h := f.nodes[0].Health(); h != (limiter.SharedHealth{Healthy: true, Nodes: 4}) {
				t.Errorf("%v: health %+v", demands, h)
			}
		})
	}
}

func TestSharesFollowDemand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(1000), 2000, 0)
		f.offer(5 * time.Second)
		f.nodes[0].perSecond, f.nodes[1].perSecond = 0, 2000
		sharetest.Within(t, "as the demand moves", f.offer(10*time.Second), 10_000, 0.95, 1.02)
	})
}

// Nodes join, leave, change their demand, are cut off for less than a lease,
// and have writes arrive seconds late.
func TestSharesNeverExceedTheLimit(t *testing.T) {
	for seed := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			f := newFleet(t, perSecond(1000), 500, 500, 500)
			run := func(d time.Duration) {
				for end := time.Now().Add(d); time.Now().Before(end); {
					if f.offer(10 * time.Millisecond); f.inUse() > whole {
						t.Fatalf("seed %d: the shares add up to %d", seed, f.inUse())
					}
				}
			}
			for range 20 {
				i := r.IntN(len(f.nodes))
				n := f.nodes[i]
				n.perSecond = r.IntN(3000)
				switch r.IntN(5) {
				case 0:
					f.join(r.IntN(3000))
				case 1:
					if len(f.nodes) > 1 {
						_ = n.Close() // it may have just been cut off
						f.nodes = slices.Delete(f.nodes, i, i+1)
					}
				case 2:
					n.cut()
					f.nodes[0].perSecond = r.IntN(9000)
					run(3 * time.Second)
					n.mend()
					run(1500 * time.Millisecond)
				case 3:
					n.delay.Store(int64(2500 * time.Millisecond))
					run(time.Second)
					n.delay.Store(0)
				}
				run(time.Duration(r.IntN(1000)) * time.Millisecond)
			}
			run(15 * time.Second)
			if sum := f.inUse(); sum < 0.98*whole {
				t.Errorf("seed %d: only %d is in use once all is calm", seed, sum)
			}
			for _, n := range f.nodes {
				for w := n.written(); len(w) > 2; w = w[1:] {
					if w[2].Sub(w[0]) < time.Second {
						t.Fatalf("seed %d: three writes in %v", seed, w[2].Sub(w[0]))
					}
				}
			}
		})
	}
}

func TestOutage(t *testing.T) {
	// In the longer outages all leases end, and gRPC backs off for long.
	for _, length := range []time.Duration{3 * time.Second, 15 * time.Second, 2 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, perSecond(200), 360, 14, 14, 14)
			f.offer(10 * time.Second)
			for _, n := range f.nodes {
				n.cut()
			}
			sharetest.Within(t, fmt.Sprint("during ", length), f.offer(length), 200*int(length.Seconds()), 0.95, 1.02)
			for _, n := range f.nodes {
				if n.Health().Healthy {
					t.Errorf("%v: the outage went unnoticed", length)
				}
				n.mend()
			}
			sharetest.Within(t, fmt.Sprint("after ", length), f.offer(3*time.Second), 600, 0.9, 1.05)
			for _, n := range f.nodes {
				if h := n.Health(); !h.Healthy || h.Nodes != 4 {
					t.Errorf("%v: health %+v", length, h)
				}
			}
		})
	}
}

func TestALostNodesShareComesFreeWithItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(1000), 1000)
		f.config.OnFailure = limiter.FailDeny
		lost := f.join(1000)
		f.offer(5 * time.Second)
		lost.cut()
		f.offer(3 * time.Second)
		rest := int(5000 * (whole - lost.bucket.size()) / whole)
		sharetest.Within(t, "while it is reserved", f.offer(5*time.Second), rest, 0.95, 1.01)
		f.offer(4 * time.Second)
		sharetest.Within(t, "once it is free", f.offer(5*time.Second), 5000, 0.95, 1.02)
		lost.mend()
		f.offer(5 * time.Second)
		if size := lost.bucket.size(); size < 0.45*whole || f.inUse() > whole {
			t.Errorf("it returned to a share of %d, of %d in use", size, f.inUse())
		}
	})
}

func TestASpentShareIsHandedOverSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, limiter.Rate{Count: 100, Per: 24 * time.Hour}, 0)
		first := f.nodes[0]
		_, _ = first.Take(t.Context(), "", 60)
		second := f.join(0)
		time.Sleep(2 * time.Second)
		first.Close()
		time.Sleep(2 * time.Second)
		if d, err := second.Take(t.Context(), "", 0); d.Remaining != 40 || err != nil {
			t.Errorf("got %+v, %v, want 40 remaining", d, err)
		}
		if _, err := first.Take(t.Context(), "", 1); !errors.Is(err, limiter.ErrStoreUnavailable) {
			t.Errorf("after Close: %v", err)
		}
	})
}

func TestNodesWithDifferentRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(1000), 2000)
		f.config.Rate = perSecond(500)
		f.join(2000)
		f.offer(5 * time.Second)
		sharetest.Within(t, "between the two", f.offer(5*time.Second), 5000, 0.5, 1)
	})
}

func TestACostAboveTheShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(100), 0, 0)
		time.Sleep(2 * time.Second)
		first, _ := f.nodes[0].Take(t.Context(), "", 100)
		second, _ := f.nodes[0].Take(t.Context(), "", 100)
		if !first.Allowed || second.Allowed || second.RetryAfter != 2*time.Second {
			t.Errorf("100 at 50/s: got %+v, then %+v", first, second)
		}
	})
}

func TestDecisionsAllocateNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newFleet(t, perSecond(50), 0).nodes[0] // admits at first, and then refuses
		synctest.Wait()
		if n := testing.AllocsPerRun(100, func() { _, _ = l.Take(t.Context(), "", 1) }); n != 0 {
			t.Errorf("a decision allocates %v times", n)
		}
	})
}

func TestDownAtStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink(t, newEtcd(t))
		l.cut()
		sharetest.Policies(t, NewStore(l.client, Options{}))
	})
}
