package adaptive

import (
	"context"
	"testing"
	"time"
)

// hurry makes g busy enough for calls to go around its slots.
func hurry(t *testing.T, g *Guard) {
	t.Helper()
	for range 5 {
		for range 1000 {
			p, _ := g.Acquire(context.Background())
			p.Done(nil)
		}
		time.Sleep(10 * ms)
	}
	equal(t, "bypassed", g.slots.bypassed.Load(), true)
}

func TestALimitCountsTheCallsThatWentAround(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		hurry(t, g)
		var around [3]Permit
		for i := range around {
			around[i], _ = g.Acquire(context.Background())
		}
		r.reload(t, only(Policy{MaxConcurrency: 2, MaxWait: Off}))
		for i, room := range []bool{false, false, true} {
			p, err := g.Acquire(context.Background())
			equal(t, "admitted", err == nil, room)
			p.Done(nil)
			around[i].Done(nil)
		}
		equal(t, "slots held", g.slots.Stats().InFlight, 0)
	})
}

func TestASlotLentToAnEndedCallComesBack(t *testing.T) {
	inBubble(t, Policy{MaxConcurrency: 1}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		p, _ := g.Acquire(context.Background())
		p.Done(nil)
		g.slots.Allow() // as when a call ends between being counted and being lent to
		g.slots.lent.Add(1)
		time.Sleep(100 * ms)
		equal(t, "slots held", g.slots.Stats().InFlight, 0)
	})
}
