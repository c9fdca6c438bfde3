package limiter

import "github.com/spillway-go/spillway/internal/window"

// SlidingWindow admits Count events in the last period, in constant memory and
// with no burst at a window's edge.
//
// It counts in a ring of 64 buckets and forgets an event up to one bucket early:
// any span of 63/64 of the period admits at most Count, and the long-run rate is
// exact, but two full bursts can fall just inside one period. Use [SlidingLog]
// when that matters. It is safe for concurrent use;
// Allow and Take lock only to turn the ring, once per bucket.
type SlidingWindow struct{ single[ringState] }

// NewSlidingWindow returns an empty window.
func NewSlidingWindow(r Rate) (*SlidingWindow, error) {
	l := new(SlidingWindow)
	if err := l.init(l, nil, ringPolicy, settings{rate: r}); err != nil {
		return nil, err
	}
	l.state.Sliding = window.New(r.Count, r.Per)
	return l, nil
}

// Allow takes one event if it may happen now.
func (l *SlidingWindow) Allow() bool {
	return l.policy.Load().unlimited || l.state.Take(l.now(), 1, l.line.ahead())
}

// Take takes n events if all of them may happen now, and otherwise none. A cost
// of zero takes nothing and reports what is left.
func (l *SlidingWindow) Take(n int) (d Decision) {
	l.policy.Load().decide(&d, &l.state, l.now(), n, l.line.ahead())
	return d
}

// ringState is safe to use without the limiter's mutex.
type ringState struct{ *window.Sliding }

type ringMeter struct{ rate Rate }

func ringPolicy(set settings, _ *policy[ringState]) *policy[ringState] {
	return windowPolicy[ringState](set.rate, &ringMeter{set.rate})
}

func (m *ringMeter) take(s *ringState, now int64, n, ahead int) bool { return s.Take(now, n, ahead) }
func (m *ringMeter) serve(s *ringState, _, now int64, n int) bool    { return s.Take(now, n, 0) }
func (m *ringMeter) remaining(s *ringState, now int64) int           { return s.Remaining(now) }
func (m *ringMeter) freshAt(s *ringState, _ int64) int64             { return s.EmptyAt() }
func (m *ringMeter) refund(s *ringState, _ int64, d Decision)        { s.Refund(d.at, d.cost) }

func (m *ringMeter) delay(s *ringState, now int64, n, ahead int) int64 {
	first, rest := rounds(m.rate, n, ahead)
	return later(int64(s.RetryAfter(now, first)), rest)
}

func (m *ringMeter) adopt(s *ringState, now int64, _ meter[ringState]) {
	s.SetRate(now, m.rate.Count, m.rate.Per)
}
