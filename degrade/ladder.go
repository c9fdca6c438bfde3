package degrade

import "time"

const (
	// riseAfter outlasts a garbage collection or a clump of arrivals.
	riseAfter = 200 * time.Millisecond

	// A step longer than pauseAfter is a stalled process or an idle loop. Its one
	// reading says little about all that time, so it cannot raise the level alone.
	pauseAfter = time.Second

	// baseHold is long enough for queues to drain before work is added again.
	baseHold = 2 * time.Second

	// maxDoublings caps a hold at 64 s, so that a service which has really
	// recovered is not left degraded for long.
	maxDoublings = 5

	// relapseWithin covers a feature's gradual return and the pressure that follows.
	relapseWithin = 15 * time.Second

	// maxStep keeps sums from overflowing; it is longer than all holds together.
	maxStep = time.Hour
)

// Ladder turns a jumpy reading of pressure into a steady [Level].
//
// It rises to a level once pressure has been there or above for 200 ms, and falls
// one level for every 2 s of lower pressure. Switching work off removes the very
// pressure that called for it, so each time a level is needed again within 15 s of
// being left, it is held twice as long, up to 64 s.
//
// The zero Ladder stands at [None]. It reads no clock and is not safe for
// concurrent use.
type Ladder struct {
	level Level
	calm  time.Duration // of pressure below level
	rungs [Severe + 1]rung
}

type rung struct {
	evidence  time.Duration // of pressure at or above this level, up to riseAfter
	probation time.Duration // left until a return here is no relapse
	doublings uint8         // of baseHold
}

// Step takes the pressure over the time elapsed since the last step, and returns
// the level to be at.
func (l *Ladder) Step(elapsed time.Duration, pressure Level) Level {
	elapsed = min(max(elapsed, 0), maxStep)
	for level := Light; level <= Severe; level++ {
		r := &l.rungs[level]
		r.observe(elapsed, pressure >= level)
		if pressure < level || r.evidence < riseAfter {
			continue
		}
		if level > l.level {
			r.enter()
			l.level = level
		}
		if level == l.level {
			l.calm = 0
		}
	}
	if pressure < l.level {
		l.fall(elapsed, pressure)
	}
	return l.level
}

// fall adds elapsed to the calm, and descends as far towards floor as that allows.
func (l *Ladder) fall(elapsed time.Duration, floor Level) {
	for l.calm += elapsed; l.level > floor; l.level-- {
		r := &l.rungs[l.level]
		hold := baseHold << r.doublings
		if l.calm < hold {
			return
		}
		l.calm -= hold
		r.probation = relapseWithin - l.calm
	}
	l.calm = 0
}

// observe lets evidence drain at half the rate it builds, so that pressure which
// flickers from one reading to the next still adds up, and rare spikes do not.
func (r *rung) observe(elapsed time.Duration, pressed bool) {
	r.probation = max(r.probation-elapsed, 0)
	switch {
	case !pressed:
		r.evidence = max(r.evidence-elapsed/2, 0)
	case elapsed > pauseAfter:
		r.evidence = min(r.evidence+riseAfter/2, riseAfter)
	default:
		r.evidence = min(r.evidence+elapsed, riseAfter)
	}
}

func (r *rung) enter() {
	if r.probation > 0 {
		r.doublings = min(r.doublings+1, maxDoublings)
	} else {
		r.doublings = 0
	}
}
