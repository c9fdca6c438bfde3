package etcdlimit

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

func perDay(n int) limiter.Rate { return limiter.Rate{Count: n, Per: 24 * time.Hour} }

func (n *node) wantRemaining(t *testing.T, when string, want int) {
	t.Helper()
	if d, _ := n.Take(t.Context(), "", 0); d.Remaining != want {
		t.Errorf("%s: %d remain, want %d", when, d.Remaining, want)
	}
}

// reload opens the new limit before it closes the old one, as a runtime does.
func (f *fleet) reload(n *node, rate limiter.Rate) {
	f.config.Rate = rate
	next, err := n.store.open(f.config)
	if err = errors.Join(err, n.Close()); err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = next.Close() }) // it may be closed already
	n.Limiter = next
}

func TestReloadRefusesNobodyUnderTheLimit(t *testing.T) {
	for _, together := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, perSecond(1000), 720, 30, 30, 20)
			f.offer(10 * time.Second)
			for _, n := range f.nodes[:together] {
				n.delay.Store(int64(300 * time.Millisecond))
				old := n.Limiter
				f.reload(n, perSecond(1100))
				if d, err := old.Take(t.Context(), "", 1); !d.Allowed || err != nil {
					t.Errorf("a call under way on the old limit: %+v, %v", d, err)
				}
			}
			sharetest.Within(t, fmt.Sprint(together, " reloaded"), f.offer(2*time.Second), 1600, 1, 1)
		})
	}
}

func TestReloadKeepsTheSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perDay(100), 0)
		n := f.nodes[0]
		_, _ = n.Take(t.Context(), "", 60)

		abandoned := sharetest.Open(t, n.store, limiter.SharedConfig{Name: "n", Rate: perSecond(1e9)})
		if err := abandoned.Close(); err != nil {
			t.Fatal(err)
		}
		n.wantRemaining(t, "after an abandoned reload", 40)

		f.reload(n, perDay(200))
		n.wantRemaining(t, "at a higher rate", 140)

		n.cut()
		time.Sleep(5 * time.Second)
		f.reload(n, perDay(100))
		n.wantRemaining(t, "in an outage", 40)

		f.reload(n, perSecond(10))
		n.wantRemaining(t, "in a bucket smaller than what was spent", 0)
		time.Sleep(time.Second)
		n.wantRemaining(t, "a period later", 10)
	})
}

func TestQuickRestartsKeepTheSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perDay(100), 0)
		n := f.nodes[0]
		_, _ = n.Take(t.Context(), "", 60)
		for pause := range 10 {
			n.store = NewStore(n.client, Options{})
			f.reload(n, f.config.Rate)
			time.Sleep(time.Duration(pause) * time.Millisecond)
		}
		time.Sleep(3 * time.Second)
		n.wantRemaining(t, "after ten restarts", 40)
	})
}

func TestALimitRefillsWhileNoNodeRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perDay(100), 0)
		_, _ = f.nodes[0].Take(t.Context(), "", 100)
		if err := f.nodes[0].Close(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(18*time.Hour + time.Minute)
		f.join(0).wantRemaining(t, "18 hours later", 75)
	})
}

func TestNewcomersServeAtOnceUnderTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(1000), 100, 100)
		f.offer(10 * time.Second)
		for i := range 4 { // twice as many as the others may write for
			n := f.join(0)
			if d, err := n.Take(t.Context(), "", 1); !d.Allowed || err != nil || f.inUse() > whole {
				t.Errorf("newcomer %d: %+v, %v, with %d in use", i, d, err, f.inUse())
			}
			f.offer(200 * time.Millisecond)
		}
		if f.offer(5 * time.Second); f.inUse() < 0.99*whole {
			t.Errorf("only %d is in use once all is calm", f.inUse())
		}
	})
}

func TestRoomLeftForANewcomerIsStillSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perDay(100), 0)
		f.nodes[0].bucket.spendAtLeast(0, 100) // unlike calls, this leaves the demand low
		for range 5 {
			f.join(0)
			time.Sleep(200 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		for i, n := range f.nodes {
			n.wantRemaining(t, fmt.Sprint("node ", i), 0)
		}
	})
}

// A node cannot tell being cut off from etcd being down, so it keeps its share.
// The others cannot tell it from a crash, so they take that share with the lease.
func TestACutOffNodeExceedsTheLimitOnlyAfterItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, perSecond(1000), 500, 500, 500, 500)
		f.offer(5 * time.Second)
		f.nodes[0].cut()
		sharetest.Within(t, "while the lease lasts", f.offer(8*time.Second), 8000, 0.95, 1.02)
		f.offer(4 * time.Second)
		// The limit, and its quarter of the rate and of the burst once more.
		sharetest.Within(t, "after it", f.offer(4*time.Second), 4000+1000+250, 0.9, 1)
		f.nodes[0].mend()
		if f.offer(time.Second); f.inUse() > whole {
			t.Errorf("%d is in use a second after its return", f.inUse())
		}
	})
}
