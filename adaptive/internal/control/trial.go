package control

import "math"

const (
	// The tentative limit is at most this share of the pile, so that throughput
	// must fall plainly if there is no bottleneck.
	pileShare = 1.0 / 3
	// A knee beyond this share of the pile means that the pile was all at work.
	allAtWork = 0.8
	// Twice the calls inside finish twice as many below the knee, and no more
	// above it. The verdict falls halfway.
	followed = 1.5
	// fullLimit is the least use of a limit at which the limit set the throughput.
	fullLimit = 0.7
)

// trial is the experiment that follows a suspicion. Calls over a tentative
// limit wait. If the limit costs throughput there was no bottleneck, and they
// all go in, late but served.
type trial struct {
	suspicion
	pile   float64 // calls in flight when it began
	drain  tally
	budget float64 // seconds until it is given up
	spent  float64
}

// begin starts a trial if there is cause.
func (c *concurrency) begin(t Targets, s Sample, now *tally) {
	pile := float64(s.InFlight)
	found, ok := c.watch.suspect(s, now)
	if !ok || s.BreakerOpen || s.InFlight < 2*t.MinConcurrency {
		return
	}
	c.capacity, c.arrivals.rate = found.throughput, found.arrivals
	c.trial = trial{suspicion: found, pile: pile}
	if t.DryRun {
		c.phase = shadowing
		return
	}
	// When only some calls have slowed, the wait falls on healthy ones too, so
	// the first trial is brief. Otherwise the pile may drain several times over.
	c.trial.budget = 0.5 * c.watch.backoff()
	if found.everyone {
		c.trial.budget = max(4, 6*pile/found.throughput)
	}
	c.move(t, s, draining, min(found.limit, pileShare*pile), c.saturation())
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
	case p.inFlight < fullLimit*float64(c.limit):
		c.lift(CauseCalm) // it was a burst, and it has passed
	case c.phase == lowering:
		c.test(t, s, p)
	default:
		c.confirm(t, s, p)
	}
}

// noFaster reports whether calls under the tentative limit take as long as those
// in the pile did, which ends a needless trial a whole call's time sooner. Eight
// calls place a typical latency within about a tenth.
func (t *trial) noFaster(m *stage) bool {
	return min(m.timed, t.drain.timed) >= 8 && m.lost() == 0 && m.throughput() < 0.7*t.drain.throughput() &&
		m.typicalLatency() > 0.85*t.drain.typicalLatency()
}

// cured reports whether calls timed out in the pile and no longer do. Calls that
// hang whatever the load would still be holding slots, and go unaccounted for.
func (t *trial) cured(m *stage) bool {
	return t.drain.timingOut() && m.lostShare() < t.drain.lostShare()/3 && m.accounted()
}

// slowerInPile reports whether calls took twice as long in the pile as in this
// stage. Where latencies scatter, a pile holds the slow calls and proves nothing.
func (t *trial) slowerInPile(m *stage) bool {
	return t.drain.timed >= 40 && m.spread() < evenSpread && m.meanLatency() < t.drain.meanLatency()/2
}

// drain measures throughput while the pile goes down. Behind a bottleneck it
// stays as it was; if it jumps, the slower answers were merely on their way.
func (c *concurrency) drain(s Sample, now *tally) {
	d := &c.trial.drain
	d.add(now, 1)
	if float64(s.InFlight) > pileShare*c.trial.pile && c.trial.jumped() {
		// They come out over a call's time, so about half the arrivals is enough.
		if d.throughput() > 0.55*c.trial.arrivals {
			c.lift(CauseCalm)
			return
		}
		if !d.timingOut() {
			// Still far too few, but the tentative limit came from a lull.
			c.limit = max(c.limit, int(pileShare*c.trial.pile))
		}
	}
	if s.InFlight <= c.limit && d.timingOut() && d.timed >= 4 {
		// The calls that ended in time show, by Little's law, how many fit.
		c.limit = min(c.limit, int(max(0.8*d.throughput()*d.meanLatency(), c.trial.limit, 1)))
	}
	switch {
	case s.InFlight > c.limit:
	case d.lost() == 0 && d.arrived < 0.8*d.done():
		c.lift(CauseCalm) // the pile would have gone down by itself
	default:
		c.phase, c.stage = lowering, stage{unsettled: float64(c.limit)}
		c.last = point{d.inFlight(), d.throughput()}
	}
}

