package limiter

import (
	"math"
	"math/bits"
)

// uint128 holds the product of any time and any count, which is what makes
// every rate exact.
type uint128 struct{ hi, lo uint64 }

func mul64(a, b uint64) uint128 {
	hi, lo := bits.Mul64(a, b)
	return uint128{hi, lo}
}

func (x uint128) add(y uint128) uint128 {
	lo, carry := bits.Add64(x.lo, y.lo, 0)
	return uint128{x.hi + y.hi + carry, lo}
}

// over returns the amount by which x exceeds y, or zero.
func (x uint128) over(y uint128) uint128 {
	lo, borrow := bits.Sub64(x.lo, y.lo, 0)
	hi, borrow := bits.Sub64(x.hi, y.hi, borrow)
	if borrow != 0 {
		return uint128{}
	}
	return uint128{hi, lo}
}

func (x uint128) isZero() bool { return x.hi|x.lo == 0 }

func (x uint128) atMost(y uint128) uint128 { return x.over(x.over(y)) }

func (x uint128) shiftLeft(n uint) uint128 {
	if n >= 64 {
		return uint128{hi: x.lo << (n - 64)}
	}
	return uint128{x.hi<<n | x.lo>>(64-n), x.lo << n}
}

func (x uint128) shiftRight(n uint) uint128 {
	if n >= 64 {
		return uint128{lo: x.hi >> (n - 64)}
	}
	return uint128{x.hi >> n, x.lo>>n | x.hi<<(64-n)}
}

// div returns x/d and the remainder, or MaxInt64 if the quotient is larger.
func (x uint128) div(d uint64) (quo int64, rem uint64) {
	if x.hi == 0 && (d == 1 || x.lo == 0) { // both are common, and dividing is slow
		return int64(min(x.lo, math.MaxInt64)), 0
	}
	if x.hi < d {
		if q, rem := bits.Div64(x.hi, x.lo, d); q < math.MaxInt64 {
			return int64(q), rem
		}
	}
	return math.MaxInt64, 0
}

// divUp is div, rounded up.
func (x uint128) divUp(d uint64) int64 {
	quo, rem := x.div(d)
	return quo + int64(min(rem, 1))
}

// later returns t+d for non-negative values, or MaxInt64 on overflow.
func later(t, d int64) int64 { return t + min(d, math.MaxInt64-t) }
