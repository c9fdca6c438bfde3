package limiter

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// table holds a state for each key by extendible hashing: a hash's top bits pick
// a segment from the directory, and a segment that outgrows its bound splits in
// two. Growing, sweeping and evicting each touch one segment, so their cost does
// not depend on the size of the table.
//
// Lock order: changing, a segment, splitting. A second segment is only tried.
type table[S any] struct {
	origin  time.Time
	maxKeys int64
	dir     atomic.Pointer[directory[S]]

	changing  sync.Mutex // guards build and latest
	build     policyMaker[S]
	latest    *policy[S]
	splitting sync.Mutex // guards writes to the directory

	keys             atomic.Int64
	evicted, refused atomic.Uint64
	cursor           atomic.Uint64 // wanders over the table in search of room
}

// A directory has 2^depth entries. A segment of less depth fills several.
type directory[S any] struct {
	depth    uint8
	segments []atomic.Pointer[segment[S]]
}

func (d *directory[S]) find(h uint64) *segment[S] { return d.segments[h>>(64-d.depth)].Load() }

func newTable[S any](build policyMaker[S], set settings, maxKeys int) (*table[S], error) {
	p, err := build.checked(set, nil)
	if err != nil {
		return nil, err
	}
	t := &table[S]{origin: time.Now(), maxKeys: int64(maxKeys), build: build, latest: p}
	d := &directory[S]{segments: make([]atomic.Pointer[segment[S]], 1)}
	d.segments[0].Store(&segment[S]{policy: p, slots: newSlots[S](0)})
	t.dir.Store(d)
	return t, nil
}

// lock returns h's segment, locked, and a clock reading taken under the lock.
func (t *table[S]) lock(h uint64) (*segment[S], int64) {
	for {
		seg := t.dir.Load().find(h)
		seg.mu.Lock()
		if seg.owns(h) {
			return seg, sinceOrigin(t.origin)
		}
		seg.mu.Unlock() // it split meanwhile
	}
}

func (t *table[S]) allow(h uint64) bool {
	seg, now := t.lock(h)
	var ok bool
	if s := seg.find(h); s != nil {
		ok = seg.policy.allow(&s.state, now, seg.ahead(h))
		s.markRegular()
	} else {
		var d Decision
		t.takeNew(&d, seg, h, now, 1)
		ok = d.Allowed
	}
	seg.mu.Unlock()
	return ok
}

func (t *table[S]) take(h uint64, n int) (d Decision) {
	seg, now := t.lock(h)
	if s := seg.find(h); s != nil {
		if seg.policy.decide(&d, &s.state, now, n, seg.ahead(h)); n > 0 {
			s.markRegular()
		}
	} else {
		t.takeNew(&d, seg, h, now, n)
	}
	seg.mu.Unlock()
	return d
}

// takeNew decides for a key that is not in the table, and adds it if the decision
// takes anything.
func (t *table[S]) takeNew(d *Decision, seg *segment[S], h uint64, now int64, n int) {
	p := seg.policy
	if n == 0 || p.unlimited || p.never(n) {
		p.decide(d, &seg.vacancy(h).state, now, n, 0) // which charges nothing
		return
	}
	if retry, ok := t.makeRoom(seg, h, now, n); !ok {
		d.Reset, d.RetryAfter = retry, retry
		return
	}
	p.decide(d, &seg.add(h).state, now, n, 0)
	t.grow(seg)
}

func (t *table[S]) wait(ctx context.Context, h uint64, n int) error {
	return waitFor(ctx, n, func(tk ticket) ticket {
		seg, now := t.lock(h)
		defer seg.mu.Unlock()
		p, s := seg.policy, seg.find(h)
		if s != nil {
			s.markRegular()
		} else if tk.quit == nil && n > 0 && !p.unlimited && !p.never(n) {
			if _, ok := t.makeRoom(seg, h, now, n); ok {
				s = seg.add(h)
				defer t.grow(seg)
			} else {
				tk.quit = errWaitKeys
			}
		}
		if s == nil {
			s = seg.vacancy(h) // nothing will be charged
		}
		line := seg.lines[h]
		if line == nil {
			if tk.sleep, tk.quit = p.attempt(&tk, &s.state, now, 0, 0); tk.sleep == 0 {
				return tk
			}
			line = new(waitLine)
		}
		tk = p.advance(tk, &s.state, line, now)
		seg.keepLine(h, line)
		return tk
	})
}

func (t *table[S]) refund(h uint64, d Decision) {
	seg, now := t.lock(h)
	if s := seg.find(h); s != nil {
		seg.policy.refund(&s.state, now, d)
		if line := seg.lines[h]; line != nil {
			line.wakeFirst()
		}
	}
	seg.mu.Unlock()
}

// change converts the segments one at a time, in the order of their hashes. Each
// has its own policy, so the rest of the table works meanwhile.
func (t *table[S]) change(edit func(*settings)) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	set := t.latest.settings
	edit(&set)
	p, err := t.build.checked(set, t.latest)
	if err != nil || p.settings == t.latest.settings {
		return err
	}
	t.latest = p
	for h := uint64(0); ; {
		seg, now := t.lock(h)
		seg.adopt(p, now)
		h += seg.span()
		seg.mu.Unlock()
		if h == 0 {
			return nil
		}
	}
}

func (t *table[S]) stats() KeyedStats {
	return KeyedStats{Keys: int(t.keys.Load()), Evicted: t.evicted.Load(), Refused: t.refused.Load()}
}

// grow resizes or splits seg if it is crowded. Slot pointers do not survive it.
func (t *table[S]) grow(seg *segment[S]) {
	if !seg.crowded() {
		return
	}
	if int(seg.keys) < seg.maxKeys() {
		seg.resize()
		return
	}
	upper := seg.split()

	t.splitting.Lock()
	defer t.splitting.Unlock()
	d := t.dir.Load()
	if d.depth < upper.depth {
		// This copies one pointer for every thousand keys or so.
		wider := &directory[S]{d.depth + 1, make([]atomic.Pointer[segment[S]], 2*len(d.segments))}
		for i := range wider.segments {
			wider.segments[i].Store(d.segments[i/2].Load())
		}
		d = wider
	}
	first, entries := upper.first>>(64-d.depth), uint64(1)<<(d.depth-upper.depth)
	for i := range entries {
		d.segments[first+i].Store(upper)
	}
	t.dir.Store(d)
}
