package limiter

import "math"

// bucket is the meter of the token and leaky buckets: the generic cell rate
// algorithm. Its state is the moment at which all that was spent has been
// earned back, and the debt is how far that moment lies ahead.
//
// Time is counted in ticks, chosen so that both a nanosecond and a token are
// whole numbers of them. Nothing is ever rounded.
type bucket struct {
	perNano  uint64  // ticks in a nanosecond
	perToken uint64  // ticks in a token
	depth    uint128 // the debt of an empty bucket
	maxDebt  uint128
	paced    bool // a cost of any size passes when there is no debt
}

type bucketState struct {
	fresh uint128 // in ticks

	// refunded is a running total, in nanoseconds, of how far refunds have moved
	// fresh back. It wraps round, and only its growth since a decision matters.
	refunded uint64
}

func (s *bucketState) refundedSoFar() uint64 { return s.refunded }

// disown makes the total jump, so that to refund every earlier decision seems to
// have been followed by centuries of other refunds.
func (s *bucketState) disown(now int64) { s.refunded += uint64(now+1) * goldenStep }

func tokenPolicy(set settings, _ *policy[bucketState]) *policy[bucketState] {
	b := newBucket(set.rate, set.burst, set.burst)
	return &policy[bucketState]{meter: b, size: set.burst, maxCost: set.burst, queue: maxWaiters, refunded: (*bucketState).refundedSoFar}
}

func leakyPolicy(set settings, _ *policy[bucketState]) *policy[bucketState] {
	maxCost := min(set.burst, math.MaxInt-1) + 1
	b := newBucket(set.rate, 1, maxCost)
	b.paced = true
	return &policy[bucketState]{meter: b, size: 1, maxCost: maxCost, queue: min(set.burst, maxWaiters), refunded: (*bucketState).refundedSoFar}
}

func newBucket(r Rate, depth, maxCost int) *bucket {
	b := &bucket{perNano: uint64(r.Count), perToken: uint64(r.Per)}
	if r.Count == 0 {
		// Nothing is earned or spent. Keep the debt, in full, for a later rate.
		maxCost = math.MaxInt
	} else {
		gcd := b.perNano
		for rest := b.perToken; rest != 0; {
			gcd, rest = rest, gcd%rest
		}
		b.perNano, b.perToken = b.perNano/gcd, b.perToken/gcd
	}
	b.depth, b.maxDebt = b.tokens(depth), b.tokens(maxCost)
	return b
}

func (b *bucket) ticks(nanos int64) uint128 { return mul64(uint64(nanos), b.perNano) }
func (b *bucket) tokens(n int) uint128      { return mul64(uint64(n), b.perToken) }

// shortfall returns the ticks that must pass before n fits behind ahead.
func (b *bucket) shortfall(debt uint128, n, ahead int) uint128 {
	if b.paced {
		n = 1
	}
	return debt.add(mul64(uint64(n)+uint64(ahead), b.perToken)).over(b.depth)
}

func (b *bucket) take(s *bucketState, now int64, n, ahead int) bool {
	t := b.ticks(now)
	debt := s.fresh.over(t)
	if !b.shortfall(debt, n, ahead).isZero() {
		return false
	}
	if s.fresh.isZero() {
		s.disown(now) // a table may have held this key before
	}
	s.fresh = t.add(debt).add(b.tokens(n))
	return true
}

// serve charges the waiter as of its arrival, so that a timer which fires late
// does not push back everyone behind it and lower the rate.
func (b *bucket) serve(s *bucketState, arrived, now int64, n int) bool {
	if !b.shortfall(s.fresh.over(b.ticks(now)), n, 0).isZero() {
		return false
	}
	t := b.ticks(arrived)
	s.fresh = t.add(s.fresh.over(t)).add(b.tokens(n))
	return true
}

func (b *bucket) delay(s *bucketState, now int64, n, ahead int) int64 {
	return b.shortfall(s.fresh.over(b.ticks(now)), n, ahead).divUp(b.perNano)
}

func (b *bucket) remaining(s *bucketState, now int64) int {
	n, _ := b.depth.over(s.fresh.over(b.ticks(now))).div(b.perToken)
	return int(n)
}

func (b *bucket) freshAt(s *bucketState, _ int64) int64 { return s.fresh.divUp(b.perNano) }

// refund returns no more than the least that the debt has been since d. Without
// d the bucket would have been full for the rest, and earned nothing.
//
// That least is not recorded, but two floors under it are known: d's own cost, and
// the whole debt that d left less all refunds since, each less what time has
// earned. The first serves prompt refunds in any order, the second late ones.
func (b *bucket) refund(s *bucketState, now int64, d Decision) {
	cost, age := b.tokens(d.cost), max(0, now-d.at)
	left := int64(d.Reset) - age // rounded up, so one less is certain
	if left <= 0 {
		return
	}
	back := cost.over(b.ticks(age))
	if d.Reset < math.MaxInt64 {
		back = back.atMost(b.ticks(left)) // the rate may have been higher then
	}
	if others := s.refunded - d.refunded; others < uint64(left) {
		back = back.add(b.ticks(left - 1 - int64(others)).over(back)).atMost(cost)
	}
	if back = back.atMost(s.fresh.over(b.ticks(now))); !back.isZero() {
		s.fresh = s.fresh.over(back)
		s.refunded += uint64(back.divUp(b.perNano))
	}
}

// adopt keeps the number of tokens spent, down to an empty bucket.
func (b *bucket) adopt(s *bucketState, now int64, old meter[bucketState]) {
	from := old.(*bucket)
	whole, part := s.fresh.over(from.ticks(now)).div(from.perToken)
	fraction := uint128{lo: uint64(mul64(part, b.perToken).divUp(from.perToken))}
	debt := mul64(uint64(whole), b.perToken).add(fraction)
	s.fresh = b.ticks(now).add(debt.atMost(b.maxDebt))
	s.disown(now)
}
