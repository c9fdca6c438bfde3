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

func tokenPolicy(set settings, _ *policy[uint128]) *policy[uint128] {
	b := newBucket(set.rate, set.burst, set.burst)
	return &policy[uint128]{meter: b, size: set.burst, maxCost: set.burst, queue: maxWaiters}
}

func leakyPolicy(set settings, _ *policy[uint128]) *policy[uint128] {
	maxCost := min(set.burst, math.MaxInt-1) + 1
	b := newBucket(set.rate, 1, maxCost)
	b.paced = true
	return &policy[uint128]{meter: b, size: 1, maxCost: maxCost, queue: min(set.burst, maxWaiters)}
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

func (b *bucket) take(s *uint128, now int64, n, ahead int) bool {
	t := b.ticks(now)
	debt := s.over(t)
	if !b.shortfall(debt, n, ahead).isZero() {
		return false
	}
	*s = t.add(debt).add(b.tokens(n))
	return true
}

// serve charges the waiter as of its arrival, so that a timer which fires late
// does not push back everyone behind it and lower the rate.
func (b *bucket) serve(s *uint128, arrived, now int64, n int) bool {
	if !b.shortfall(s.over(b.ticks(now)), n, 0).isZero() {
		return false
	}
	t := b.ticks(arrived)
	*s = t.add(s.over(t)).add(b.tokens(n))
	return true
}

func (b *bucket) delay(s *uint128, now int64, n, ahead int) int64 {
	return b.shortfall(s.over(b.ticks(now)), n, ahead).divUp(b.perNano)
}

func (b *bucket) remaining(s *uint128, now int64) int {
	n, _ := b.depth.over(s.over(b.ticks(now))).div(b.perToken)
	return int(n)
}

func (b *bucket) freshAt(s *uint128, _ int64) int64 { return s.divUp(b.perNano) }

// refund returns no more than would still be owed had nobody come after d. The
// rest has been earned back already, and may have been spent again.
func (b *bucket) refund(s *uint128, now int64, d Decision) {
	back := b.tokens(d.cost)
	if fresh := later(d.at, int64(d.Reset)); fresh < math.MaxInt64 {
		back = back.atMost(b.ticks(max(0, fresh-now)))
	}
	*s = s.over(back.atMost(s.over(b.ticks(now))))
}

// adopt keeps the number of tokens spent, down to an empty bucket.
func (b *bucket) adopt(s *uint128, now int64, old meter[uint128]) {
	from := old.(*bucket)
	whole, part := s.over(from.ticks(now)).div(from.perToken)
	fraction := uint128{lo: uint64(mul64(part, b.perToken).divUp(from.perToken))}
	debt := mul64(uint64(whole), b.perToken).add(fraction)
	*s = b.ticks(now).add(debt.atMost(b.maxDebt))
}
