// Package window counts events in a sliding window held in a ring of buckets.
//
// The caller supplies the time, as nanoseconds since an origin of its choice,
// so that one clock reading can serve several purposes. Readings are never
// negative and may arrive out of order; a stale one counts as the latest seen.
//
// Admitting is one compare-and-swap and refusing writes nothing. A mutex is
// taken only to turn the ring, once per bucket, and by Refund and SetRate.
package window

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// buckets is the number of parts into which a period is cut. An event is
// forgotten one period after the start of its bucket, so up to a bucket early.
// Forgetting late instead would refuse traffic that keeps to the rate.
const buckets = 64

// Sliding is a sliding window. It is safe for concurrent use.
type Sliding struct {
	// used is the whole window's total. It has a cache line to itself because
	// every admission writes it.
	used atomic.Int64
	_    [56]byte

	count atomic.Int64
	per   atomic.Int64
	start atomic.Int64 // of the open bucket, which holds used - closed
	end   atomic.Int64 // when the ring must next turn

	// The closed buckets that hold events, oldest first, are at head..tail.
	// They are written under mu, and atomic so that readers need no lock.
	head, tail atomic.Uint32
	closed     atomic.Int64 // events in the ring
	ring       [buckets]bucket

	mu        sync.Mutex
	anchor    int64 // a time at which a period started
	forgotten int64 // events before this time have left the window
}

type bucket struct {
	start, events atomic.Int64
	end           int64 // guarded by mu
}

// New returns a window that admits count events per period, which must be
// positive. A count of zero refuses everything.
func New(count int, per time.Duration) *Sliding {
	w := new(Sliding)
	w.count.Store(int64(count))
	w.per.Store(int64(per))
	return w
}

// Take admits n events if that leaves room for reserve more. Neither may be
// negative.
func (w *Sliding) Take(now int64, n, reserve int) bool {
	w.advance(now)
	room := w.count.Load() - int64(reserve)
	if int64(n) > room {
		return false
	}
	for {
		used := w.used.Load()
		if used > room-int64(n) {
			return false
		}
		if w.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Refund gives back n events that Take admitted at takenAt, unless they have
// left the window already.
func (w *Sliding) Refund(takenAt int64, n int) {
	if n <= 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if takenAt < w.forgotten {
		return
	}

	// The events are in the bucket of takenAt or, if that reading was stale, in
	// a later one.
	head, tail := w.head.Load(), w.tail.Load()
	i := tail
	for i != head && w.ring[(i-1)%buckets].end > takenAt {
		i--
	}
	owed := int64(n)
	for ; i != tail && owed > 0; i++ {
		events := &w.ring[i%buckets].events
		back := min(owed, events.Load())
		events.Add(-back)
		w.closed.Add(-back)
		w.used.Add(-back)
		owed -= back
	}
	w.used.Add(-min(owed, w.used.Load()-w.closed.Load()))
}

// Remaining returns how many events could be admitted now.
func (w *Sliding) Remaining(now int64) int {
	w.advance(now)
	return int(max(0, w.count.Load()-w.used.Load()))
}

// RetryAfter returns how long it is until n events fit, if no others are
// admitted: zero if they fit now, and one period if n is above the count.
// Include in n any reserve that Take is given.
func (w *Sliding) RetryAfter(now int64, n int) time.Duration {
	w.advance(now)
	count, per := w.count.Load(), w.per.Load()
	if int64(n) > count {
		return time.Duration(per)
	}
	excess := w.used.Load() - (count - int64(n))
	if excess <= 0 {
		return 0
	}
	start := w.start.Load()
	for i, tail := w.head.Load(), w.tail.Load(); i != tail; i++ {
		b := &w.ring[i%buckets]
		if excess -= b.events.Load(); excess <= 0 {
			start = b.start.Load()
			break
		}
	}
	return time.Duration(max(1, add(start, per)-now))
}

// EmptyAt returns when the newest event leaves the window, or zero if there is
// none.
func (w *Sliding) EmptyAt() int64 {
	if w.used.Load() > w.closed.Load() {
		return add(w.start.Load(), w.per.Load())
	}
	for head, i := w.head.Load(), w.tail.Load(); i != head; i-- {
		if b := &w.ring[(i-1)%buckets]; b.events.Load() > 0 {
			return add(b.start.Load(), w.per.Load())
		}
	}
	return 0
}

// SetRate changes the limit. Events in the window stay counted, and leave it
// when they are older than the new period.
func (w *Sliding) SetRate(now int64, count int, per time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count.Store(int64(count))
	if w.per.Load() == int64(per) {
		return
	}
	now = max(now, w.start.Load())
	w.turn(now) // so that a longer period revives nothing

	// The open bucket stays open and the new grid starts with it, so frequent
	// changes do not cut the window into more buckets than the ring holds.
	if now-w.start.Load() >= width(int64(per)) {
		w.start.Store(now)
	}
	w.anchor = w.start.Load()
	w.per.Store(int64(per))
	w.turn(now)
}

func (w *Sliding) advance(now int64) {
	if now >= w.end.Load() {
		w.turnIfDue(now)
	}
}

func (w *Sliding) turnIfDue(now int64) {
	w.mu.Lock()
	if now >= w.end.Load() {
		w.turn(now)
	}
	w.mu.Unlock()
}

// turn opens the bucket that holds now and drops those that have expired. A Take
// that races with it lands in the new bucket.
func (w *Sliding) turn(now int64) {
	// Buckets start afresh with each period, so that rounding their width does
	// not change the rate.
	per := w.per.Load()
	phase := (now - w.anchor) % per
	start := now - phase%width(per)
	end := min(add(start, width(per)), add(now-phase, per))
	if start > w.start.Load() {
		w.closeBucket(start)
	}

	var expired int64
	head := w.head.Load()
	for tail := w.tail.Load(); head != tail; head++ {
		b := &w.ring[head%buckets]
		if expiry := add(b.start.Load(), per); expiry > now {
			end = min(end, expiry) // it may date from another period's grid
			break
		}
		expired += b.events.Load()
		w.forgotten = b.end
	}
	if expired > 0 {
		w.closed.Add(-expired)
		w.used.Add(-expired)
	}
	w.head.Store(head)
	w.end.Store(end)
}

// closeBucket moves the open bucket's events to the ring and opens one at next.
func (w *Sliding) closeBucket(next int64) {
	if events := w.used.Load() - w.closed.Load(); events > 0 {
		head, tail := w.head.Load(), w.tail.Load()
		if tail-head == buckets {
			// Only a change of period fills the ring. The oldest bucket joins
			// the next, which keeps its events a little longer.
			w.ring[(head+1)%buckets].events.Add(w.ring[head%buckets].events.Load())
			w.head.Store(head + 1)
		}
		b := &w.ring[tail%buckets]
		b.start.Store(w.start.Load())
		b.events.Store(events)
		b.end = next
		w.closed.Add(events)
		w.tail.Store(tail + 1)
	}
	w.start.Store(next)
}

func width(per int64) int64 { return (per-1)/buckets + 1 }

// add returns a+b for non-negative times, or the end of time on overflow.
func add(a, b int64) int64 {
	return a + min(b, math.MaxInt64-a)
}
