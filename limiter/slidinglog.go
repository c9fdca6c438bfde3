package limiter

import (
	"sort"
	"sync/atomic"
)

// SlidingLog remembers when it admitted each event, and so is exact: no span
// of one period ever holds more than Count. Use it for a limit that somebody
// else enforces strictly.
//
// It keeps 16 bytes for each call admitted in the last period, in a ring that
// doubles as needed. Refusals are not logged. It is safe for concurrent use;
// Allow refuses without a lock while the log is full.
type SlidingLog struct {
	fullUntil atomic.Int64 // no event fits before then; zero unless the log is full
	single[logState]
}

// NewSlidingLog returns an empty log.
func NewSlidingLog(r Rate) (*SlidingLog, error) {
	l := new(SlidingLog)
	if err := l.init(l, l, logPolicy, settings{rate: r}); err != nil {
		return nil, err
	}
	return l, nil
}

// Allow takes one event if it may happen now.
func (l *SlidingLog) Allow() bool {
	if until := l.fullUntil.Load(); until != 0 && l.now() < until {
		return false
	}
	return l.single.Allow()
}

func (*SlidingLog) recall() {} // refusals change nothing

func (l *SlidingLog) publish(int64) {
	var until int64
	if s, r := &l.state, l.policy.Load().rate; s.len > 0 && s.sum(s.len) >= r.Count {
		until = later(s.entry(0).at, int64(r.Per))
	}
	if until != l.fullUntil.Load() {
		l.fullUntil.Store(until)
	}
}

// A logEntry holds a running total, so that any sum is one subtraction and any
// search a binary one. Totals may wrap round.
type logEntry struct {
	at    int64
	total uint64
}

type logState struct {
	ring      []logEntry // its length is a power of two
	head, len int
	dropped   uint64 // the total before the oldest entry
	idleSince int64  // when the last entry left, if there is none
}

func (s *logState) entry(i int) *logEntry { return &s.ring[(s.head+i)&(len(s.ring)-1)] }

// sum returns the events in the oldest n entries.
func (s *logState) sum(n int) int {
	if n == 0 {
		return 0
	}
	return int(s.entry(n-1).total - s.dropped)
}

// search returns the first entry that satisfies f, or s.len. That is usually among
// the oldest, so it doubles its step from there and spares the cache the rest.
func (s *logState) search(f func(*logEntry) bool) int {
	low, high := 0, 0
	for high < s.len && !f(s.entry(high)) {
		low, high = high+1, min(2*high+1, s.len)
	}
	return low + sort.Search(high-low, func(i int) bool { return f(s.entry(low + i)) })
}

func (s *logState) push(now int64, n int) {
	total := s.dropped + uint64(s.sum(s.len)+n)
	if s.len == 0 || s.entry(s.len-1).at < now {
		if s.len == len(s.ring) {
			ring := make([]logEntry, max(1, 2*s.len))
			copy(ring[copy(ring, s.ring[s.head:]):], s.ring[:s.head])
			s.ring, s.head = ring, 0
		}
		s.len++
		s.entry(s.len - 1).at = now
	}
	s.entry(s.len - 1).total = total
}

type logMeter struct{ rate Rate }

func logPolicy(set settings, _ *policy[logState]) *policy[logState] {
	return windowPolicy[logState](set.rate, &logMeter{set.rate})
}

// used drops the entries that have expired and returns the events in the rest.
func (m *logMeter) used(s *logState, now int64) int {
	cutoff := now - int64(m.rate.Per)
	if n := s.search(func(e *logEntry) bool { return e.at > cutoff }); n > 0 {
		s.dropped, s.idleSince = s.entry(n-1).total, s.entry(n-1).at+int64(m.rate.Per)
		s.head, s.len = (s.head+n)&(len(s.ring)-1), s.len-n
	}
	return s.sum(s.len)
}

func (m *logMeter) take(s *logState, now int64, n, ahead int) bool {
	if ahead > m.rate.Count-n || m.used(s, now) > m.rate.Count-n-ahead {
		return false
	}
	s.push(now, n)
	return true
}

func (m *logMeter) serve(s *logState, _, now int64, n int) bool { return m.take(s, now, n, 0) }

func (m *logMeter) delay(s *logState, now int64, n, ahead int) int64 {
	first, rest := rounds(m.rate, n, ahead)
	excess := m.used(s, now) - (m.rate.Count - first)
	if excess <= 0 {
		return rest
	}
	i := s.search(func(e *logEntry) bool { return e.total-s.dropped >= uint64(excess) })
	return later(later(s.entry(i).at, int64(m.rate.Per))-now, rest)
}

func (m *logMeter) remaining(s *logState, now int64) int {
	return max(0, m.rate.Count-m.used(s, now))
}

func (m *logMeter) freshAt(s *logState, _ int64) int64 {
	if s.len == 0 {
		return s.idleSince
	}
	return later(s.entry(s.len-1).at, int64(m.rate.Per))
}

// refund takes time in proportion to the calls admitted since d.
func (m *logMeter) refund(s *logState, now int64, d Decision) {
	i := s.search(func(e *logEntry) bool { return e.at >= d.at })
	if i == s.len || s.entry(i).at != d.at {
		return
	}
	held := s.sum(i+1) - s.sum(i)
	back := min(d.cost, held)
	for j := i; j < s.len; j++ {
		s.entry(j).total -= uint64(back)
	}
	if back == held { // keep no empty entry, or refunded calls would grow the log
		s.idleSince = now
		for s.len--; i < s.len; i++ {
			*s.entry(i) = *s.entry(i + 1)
		}
	}
}

func (m *logMeter) adopt(s *logState, now int64, old meter[logState]) {
	old.(*logMeter).used(s, now) // so that a longer period revives nothing
}
