package limiter

import (
	"math"
	"sync/atomic"
	"time"
)

// laneBucket is a token or leaky bucket whose state lives in a fastLane for as
// long as nobody waits.
type laneBucket struct {
	lane atomic.Pointer[fastLane] // nil when the settings fit none
	single[bucketState]
}

// Allow takes one event if it may happen now.
func (l *laneBucket) Allow() bool {
	if f := l.lane.Load(); f != nil {
		if _, _, result := f.take(f.perToken); result != laneClosed {
			return result == laneAdmitted
		}
	}
	return l.single.Allow()
}

// Take takes n events if all of them may happen now, and otherwise none. A cost
// of zero takes nothing and reports what is left.
func (l *laneBucket) Take(n int) Decision {
	f := l.lane.Load()
	if f == nil || n < 0 || n > f.policy.maxCost {
		return l.single.Take(n)
	}
	cost, refunded := uint64(n)*f.perToken, f.refunded.Load()
	now, debt, result := f.take(cost)
	switch result {
	case laneAdmitted:
		return Decision{Allowed: true, Remaining: f.tokensLeft(debt), Reset: f.duration(debt), cost: n, at: now, refunded: refunded}
	case laneRefused:
		return Decision{Remaining: f.tokensLeft(debt), Reset: f.duration(debt), RetryAfter: f.duration(debt - f.mostDebt(cost))}
	}
	return l.single.Take(n)
}

// A fastLane holds a bucket's state in one word, by counting ticks from a recent
// base. The bucket gets a new lane when its settings change or the ticks would
// overflow: after a century at round rates, and two seconds at the least.
type fastLane struct {
	origin      time.Time
	base, until int64 // the times between which the lane is good
	perNano     uint64
	perToken    uint64
	depth       uint64
	policy      *policy[bucketState]
	low         atomic.Bool   // a hint that over half is spent; rarely written
	refunded    atomic.Uint64 // a copy of bucketState's; a stale one only makes a refund smaller

	// The padding keeps the fields above off the cache line that cores pass
	// back and forth.
	_     [56]byte
	state atomic.Uint64 // laneSealed while the mutex's holder has it
	_     [56]byte
}

const (
	laneSealed     = math.MaxUint64
	laneTicks      = 1 << 62 // with a debt under 2⁶³, no sum overflows
	laneMaxPerNano = 1 << 31 // so that a lane lasts at least two seconds
)

type laneResult uint8

const (
	laneClosed laneResult = iota // ask under the mutex
	laneAdmitted
	laneRefused
)

// mostDebt is the largest debt at which cost passes. Only a leaky bucket has
// costs above its depth, and they pass when there is no debt.
func (f *fastLane) mostDebt(cost uint64) uint64 { return f.depth - min(cost, f.depth) }

// take charges cost and returns the debt that it leaves.
//
// A clock reading may be stale by the time it is used. That can never admit too
// much, but it could refuse wrongly, so a refusal needs a state that was the same
// before the reading. Looking that early costs contending cores a second transfer
// of the cache line, and is done only when the bucket is low.
func (f *fastLane) take(cost uint64) (now int64, debt uint64, result laneResult) {
	most, before := f.mostDebt(cost), uint64(laneSealed)
	if f.low.Load() {
		before = f.state.Load()
	}
	for {
		now = int64(time.Since(f.origin))
		if now < f.base || now >= f.until {
			return 0, 0, laneClosed
		}
		t := uint64(now-f.base) * f.perNano
		for {
			state := f.state.Load()
			if state == laneSealed {
				return 0, 0, laneClosed
			}
			if debt = max(state, t) - t; debt > most && cost > 0 {
				if state == before {
					return now, debt, laneRefused
				}
				before = state
				break
			}
			if f.state.CompareAndSwap(state, t+debt+cost) {
				f.noteDebt(debt + cost)
				return now, debt + cost, laneAdmitted
			}
			standBack()
		}
	}
}

func (f *fastLane) noteDebt(debt uint64) {
	if low := debt > f.depth/2; low != f.low.Load() {
		f.low.Store(low)
	}
}

// standBack idles briefly after a lost race. The winner then makes several calls
// with the cache line in hand, where an immediate retry would have both cores
// wait for it on every call. Yielding to the scheduler instead would put the
// caller behind every runnable goroutine.
//
//go:noinline
func standBack() {
	for range 2048 { // a turn takes about a cycle, so this is the time of a dozen calls or more
	}
}

func (f *fastLane) tokensLeft(debt uint64) int {
	return int((f.depth - min(debt, f.depth)) / f.perToken)
}

func (f *fastLane) duration(ticks uint64) time.Duration {
	if f.perNano == 1 { // true of most rates, and saves a division
		return time.Duration(ticks)
	}
	return time.Duration((ticks + f.perNano - 1) / f.perNano)
}

func (f *fastLane) baseTicks() uint128 { return mul64(uint64(f.base), f.perNano) }

func (l *laneBucket) recall() {
	if f := l.lane.Load(); f != nil {
		if state := f.state.Swap(laneSealed); state != laneSealed {
			l.state.fresh = f.baseTicks().add(uint128{lo: state})
		}
	}
}

func (l *laneBucket) publish(now int64) {
	if l.line.ahead() > 0 {
		return // the lane knows nothing of waiters
	}
	p, f := l.policy.Load(), l.lane.Load()
	if f == nil || f.policy != p || now >= f.until {
		f = newFastLane(p, l.origin, now)
		l.lane.Store(f)
	}
	if f != nil {
		f.refunded.Store(l.state.refunded)
		f.noteDebt(l.state.fresh.over(mul64(uint64(now), f.perNano)).lo)
		f.state.Store(l.state.fresh.over(f.baseTicks()).lo)
	}
}

// newFastLane returns a sealed lane, or nil if p does not fit one.
func newFastLane(p *policy[bucketState], origin time.Time, now int64) *fastLane {
	b := p.meter.(*bucket)
	if p.unlimited || b.perNano == 0 || b.perNano > laneMaxPerNano || b.maxDebt.hi != 0 || b.maxDebt.lo > math.MaxInt64 {
		return nil
	}
	f := &fastLane{
		origin: origin, base: now, until: later(now, int64(laneTicks/b.perNano)),
		perNano: b.perNano, perToken: b.perToken, depth: b.depth.lo, policy: p,
	}
	f.state.Store(laneSealed)
	return f
}
