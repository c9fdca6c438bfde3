package limiter

import (
	"fmt"
	"time"
)

// A meter is the arithmetic of one algorithm at one rate, over a state S whose
// zero value is a limiter that nobody has used. Single limiters and keyed
// tables share it, and supply the clock and the locking.
//
// Times are nanoseconds since the owner's origin. A cost n is from 1 to the
// policy's maxCost, and ahead is the cost that waiters have first claim to.
type meter[S any] interface {
	// take charges n if that leaves room for ahead.
	take(s *S, now int64, n, ahead int) bool
	// serve is take for the first waiter, who has been there since arrived.
	serve(s *S, arrived, now int64, n int) bool
	// delay is the time until take would succeed, if nobody else came.
	delay(s *S, now int64, n, ahead int) int64
	// remaining is the largest cost that fits now.
	remaining(s *S, now int64) int
	// freshAt is when s is, or was, first as good as new.
	freshAt(s *S, now int64) int64
	// refund undoes d as far as it still has an effect.
	refund(s *S, now int64, d Decision)
	// adopt converts a state kept by old, a meter of the same type.
	adopt(s *S, now int64, old meter[S])
}

// settings is what the user chose. Burst is a token bucket's size or a leaky
// bucket's queue; byCount makes it follow the rate's Count.
type settings struct {
	rate    Rate
	burst   int
	byCount bool
}

// maxWaiters bounds the callers blocked in Wait on one limiter or key.
const maxWaiters = 1 << 20

// A policy is a meter with its bounds. It never changes; SetRate makes another.
type policy[S any] struct {
	settings
	meter[S]
	size      int // remaining, when fresh
	maxCost   int // the largest cost that can ever pass
	queue     int // the most waiters
	unlimited bool
	refunded  func(*S) uint64 // for Decision.refunded; nil except in the buckets
}

// A policyMaker builds an algorithm's policy. Old is nil at first.
type policyMaker[S any] func(set settings, old *policy[S]) *policy[S]

func (build policyMaker[S]) checked(set settings, old *policy[S]) (*policy[S], error) {
	if err := set.rate.Validate(); err != nil {
		return nil, fmt.Errorf("limiter: %w", err)
	}
	if set.burst < 0 {
		return nil, fmt.Errorf("limiter: burst must not be negative, got %d", set.burst)
	}
	if set.byCount {
		set.burst = set.rate.Count
	}
	p := build(set, old)
	p.settings, p.unlimited = set, set.rate == Unlimited()
	return p, nil
}

func (set *settings) setBurst(n int) { set.burst, set.byCount = n, n == 0 }

// windowPolicy is the policy of an algorithm that counts events in a period.
func windowPolicy[S any](r Rate, m meter[S]) *policy[S] {
	return &policy[S]{meter: m, size: r.Count, maxCost: r.Count, queue: maxWaiters}
}

// never reports whether no amount of waiting would admit n.
func (p *policy[S]) never(n int) bool {
	return n < 0 || p.rate.Count == 0 || (n > p.maxCost && !p.unlimited)
}

// allow is decide for a cost of one, without the details.
func (p *policy[S]) allow(s *S, now int64, ahead int) bool {
	return p.unlimited || (!p.never(1) && p.take(s, now, 1, ahead))
}

// decide charges n to s if it can, and describes what is left in d, which must be
// zero. A Decision is large enough that copying it from call to call shows.
func (p *policy[S]) decide(d *Decision, s *S, now int64, n, ahead int) {
	switch {
	case p.never(n):
		d.Never, d.RetryAfter = true, p.rate.Per
		if p.rate.Count == 0 {
			return
		}
	case p.unlimited:
		d.Allowed, d.Remaining = true, p.rate.Count
		return
	case n == 0 || p.take(s, now, n, ahead):
		d.Allowed, d.cost, d.at = true, n, now
		if p.refunded != nil {
			d.refunded = p.refunded(s)
		}
	default:
		d.RetryAfter = time.Duration(max(1, p.delay(s, now, n, ahead)))
	}
	d.Remaining = max(0, p.remaining(s, now)-ahead)
	d.Reset = time.Duration(max(0, p.freshAt(s, now)-now))
}

// rounds splits n+ahead, which may be many times a window's count, into a part
// that fits in one window and the time that the full windows after it take.
func rounds(r Rate, n, ahead int) (first int, rest int64) {
	total, count := uint64(n)+uint64(ahead), uint64(r.Count)
	if total <= count {
		return int(total), 0
	}
	full := (total - 1) / count
	rest, _ = mul64(full, uint64(r.Per)).div(1)
	return int(total - full*count), rest
}
