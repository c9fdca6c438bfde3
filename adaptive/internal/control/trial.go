package control

import "math"

// trial is the experiment that follows a suspicion. Calls over a tentative
// limit wait. If the limit costs throughput there was no bottleneck, and they
// all go in, late but served.
type trial struct {
	suspicion
	pile   float64 // calls in flight when it began
	drain  tally
	budget float64 // seconds until it is given up
	spent  float64

	alarms float64 // recent trials that found nothing
	quiet  float64 // seconds until another may begin
}

func (c *concurrency) watch(t Targets, s Sample, now *tally) {
	c.trial.quiet -= now.seconds
	c.trial.alarms *= math.Exp(-now.seconds / 30)
	found, ok := c.onset.step(now, float64(s.InFlight))
	if !ok || c.trial.quiet > 0 || s.BreakerOpen || s.InFlight < 2*t.MinConcurrency {
		return
	}
	c.capacity, c.arrivals.rate = found.throughput, found.arrivals
	pile := float64(s.InFlight)
	c.trial = trial{suspicion: found, pile: pile, alarms: c.trial.alarms}
	if t.DryRun {
		c.phase = shadowing
		return
	}
	// When only some calls have slowed, the wait falls on healthy ones too, so
	// the first trial is brief.
	c.trial.budget = 0.5 * math.Exp2(min(c.trial.alarms, 3))
	if found.everyone {
		c.trial.budget = max(4, 6*pile/found.throughput)
	}
	c.move(t, s, draining, min(0.7*found.start, pile/3), c.saturation())
}

func (c *concurrency) try(t Targets, s Sample, now *tally) {
	c.trial.spent += now.seconds
	if c.trial.spent > c.trial.budget {
		c.acquit(0)
		return
	}
	if c.phase == draining {
		c.drain(s, now)
		return
	}
	p, ok := c.stage.measure(c.limit, s, now, coarse)
	switch {
	case c.phase == lowering && c.trial.noFaster(&c.stage):
		c.acquit(c.stage.meanLatency())
	case !ok:
	case p.inFlight < 0.7*float64(c.limit):
		c.lift(CauseCalm) // it was a burst, and it has passed
	case c.phase == lowering:
		c.test(t, s, p)
	default:
		c.confirm(t, s, p)
	}
}

// noFaster reports whether calls under the tentative limit take as long as those
// in the pile did, which ends a needless trial a whole call's time sooner.
func (t *trial) noFaster(m *stage) bool {
	return min(m.timed, t.drain.timed) >= 8 && m.lost() == 0 && m.throughput() < 0.7*t.drain.throughput() &&
		m.typicalLatency() > 0.85*t.drain.typicalLatency()
}

// pileHurt reports whether calls fared far worse in the pile than in this stage.
// Then there is a bottleneck, even if the stage is still below its knee. Where
// latencies scatter widely, a pile holds the slow calls and proves nothing.
func (t *trial) pileHurt(m *stage) bool {
	return t.drain.lost() > max(t.drain.ended()/10, 8) && m.lost() < m.ended()/50 ||
		t.drain.timed >= 40 && m.spread() < 0.25 && m.meanLatency() < t.drain.meanLatency()/2
}

// drain measures throughput while the pile goes down. Behind a bottleneck it
// stays as it was; if it jumps, the slower answers were merely on their way.
func (c *concurrency) drain(s Sample, now *tally) {
	d := &c.trial.drain
	d.add(now, 1)
	if float64(s.InFlight) > c.trial.pile/3 {
		expected := c.trial.throughput * d.seconds
		noise := math.Sqrt(1/c.trial.completions + 1/expected)
		if d.done() > expected*(1.25+2*noise) {
			if d.throughput() > 0.4*c.trial.arrivals {
				c.lift(CauseCalm)
				return
			}
			// Still far too few, but the tentative limit came from a lull.
			c.limit = max(c.limit, int(c.trial.pile/3))
		}
	}
	if s.InFlight <= c.limit {
		c.phase, c.stage = lowering, stage{unsettled: float64(c.limit)}
		c.last = point{d.inFlight(), d.throughput()}
	}
}

// test compares throughput under the tentative limit with that of the drain.
func (c *concurrency) test(t Targets, s Sample, p point) {
	if c.stage.done() < c.stage.lost() && c.limit > 4*max(t.MinConcurrency, 1) {
		c.trial.budget += c.trial.spent // callers still give up: go lower
		c.move(t, s, lowering, float64(c.limit)/4, c.saturation())
		return
	}
	e := elasticity(p, c.last)
	// A drain leaves the slowest calls for last, and may understate the pile.
	piled := point{c.trial.pile, c.trial.throughput}
	if p.throughput == 0 || knee(p, c.last) > 0.8*c.last.inFlight ||
		c.trial.drain.lost() == 0 && knee(p, piled) > 0.8*piled.inFlight {
		c.acquit(p.inFlight / max(p.throughput, p.inFlight))
		return
	}
	c.capacity, c.latency = max(p.throughput, c.last.throughput), p.latency()
	if e < 0 && c.trial.everyone && c.trial.drain.ended() >= 40 && c.wait.overloaded() {
		// Fewer calls inside finished more. That needs no second opinion.
		c.convict()
		c.heading, c.steps = -1, 1
		c.probe(t, s, p, 1/longStride)
		return
	}
	next := 2 * knee(p, c.last)
	c.last = p
	c.trial.budget = c.trial.spent + max(2, 20*c.latency)
	c.move(t, s, raising, next, Reason{CauseProbe, p.throughput, p.inFlight})
}

// confirm doubles the concurrency that seemed enough. A real bottleneck gives
// no more for it.
func (c *concurrency) confirm(t Targets, s Sample, p point) {
	if p.throughput > 1.5*c.capacity && !c.trial.pileHurt(&c.stage) {
		c.acquit(p.latency())
		return
	}
	low := c.last
	c.capacity = max(p.throughput, low.throughput)
	if c.convict(); c.shedding {
		c.last = p
		c.search(t, s, low)
		return
	}
	// It may be only a burst, so the limit errs on the high side.
	c.move(t, s, cruising, 2*knee(low, p), c.saturation())
}

// convict ends a trial that found a bottleneck.
func (c *concurrency) convict() {
	c.trial.alarms, c.restFor, c.rest, c.heading, c.steps = 0, 0, 0, 0, 0
	c.shedding, c.climbing, c.doubted = c.wait.overloaded(), false, false
}

// acquit ends a trial that found no bottleneck, and keeps the next one off for
// as long as the released calls take, doubled by each recent false alarm.
func (c *concurrency) acquit(latency float64) {
	c.trial.quiet = min(latency*math.Exp2(c.trial.alarms), 10)
	c.trial.alarms++
	c.lift(CauseFutile)
}

// shadow estimates, in a dry run, what a limit would refuse: whatever arrives
// beyond the best throughput seen, once the pile is too deep to be a burst.
func (c *concurrency) shadow(s Sample) {
	c.capacity = max(c.capacity, c.finished.rate)
	pile := float64(s.InFlight)
	if pile < c.trial.pile/2 || c.dryShare == 0 && c.finished.rate > 0.97*c.arrivals.rate {
		c.lift(CauseCalm)
	} else if c.dryShare > 0 || pile > deepBacklog*c.capacity {
		c.dryShare = max(1-c.capacity/max(c.arrivals.rate, 1), 0)
	}
}
