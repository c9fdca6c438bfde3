package limiter

import (
	"slices"
	"sync"
)

// A slot's hash is zero when it is vacant. Its lowest bits are flags.
type slot[S any] struct {
	hash  uint64
	state S
}

const (
	slotUsed    = 1 << iota
	slotRegular // seen more than once, whether admitted or not
	slotFlags   = slotUsed | slotRegular
)

// markRegular writes only the first time, so that refusals leave the slot's cache
// line clean.
func (s *slot[S]) markRegular() {
	if s.hash&slotRegular == 0 {
		s.hash |= slotRegular
	}
}

// A segment is a linear-probing hash table for the hashes that share their top
// depth bits. It always has a vacant slot.
type segment[S any] struct {
	// What a lookup needs fills the first cache line.
	mu     sync.Mutex
	slots  []slot[S]
	policy *policy[S]
	lines  map[uint64]*waitLine // of the keys that have waiters
	first  uint64               // the lowest hash
	depth  uint8
	keys   int32

	sweepAt int64 // when idle keys are next dropped
	_       [56]byte
}

// newSlots returns room for keys at a load of 3/5. With crowded's 3/4, a key
// costs between 4/3 and 5/3 of a slot, plus what the allocator rounds up.
func newSlots[S any](keys int) []slot[S] {
	slots := slices.Grow([]slot[S](nil), keys*5/3+2)
	return slots[:cap(slots)]
}

func (seg *segment[S]) crowded() bool { return int(seg.keys)*4 >= len(seg.slots)*3 }

// maxKeys is the size at which the segment splits. Small tables split early to
// spread their locking; the cap keeps every operation on a segment short.
func (seg *segment[S]) maxKeys() int { return 128 << min(seg.depth, 4) }

// span is the number of hashes in the segment: zero, wrapped round, for all.
func (seg *segment[S]) span() uint64 { return 1 << (64 - seg.depth) }

func (seg *segment[S]) owns(h uint64) bool { return h-seg.first <= seg.span()-1 }

// home is where the search for h starts. It uses neither the flags nor the bits
// that chose the segment.
func (seg *segment[S]) home(h uint64) int {
	return int(uint64(uint32(h>>2)) * uint64(len(seg.slots)) >> 32)
}

func (seg *segment[S]) next(i int) int {
	if i++; i < len(seg.slots) {
		return i
	}
	return 0
}

func (seg *segment[S]) find(h uint64) *slot[S] {
	for i := seg.home(h); seg.slots[i].hash != 0; i = seg.next(i) {
		if s := &seg.slots[i]; s.hash&^slotRegular == h {
			return s
		}
	}
	return nil
}

// vacancy returns the slot that h would get. Its state is a new key's.
func (seg *segment[S]) vacancy(h uint64) *slot[S] {
	i := seg.home(h)
	for seg.slots[i].hash != 0 {
		i = seg.next(i)
	}
	return &seg.slots[i]
}

func (seg *segment[S]) add(h uint64) *slot[S] {
	s := seg.vacancy(h)
	s.hash = h
	seg.keys++
	return s
}

// remove empties a slot and closes the gap, so that no tombstones build up.
func (seg *segment[S]) remove(gap int) {
	for i := seg.next(gap); seg.slots[i].hash != 0; i = seg.next(i) {
		home := seg.home(seg.slots[i].hash)
		stays := gap < home && home <= i
		if i < gap {
			stays = gap < home || home <= i
		}
		if !stays {
			seg.slots[gap], gap = seg.slots[i], i
		}
	}
	seg.slots[gap] = slot[S]{}
	seg.keys--
}

// resize fits the slots to the number of keys.
func (seg *segment[S]) resize() { seg.refill(seg.slots) }

// refill replaces the slots with those of from that the segment owns.
func (seg *segment[S]) refill(from []slot[S]) {
	seg.slots = newSlots[S](int(seg.keys))
	for i := range from {
		if s := &from[i]; s.hash != 0 && seg.owns(s.hash) {
			*seg.vacancy(s.hash) = *s
		}
	}
}

// split moves the upper half of the hashes to a new segment.
func (seg *segment[S]) split() *segment[S] {
	seg.depth++
	upper := &segment[S]{policy: seg.policy, first: seg.first + seg.span(), depth: seg.depth, sweepAt: seg.sweepAt}
	for i := range seg.slots {
		if upper.owns(seg.slots[i].hash) {
			upper.keys++
		}
	}
	seg.keys -= upper.keys
	upper.refill(seg.slots)
	seg.resize()
	for h, line := range seg.lines {
		if upper.owns(h) {
			upper.keepLine(h, line)
			delete(seg.lines, h)
		}
	}
	return upper
}

// adopt converts every key to p.
func (seg *segment[S]) adopt(p *policy[S], now int64) {
	for i := range seg.slots {
		if s := &seg.slots[i]; s.hash != 0 {
			p.adopt(&s.state, now, seg.policy.meter)
		}
	}
	seg.policy, seg.sweepAt = p, now
	for _, line := range seg.lines {
		line.wakeFirst()
	}
}

// ahead returns the cost that h's waiters have first claim to.
func (seg *segment[S]) ahead(h uint64) int {
	if seg.lines == nil {
		return 0
	}
	if line := seg.lines[h]; line != nil {
		return line.ahead()
	}
	return 0
}

// keepLine records h's line for as long as anybody is in it.
func (seg *segment[S]) keepLine(h uint64, line *waitLine) {
	switch {
	case line.ahead() == 0:
		if delete(seg.lines, h); len(seg.lines) == 0 {
			seg.lines = nil
		}
	case seg.lines == nil:
		seg.lines = map[uint64]*waitLine{h: line}
	default:
		seg.lines[h] = line
	}
}
