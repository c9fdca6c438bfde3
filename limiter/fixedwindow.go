package limiter

import (
	"sync/atomic"
	"time"
)

// FixedWindow admits Count events in each period, counted from its creation. Use
// it for an allowance that resets all at once.
//
// Each window is exact, but twice the Count can pass in a moment that spans the
// edge between two. It is safe for concurrent use. Unless somebody is waiting,
// Allow and Take lock only to open a window.
type FixedWindow struct {
	// While the mutex is free, what is left of the window is in left.
	left    atomic.Int64 // or windowSealed
	_       [56]byte     // every admission writes left, so it has a cache line to itself
	end     atomic.Int64 // of that window
	offered int64        // what left was last set to; guarded by the mutex
	single[fixedState]
}

// windowSealed sends callers to the mutex.
const windowSealed = -1

// NewFixedWindow returns a limiter whose first window starts now.
func NewFixedWindow(r Rate) (*FixedWindow, error) {
	l := new(FixedWindow)
	if err := l.init(l, l, fixedPolicy, settings{rate: r}); err != nil {
		return nil, err
	}
	return l, nil
}

// Allow takes one event if it may happen now.
func (l *FixedWindow) Allow() bool {
	if l.now() < l.end.Load() {
		if left := l.spend(1); left != windowSealed {
			return left > 0
		}
	}
	return l.single.Allow()
}

// Take takes n events if all of them may happen now, and otherwise none. A cost
// of zero takes nothing and reports what is left.
func (l *FixedWindow) Take(n int) Decision {
	now, end := l.now(), l.end.Load()
	if now >= end || n <= 0 || n > l.policy.Load().maxCost {
		return l.single.Take(n)
	}
	left, rest := int(l.spend(int64(n))), time.Duration(end-now)
	switch {
	case left == windowSealed:
		return l.single.Take(n)
	case left < n:
		return Decision{Remaining: left, Reset: rest, RetryAfter: rest}
	}
	return Decision{Allowed: true, Remaining: left - n, Reset: rest, cost: n, at: now}
}

// spend takes n if that much is left, and returns what was left before. A call
// that races with the opening of a window counts in the new one.
func (l *FixedWindow) spend(n int64) int64 {
	for {
		if left := l.left.Load(); left < n || l.left.CompareAndSwap(left, left-n) {
			return left
		}
		standBack()
	}
}

func (l *FixedWindow) recall() {
	if left := l.left.Swap(windowSealed); left != windowSealed {
		l.state.used += int(l.offered - left)
	}
}

func (l *FixedWindow) publish(now int64) {
	p := l.policy.Load()
	if p.unlimited || l.line.ahead() > 0 {
		l.left.Store(windowSealed)
		return
	}
	l.state = p.meter.(*fixedMeter).current(&l.state, now)
	l.offered = int64(max(0, p.rate.Count-l.state.used))
	if end := later(l.state.start, int64(p.rate.Per)); end != l.end.Load() {
		l.end.Store(end)
	}
	l.left.Store(l.offered)
}

// fixedState is a window, which may be over, and what was taken in it.
type fixedState struct {
	start int64
	used  int
}

type fixedMeter struct{ rate Rate }

func fixedPolicy(set settings, _ *policy[fixedState]) *policy[fixedState] {
	return windowPolicy[fixedState](set.rate, &fixedMeter{set.rate})
}

// current returns the window that holds now.
func (m *fixedMeter) current(s *fixedState, now int64) fixedState {
	if age, per := now-s.start, int64(m.rate.Per); age >= per {
		return fixedState{start: now - age%per}
	}
	return *s
}

func (m *fixedMeter) take(s *fixedState, now int64, n, ahead int) bool {
	w := m.current(s, now)
	if ahead > m.rate.Count-n || w.used > m.rate.Count-n-ahead {
		return false
	}
	*s = fixedState{w.start, w.used + n}
	return true
}

func (m *fixedMeter) serve(s *fixedState, _, now int64, n int) bool { return m.take(s, now, n, 0) }

func (m *fixedMeter) delay(s *fixedState, now int64, n, ahead int) int64 {
	w := m.current(s, now)
	first, rest := rounds(m.rate, n, ahead)
	if w.used > m.rate.Count-first {
		rest = later(rest, int64(m.rate.Per))
	}
	return max(0, rest-(now-w.start))
}

func (m *fixedMeter) remaining(s *fixedState, now int64) int {
	return max(0, m.rate.Count-m.current(s, now).used)
}

func (m *fixedMeter) freshAt(s *fixedState, _ int64) int64 {
	if s.used == 0 {
		return s.start
	}
	return later(s.start, int64(m.rate.Per))
}

func (m *fixedMeter) refund(s *fixedState, _ int64, d Decision) {
	if d.at >= s.start {
		s.used -= min(s.used, d.cost)
	}
}

// adopt keeps the window's start. If it is older than the new period, what was
// spent is carried into the window that holds now.
func (m *fixedMeter) adopt(s *fixedState, now int64, old meter[fixedState]) {
	w := old.(*fixedMeter).current(s, now)
	*s = fixedState{m.current(&w, now).start, w.used}
}
