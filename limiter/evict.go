package limiter

import (
	"math"
	"time"
)

const (
	// evictSample is how many keys are compared to choose one to forget, and
	// evictTries how many more samples are drawn before a new key is refused.
	evictSample = 16
	evictTries  = 3

	// minIdle is the least time between two sweeps of a segment, and the least
	// time for which a regular key counts as active. Keeping idle keys that long
	// spares a busy table from dropping and adding the same ones over and over.
	minIdle = time.Second

	// goldenStep is 2⁶⁴ divided by the golden ratio, whose multiples spread evenly.
	goldenStep = 0x9e3779b97f4a7c15
)

// makeRoom claims a place in the table for h, whose segment is locked and which is
// about to take n. If there is none it returns the time after which there should be.
func (t *table[S]) makeRoom(seg *segment[S], h uint64, now int64, n int) (retry time.Duration, ok bool) {
	if now >= seg.sweepAt {
		t.sweep(seg, now)
		// Segments that get no new keys are swept by those that do.
		t.borrow(seg, t.cursor.Add(goldenStep), now, t.sweep)
	}
	for held := t.keys.Load(); held < t.maxKeys; held = t.keys.Load() {
		if t.keys.CompareAndSwap(held, held+1) {
			return 0, true
		}
	}

	soonest := int64(math.MaxInt64)
	evict := func(from *segment[S], now int64) {
		var free int64
		ok, free = t.evict(from, h, now, n)
		soonest = min(soonest, free)
	}
	evict(seg, now)
	for try := 0; !ok && try < evictTries; try++ {
		h = t.cursor.Add(goldenStep)
		t.borrow(seg, h, now, evict)
	}
	if ok {
		return 0, true
	}
	t.refused.Add(1)
	if soonest == math.MaxInt64 {
		return seg.policy.rate.Per, false
	}
	return time.Duration(max(1, soonest-now)), false
}

// borrow calls f on h's segment unless somebody else has it locked.
func (t *table[S]) borrow(held *segment[S], h uint64, now int64, f func(*segment[S], int64)) {
	switch seg := t.dir.Load().find(h); {
	case seg == held:
		f(seg, now)
	case seg.mu.TryLock():
		f(seg, sinceOrigin(t.origin))
		seg.mu.Unlock()
	}
}

// idleSpan is how long a regular key stays active after it is as good as new.
func (p *policy[S]) idleSpan() int64 { return int64(max(p.rate.Per, minIdle)) }

// activeUntil returns when s becomes worth nothing, given when it is fresh.
func (p *policy[S]) activeUntil(s *slot[S], fresh int64) int64 {
	if s.hash&slotRegular != 0 {
		return later(fresh, p.idleSpan())
	}
	return fresh
}

// sweep drops the idle keys of a segment that is due, and gives back memory.
func (t *table[S]) sweep(seg *segment[S], now int64) {
	if now < seg.sweepAt {
		return
	}
	p, before := seg.policy, seg.keys
	seg.sweepAt = later(now, max(int64(p.rate.Per/2), int64(minIdle)))
	for i := 0; i < len(seg.slots); {
		s := &seg.slots[i]
		if s.hash != 0 && p.activeUntil(s, p.freshAt(&s.state, now)) <= now && seg.ahead(s.hash&^slotRegular) == 0 {
			seg.remove(i) // which may move another key here
		} else {
			i++
		}
	}
	t.keys.Add(int64(seg.keys - before))
	if int(seg.keys)*4+64 < len(seg.slots) {
		seg.resize()
	}
}

// mostlySpent reports whether a key with so much left may not be forgotten.
func (p *policy[S]) mostlySpent(left int) bool { return left < p.size-left }

// evict forgets one of the keys near h, for a new one that will take n, and leaves
// its place in the table's count to the caller. If it cannot, it returns when one
// of them will be worth nothing.
func (t *table[S]) evict(seg *segment[S], h uint64, now int64, n int) (ok bool, soonest int64) {
	// The least used key among those seen once, and among the regulars.
	type candidate struct{ slot, left int }
	once, regular := candidate{slot: -1}, candidate{slot: -1}

	p, sample, pinned := seg.policy, min(int(seg.keys), evictSample), 0
	soonest, flooded := int64(math.MaxInt64), p.mostlySpent(max(0, p.size-n))
	for i, seen := seg.home(h), 0; seen < sample; i = seg.next(i) {
		s := &seg.slots[i]
		if s.hash == 0 {
			continue
		}
		seen++
		if seg.ahead(s.hash&^slotRegular) > 0 {
			pinned++
			continue
		}
		until := p.activeUntil(s, p.freshAt(&s.state, now))
		if until <= now {
			seg.remove(i)
			return true, now
		}
		soonest = min(soonest, until)
		best := &once
		if s.hash&slotRegular != 0 {
			best = &regular
		}
		if left := p.remaining(&s.state, now); p.mostlySpent(left) {
			pinned++
			flooded = flooded || best == &once
		} else if left > best.left {
			*best = candidate{i, left}
		}
	}

	// Where new keys cannot be forgotten, or many others, a regular that gave up
	// its place might never get another.
	victim := once
	if victim.slot < 0 && !flooded && pinned*4 < sample {
		victim = regular
	}
	if victim.slot < 0 {
		return false, soonest
	}
	if victim.left < p.size {
		t.evicted.Add(1)
	}
	seg.remove(victim.slot)
	return true, now
}
