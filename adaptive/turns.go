package adaptive

import (
	"math/bits"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/limiter"
)

// need is how much a guard has to gain from being sampled at every tick. Guards
// take turns only with those of the same need, so that a crowd of calm ones does
// not delay one that is in trouble.
type need uint8

const (
	quiet   need = iota // a tick would most likely find no call
	busy                // it would find some
	pressed             // calls are piling up, or being held back

	needs = int(pressed) + 1
)

const (
	// From twice this many guards of one need they take turns, so that a tick
	// samples one to two crowds of them. That bounds the loop's share of the CPU.
	crowd = 128
	// longestTurn, in ticks, is the last power of two that is under slowTick.
	longestTurn = 32
)

func needOf(plan *plan, d *control.Decision) need {
	switch {
	case d.Limit > 0 || d.Strained:
		return pressed
	case plan.backlog != nil && d.Refused >= 1:
		// Between long turns the backlog reflex would take the handlers for idle.
		return pressed
	case d.Offered*control.Tick.Seconds() >= 1:
		return busy
	}
	return quiet
}

// watch is all that a tick reads of a guard whose turn it is not, kept together
// to cost few cache misses. It is the loop goroutine's own.
type watch struct {
	listed   bool // in loop.watched
	active   bool // a copy of live.active
	need     need
	place    uint32               // spreads the turns evenly over the ticks
	sampled  time.Duration        // when it last was
	slots    *limiter.Concurrency // the guard's
	pressure pressure             // its part, as of the last sample
}

// turns picks the guards that a tick samples.
type turns struct {
	tick   uint32
	every  [needs]uint32 // ticks; powers of two, so that a change skips no turn
	counts [needs]int    // of active guards, for the next tick
}

func (t *turns) next() {
	t.tick++
	for need, n := range t.counts {
		t.every[need] = min(uint32(1)<<(bits.Len(uint(n/crowd)|1)-1), longestTurn)
	}
	clear(t.counts[:])
}

// due counts the guard, and reports whether to sample it in this round.
func (t *turns) due(w *watch, r *round) bool {
	// Every guard must hear of a pause, or it would take it for an overload.
	urgent := r.paused || r.now-w.sampled >= slowTick
	if !w.active {
		return urgent
	}
	need := w.need
	if w.slots.Stats().InFlight >= leastQueue {
		need = pressed
	}
	t.counts[need]++
	return urgent || (t.tick+w.place)&(t.every[need]-1) == 0
}
