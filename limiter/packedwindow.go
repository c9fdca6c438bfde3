package limiter

import "math/bits"

// packedState is a sliding window small enough to keep for each key. Its buckets
// are just wide enough for the Count and share 128 bits, the newest lowest, so
// that turning the ring is a shift.
type packedState struct {
	newest  int64 // the number of the lowest bucket, counted from the origin
	buckets uint128
}

// maxPackedBuckets bounds the work of adding the buckets up.
const maxPackedBuckets = 32

type packedMeter struct {
	rate    Rate
	width   uint  // bits in a bucket
	buckets int64 // in a period
	all     uint128
}

func packedPolicy(set settings, old *policy[packedState]) *policy[packedState] {
	m := &packedMeter{rate: set.rate, width: uint(max(1, bits.Len(uint(set.rate.Count))))}
	if old != nil && !old.unlimited {
		m.width = max(m.width, old.meter.(*packedMeter).width) // old counts must fit
	}
	m.buckets = min(int64(128/m.width), maxPackedBuckets, int64(set.rate.Per))
	m.all = uint128{^uint64(0), ^uint64(0)}.shiftRight(128 - uint(m.buckets)*m.width)
	return windowPolicy[packedState](set.rate, m)
}

// bucketAt and startOf convert between times and bucket numbers.
func (m *packedMeter) bucketAt(t int64) int64 {
	i, _ := mul64(uint64(t), uint64(m.buckets)).div(uint64(m.rate.Per))
	return i
}

func (m *packedMeter) startOf(i int64) int64 {
	return mul64(uint64(i), uint64(m.rate.Per)).divUp(uint64(m.buckets))
}

// events returns the count of the bucket that is age older than the newest.
func (m *packedMeter) events(s *packedState, age int64) int {
	return int(s.buckets.shiftRight(uint(age)*m.width).lo & (1<<m.width - 1))
}

func (m *packedMeter) inBucket(n int, age int64) uint128 {
	return uint128{lo: uint64(n)}.shiftLeft(uint(age) * m.width)
}

// current returns s turned to now, and its total.
func (m *packedMeter) current(s *packedState, now int64) (w packedState, used int) {
	w.newest = max(s.newest, m.bucketAt(now))
	b := s.buckets.shiftLeft(uint(min(w.newest-s.newest, m.buckets)) * m.width)
	w.buckets = uint128{b.hi & m.all.hi, b.lo & m.all.lo}
	for b = w.buckets; !b.isZero(); b = b.shiftRight(m.width) {
		used += int(b.lo & (1<<m.width - 1))
	}
	return w, used
}

func (m *packedMeter) take(s *packedState, now int64, n, ahead int) bool {
	w, used := m.current(s, now)
	if ahead > m.rate.Count-n || used > m.rate.Count-n-ahead {
		return false
	}
	*s = packedState{w.newest, w.buckets.add(m.inBucket(n, 0))}
	return true
}

func (m *packedMeter) serve(s *packedState, _, now int64, n int) bool { return m.take(s, now, n, 0) }

func (m *packedMeter) delay(s *packedState, now int64, n, ahead int) int64 {
	first, rest := rounds(m.rate, n, ahead)
	w, used := m.current(s, now)
	turns := int64(0)
	for used > m.rate.Count-first {
		turns++
		used -= m.events(&w, m.buckets-turns)
	}
	return later(max(0, m.startOf(w.newest+turns)-now), rest)
}

func (m *packedMeter) remaining(s *packedState, now int64) int {
	_, used := m.current(s, now)
	return max(0, m.rate.Count-used)
}

func (m *packedMeter) freshAt(s *packedState, _ int64) int64 {
	for age := range m.buckets {
		if m.events(s, age) > 0 {
			return m.startOf(s.newest - age + m.buckets)
		}
	}
	return m.startOf(s.newest)
}

// refund looks in the decision's own bucket and then in later ones, where adopt
// may have moved its events.
func (m *packedMeter) refund(s *packedState, now int64, d Decision) {
	*s, _ = m.current(s, now)
	owed := d.cost
	for age := s.newest - m.bucketAt(d.at); 0 <= age && age < m.buckets && owed > 0; age-- {
		back := min(owed, m.events(s, age))
		s.buckets = s.buckets.over(m.inBucket(back, age))
		owed -= back
	}
}

// adopt files each old bucket under the last moment at which its events can have
// happened, so that none is forgotten sooner than the new period allows.
func (m *packedMeter) adopt(s *packedState, now int64, old meter[packedState]) {
	from := old.(*packedMeter)
	w, _ := from.current(s, now)
	*s = packedState{newest: m.bucketAt(now)}
	for age := range from.buckets {
		if n := from.events(&w, age); n > 0 {
			last := min(now, from.startOf(w.newest-age+1)-1)
			if to := s.newest - m.bucketAt(last); to < m.buckets {
				s.buckets = s.buckets.add(m.inBucket(min(n, 1<<m.width-1), to))
			}
		}
	}
}
