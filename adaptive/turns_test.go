package adaptive

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/sampler"
)

// busyCrowd returns guards, and a function that gives each two calls and runs a tick.
func busyCrowd(t *testing.T, n int) (guards []*Guard, tick func(paused bool) (sampled int)) {
	r := unstarted(t, Config{})
	for i := range n {
		guards = append(guards, r.Outbound(strconv.Itoa(i)))
	}
	return guards, func(paused bool) (sampled int) {
		for _, g := range guards {
			passes(g, 2, Request{})
		}
		time.Sleep(control.Tick)
		r.tick(paused)
		for _, g := range guards {
			if g.watch.sampled == r.now() {
				sampled++
			}
		}
		return sampled
	}
}

func TestACrowdOfBusyGuardsTakesTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guards, tick := busyCrowd(t, 8*crowd)
		for range 60 {
			between(t, "sampled in a tick", tick(false), 0, 4*crowd) // quiet at first, then busy
		}
		for range 8 {
			equal(t, "sampled in a tick", tick(false), crowd)
		}
		for _, g := range guards {
			between(t, "since its turn", g.rt.now()-g.watch.sampled, 0, 7*control.Tick)
			between(t, "throughput", g.Stats().Recent.Throughput, 99, 101)
		}
		equal(t, "sampled after a pause", tick(true), len(guards))

		piling := guards[0]
		for range leastQueue {
			hold(t, piling)
		}
		for range 8 {
			tick(false)
			equal(t, "a guard at which calls pile up", piling.watch.sampled, piling.rt.now())
		}
	})
}

func TestACrowdDoesNotHideACPUStormFromTheBacklogReflex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unstarted(t, Config{})
		r.process.readSlowSignals(r.Runtime)
		calm := make([]*Guard, longestTurn*crowd)
		for i := range calm {
			calm[i] = newGuard(r.Runtime, strconv.Itoa(i), Outbound, nil)
			calm[i].follow(&rules{})
		}
		// A bubble can have no probe, so the storm's counts are entered directly:
		// 40 calls a second that take 100 ms of the one core.
		g, class := r.Inbound("g"), classOf(degrade.Normal, false)
		g.plan.Load().backlog = new(sampler.Backlog)
		r.wake(g)
		var unprotected int
		for tick := range 150 {
			for i := 0; tick%25 == 0 && i < len(calm); i++ {
				passes(calm[i], 1, Request{})
			}
			if tick%5 == 0 {
				g.traffic.End(g.traffic.Begin(class), Success, 100*ms)
			} else if tick%5 < 4 {
				g.refused.count(ReasonBacklog, class)
			}
			time.Sleep(control.Tick)
			r.tick(false)
			if tick >= 2*longestTurn && time.Duration(r.tolerance[class].Load()) > time.Minute {
				unprotected++
			}
		}
		equal(t, "ticks between a calm guard's turns", r.loop.turns.every[quiet], longestTurn)
		equal(t, "ticks with the reflex off", unprotected, 0)
	})
}

func TestAGuardWithOnlyOldCallsHearsOfAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unstarted(t, Config{})
		g := r.Outbound("g")
		defer hold(t, g).Release()
		for r.tick(false) {
			time.Sleep(control.Tick)
		}
		time.Sleep(pauseAfter + 2*control.Tick)
		r.tick(true)
		equal(t, "sampled", g.watch.sampled, r.now())
	})
}

func TestFewerGuardsAreSampledAtEveryTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		guards, tick := busyCrowd(t, 2*crowd-1)
		for range 5 {
			equal(t, "sampled", tick(false), len(guards))
		}
	})
}

func TestRefusalsStayExactWhenTheirCountersSpread(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(0)}, func(t *testing.T, r *rig) {
		const ticks, each = 5, sampler.VeryBusy / 10
		g := r.Inbound("g")
		for range ticks {
			passes(g, each, Request{})
			time.Sleep(control.Tick)
		}
		var stripes int
		for range g.refused.stripes.Load().All {
			stripes++
		}
		equal(t, "spread", stripes > 1, true)
		equal(t, "refused", totalOf(g.Stats().Refused), ticks*each)
	})
}
