package adaptive

import (
	"sync/atomic"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

// slots is a guard's concurrency limiter. Its count is the one cache line that
// all calls write, so while a very busy guard has no limit, calls go around it.
// When a limit comes, slots are taken on behalf of those still in flight, and
// each of them gives one back as it ends.
type slots struct {
	*limiter.Concurrency
	bypassed atomic.Bool
	lent     atomic.Int64 // slots held for calls that went around
}

// leave ends a call that holds a slot or does not.
func (s *slots) leave(held bool) {
	if held || s.lent.Load() > 0 && s.repay() {
		s.Release()
	}
}

func (s *slots) repay() bool {
	for n := s.lent.Load(); n > 0; n = s.lent.Load() {
		if s.lent.CompareAndSwap(n, n-1) {
			return true
		}
	}
	return false
}

// bypass opens or closes the way around. It is closed before a limit is set, and
// called by one goroutine at a time.
func (s *slots) bypass(open bool, traffic *sampler.Traffic) {
	if s.bypassed.Load() == open {
		return
	}
	if s.bypassed.Store(open); open {
		return
	}
	var totals sampler.Totals
	traffic.Read(&totals)
	for n := totals.InFlight() - s.Stats().InFlight; n > 0 && s.Allow(); n-- {
		s.lent.Add(1)
	}
}

// settle frees the slots that were lent to calls which had just ended.
func (s *slots) settle(inFlight int) {
	for s.lent.Load() > 0 && s.Stats().InFlight > inFlight && s.repay() {
		s.Release()
	}
}
