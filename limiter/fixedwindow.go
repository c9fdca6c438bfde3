package limiter

// FixedWindow admits Count events in each period, counted from its creation. Use
// it for an allowance that resets all at once.
//
// Each window is exact, but twice the Count can pass in a moment that spans the
// edge between two. It is safe for concurrent use.
type FixedWindow struct{ single[fixedState] }

// NewFixedWindow returns a limiter whose first window starts now.
func NewFixedWindow(r Rate) (*FixedWindow, error) {
	l := new(FixedWindow)
	if err := l.init(l, fixedPolicy, settings{rate: r}); err != nil {
		return nil, err
	}
	return l, nil
}

// fixedState is the last window in which anything was taken.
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
