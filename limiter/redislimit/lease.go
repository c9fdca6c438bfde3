package redislimit

import (
	"cmp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

const (
	// A key is busy, and gets a lease, once busyCalls come within a leaseSpan.
	busyCalls = 8
	// All nodes together hold at most a leaseSpan's worth of a key's limit,
	// and each aims to hold no more than it uses in that time.
	leaseSpan = 100 * time.Millisecond
	// minLease is the smallest lease that saves enough round trips to matter.
	minLease = 4
	// leaseLife is how long a lease lasts without a refill.
	leaseLife = time.Second
	// dryPause is how long a node refuses by itself after emptying a key.
	dryPause = 10 * time.Millisecond
	// maxLeases is more busy keys than one Redis could refill.
	maxLeases = 10_000
)

// lease is the permits that a node has taken ahead for one key.
type lease struct {
	key     string
	balance atomic.Int64
	size    atomic.Int64 // what a refill brings the balance up to
	last    atomic.Pointer[refill]
	// refilling is set by whoever sends a refill, until it is answered, and
	// for good when the lease is retired.
	refilling atomic.Bool
}

// refill is what the node learned from a lease's last refill.
type refill struct {
	result
	at       time.Duration
	dryUntil time.Duration // zero unless Redis had less than was asked
}

// leases is the node's leases for one limit. Spending from one takes no lock
// and reads no clock.
type leases struct {
	*Limiter
	origin time.Time
	byKey  sync.Map // of *lease
	count  atomic.Int64

	mu        sync.Mutex
	calls     map[string]int64 // by keys with no lease, since countFrom
	countFrom time.Duration
}

func newLeases(l *Limiter) *leases {
	return &leases{Limiter: l, origin: time.Now(), calls: map[string]int64{}}
}

func (t *leases) now() time.Duration { return time.Since(t.origin) }

// maxSize is this node's part of what may be held for one key.
func (t *leases) maxSize() int64 {
	return int64(min(t.config.Earned(leaseSpan), float64(t.config.Burst)/2)) / int64(t.status.Nodes())
}

func (t *leases) find(key string) *lease {
	found, _ := t.byKey.Load(key)
	l, _ := found.(*lease)
	return l
}

// spend admits a call if the lease covers it.
func (t *leases) spend(l *lease, n int64) (limiter.Decision, bool) {
	for {
		left := l.balance.Load() - n
		if left < 0 {
			return limiter.Decision{}, false
		}
		if !l.balance.CompareAndSwap(left+n, left) {
			continue
		}
		last := l.last.Load()
		if last.dryUntil == 0 && left <= l.size.Load()/2 {
			t.refill(l)
		}
		d := limiter.Decision{Allowed: true, Remaining: int(min(last.remaining+left, int64(t.config.Burst))), Reset: last.reset}
		return d.WithReceipt(int(n), last.stamp), true
	}
}

// take decides a call locally if the lease covers it, or if Redis is known to
// have nothing left. Otherwise the call is for Redis to decide.
func (t *leases) take(l *lease, n int64) (limiter.Decision, bool) {
	if n == 0 {
		return limiter.Decision{}, false
	}
	if d, ok := t.spend(l, n); ok {
		return d, true
	}
	last, now := l.last.Load(), t.now()
	if now >= last.dryUntil {
		t.refill(l)
		return limiter.Decision{}, false
	}
	t.demand.Add(1, n)
	wait := max(last.dryUntil, last.at+last.wait+t.config.TimeFor(float64(n-1))) - now
	return limiter.Decision{RetryAfter: wait, Reset: max(wait, last.at+last.reset-now)}, true
}

// refill asks Redis for more, unless a request is under way. A lease that is
// used up quickly grows, and one that lasts shrinks.
func (t *leases) refill(l *lease) {
	if l.refilling.Load() || !l.refilling.CompareAndSwap(false, true) {
		return
	}
	last, size := l.last.Load(), l.size.Load()
	switch lasted := t.now() - last.at; {
	case lasted < leaseSpan/8 && last.dryUntil == 0:
		size *= 2
	case lasted > leaseSpan/2:
		size /= 2
	}
	size = min(max(size, minLease), t.maxSize())
	l.size.Store(size)
	if want := size - l.balance.Load(); want > 0 {
		t.queue.add(op{key: l.key, cost: 1, calls: want, lease: l})
	} else {
		l.refilling.Store(false)
	}
}

func (t *leases) refund(key string, n int64) bool {
	l := t.find(key)
	if l == nil || l.balance.Load()+n > t.maxSize() {
		return false
	}
	l.balance.Add(n)
	return true
}

// finished credits the refills in b, and looks for busy keys among its calls.
func (t *leases) finished(b *batch) {
	now := t.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if now-t.countFrom > leaseSpan {
		clear(t.calls)
		t.countFrom = now
	}
	worthwhile := t.maxSize() >= minLease
	for i, o := range b.ops {
		switch {
		case o.lease != nil:
			if b.err == nil {
				t.credit(o, b.results[i], now)
			}
			o.lease.refilling.Store(false)
		case worthwhile && b.err == nil && o.cost > 0:
			t.notice(o, now)
		}
	}
}

func (t *leases) credit(o op, r result, now time.Duration) {
	last := &refill{result: r, at: now}
	if r.granted < o.calls {
		// Come back before a small bucket overflows, and soon enough to see
		// what other nodes have refunded.
		pause := min(dryPause, t.config.TimeFor(float64(t.config.Burst)/4))
		last.dryUntil = now + min(max(r.wait, pause), leaseSpan)
	}
	if r.granted == 0 {
		last.stamp = o.lease.last.Load().stamp
	}
	o.lease.last.Store(last)
	o.lease.balance.Add(r.granted)
	t.demand.Add(r.granted, r.granted)
}

// notice counts calls that Redis decided, and gives a busy key an empty lease.
func (t *leases) notice(o op, now time.Duration) {
	calls := t.calls[o.key] + o.calls
	if calls < busyCalls {
		if len(t.calls) < maxLeases || calls > o.calls {
			t.calls[o.key] = calls
		}
		return
	}
	if t.find(o.key) != nil || t.count.Load() >= int64(min(maxLeases, cmp.Or(t.config.MaxKeys, maxLeases))) {
		return
	}
	l := &lease{key: strings.Clone(o.key)}
	l.size.Store(min(o.cost, t.maxSize()) * busyCalls / 2)
	l.last.Store(&refill{at: now})
	t.byKey.Store(l.key, l)
	t.count.Add(1)
}

// retire ends the leases that have had no refill for age, and gives back what
// they hold. A fixed window must not be credited with an earlier window's
// permits, so it gets no more than the last refill brought.
func (t *leases) retire(age time.Duration) {
	now := t.now()
	for key, value := range t.byKey.Range {
		l := value.(*lease)
		if last := l.last.Load(); now-last.at >= age && l.refilling.CompareAndSwap(false, true) {
			t.byKey.Delete(key)
			t.count.Add(-1)
			unused := l.balance.Swap(0)
			if t.config.Algorithm == limiter.AlgFixedWindow {
				unused = min(unused, last.granted)
			}
			t.giveBack(l.key, unused, last.stamp)
		}
	}
}