// jumped reports whether the drain's throughput is a quarter above the pile's,
// beyond chance. One tick or a handful of calls may be a clump that went in together.
func (t *trial) jumped() bool {
	expected := t.throughput * t.drain.seconds
	noise := math.Sqrt(1/t.completions + 1/expected)
	return t.drain.done() > max(expected*(1.25+2*noise), 5) && t.drain.seconds > 1.5*Tick.Seconds()
}

// test compares throughput under the tentative limit with that of the drain.
func (c *concurrency) test(t Targets, s Sample, p point) {
	mostlyLost := c.stage.done() < c.stage.lost()
	if mostlyLost && c.limit > 4*max(t.MinConcurrency, 1) {
		c.trial.budget += c.trial.spent // callers still give up: go lower
		c.move(t, s, lowering, float64(c.limit)/4, c.saturation())
		return
	}
	// A drain leaves the slowest calls for last, and may understate the pile.
	piled := point{c.trial.pile, c.trial.throughput}
	if mostlyLost || p.throughput == 0 || knee(p, c.last) > allAtWork*c.last.inFlight ||
		c.trial.drain.lost() == 0 && knee(p, piled) > allAtWork*piled.inFlight {
		c.acquit(p.inFlight / max(p.throughput, p.inFlight))
		return
	}
	c.capacity, c.latency = max(p.throughput, c.last.throughput), p.latency()
	switch {
	case c.trial.cured(&c.stage):
		// Look for the knee above, unless that would take calls past their callers'
		// patience, which the oldest waiter shows.
		factor := min(0.8*s.OldestWait.Seconds()/p.latency(), longStride)
		if factor < stride {
			factor = 1 / stride
		}
		c.convict(true)
		c.steps = 1
		c.probe(t, s, p, factor)
	case p.throughput > c.last.throughput && c.trial.everyone && c.trial.drain.ended() >= 40 && c.wait.overloaded():
		// Fewer calls inside finished more. That needs no second opinion.
		c.convict(true)
		c.heading, c.steps = -1, 1
		c.probe(t, s, p, 1/longStride)
	default:
		next := 2 * knee(p, c.last)
		c.last = p
		c.trial.budget = c.trial.spent + max(2, 20*c.latency)
		c.move(t, s, raising, next, Reason{CauseProbe, p.throughput, p.inFlight})
	}
}

// confirm doubles the concurrency that seemed enough. A real bottleneck gives
// no more for it, or made the pile far slower if this is still below its knee.
func (c *concurrency) confirm(t Targets, s Sample, p point) {
	if p.throughput > followed*c.capacity && !c.trial.cured(&c.stage) && !c.trial.slowerInPile(&c.stage) {
		c.acquit(p.latency())
		return
	}
	low := c.last
	c.capacity = max(p.throughput, low.throughput)
	if c.convict(c.wait.overloaded() || c.stage.timingOut()); c.shedding {
		c.last = p
		c.search(t, s, low)
		return
	}
	// It may be only a burst, so the limit errs on the high side.
	c.move(t, s, cruising, 2*knee(low, p), c.saturation())
}

// convict ends a trial that found a bottleneck, and says whether to refuse.
func (c *concurrency) convict(storm bool) {
	c.watch.alarms, c.restFor, c.rest, c.heading, c.steps = 0, 0, 0, 0, 0
	c.shedding, c.climbing, c.doubted = storm, false, false
}

// acquit ends a trial that found none. The calls that it held take this long.
func (c *concurrency) acquit(latency float64) {
	c.watch.falseAlarm(latency, c.stage.timingOut())
	c.lift(CauseFutile)
}

// shadow estimates, in a dry run, what a limit would refuse: whatever arrives
// beyond the best throughput seen, once the pile is too deep to be a burst.
func (c *concurrency) shadow(s Sample) {
	c.capacity = max(c.capacity, c.finished.rate)
	pile := float64(s.InFlight)
	if pile < c.trial.pile/2 || c.dryShare == 0 && c.finished.rate > (1-leastDeficit)*c.arrivals.rate {
		c.lift(CauseCalm)
	} else if c.dryShare > 0 || pile > deepBacklog*c.capacity {
		c.dryShare = max(1-c.capacity/max(c.arrivals.rate, 1), 0)
	}
}
