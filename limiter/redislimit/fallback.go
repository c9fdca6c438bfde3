package redislimit

import (
	"math"
	"strings"
	"sync"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

// maxNotes bounds each of the fallback's side tables, and with that the work of
// charging Redis after an outage.
const maxNotes = 10_000

const (
	// minResize is the least relative change of share that is worth a visit to
	// every key.
	minResize = 0.02
	// roundable is the count from which rounding changes a rate by at most 1%.
	roundable = 50
)

// fallback is the node's fair share of the limit, in its own memory.
//
// It mirrors what Redis reports, so that an outage does not begin with a fresh
// burst for every key, and notes what it grants itself, so that an outage does
// not end with one.
type fallback struct {
	config *share.Config
	local  *limiter.Keyed

	mu       sync.Mutex
	share    float64
	capacity int                  // the most that local grants at once
	owed     tally                // granted here, and unknown to Redis
	inDebt   map[string]time.Time // granted more than capacity; refused until then
}

func newFallback(c *share.Config, fraction float64) (*fallback, error) {
	algorithm := c.Algorithm
	if algorithm == limiter.AlgSlidingLog {
		algorithm = limiter.AlgSlidingWindow // a share is approximate anyway
	}
	local, err := limiter.NewKeyed(limiter.KeyedConfig{Rate: c.Rate, Algorithm: algorithm, MaxKeys: c.MaxKeys})
	if err != nil {
		return nil, err
	}
	f := &fallback{config: c, local: local, owed: tally{}, inDebt: map[string]time.Time{}}
	return f, f.resize(fraction)
}

// resize sets the share. Only one goroutine may call it at a time.
func (f *fallback) resize(fraction float64) error {
	if _, stateless := f.config.Obvious(1); stateless || math.Abs(fraction-f.share) <= minResize*f.share {
		return nil
	}
	// Rounding a small count would change the rate, so the period makes up for it.
	exact := fraction * float64(f.config.Rate.Count)
	rate := limiter.Rate{Count: max(1, int(math.Round(exact))), Per: f.config.Rate.Per}
	if exact < roundable {
		rate.Per = max(1, f.config.TimeFor(float64(rate.Count)/fraction))
	}
	if err := f.local.SetRate(rate); err != nil {
		return err
	}
	capacity := max(1, int(math.Round(fraction*float64(f.config.Burst))))
	f.mu.Lock()
	f.share, f.capacity = fraction, capacity
	f.mu.Unlock()
	if f.config.Algorithm != limiter.AlgTokenBucket {
		return nil
	}
	return f.local.SetBurst(capacity)
}

// take decides a call. One that costs more than the whole share passes when
// the share is unspent and leaves the key in debt, or it could never pass.
func (f *fallback) take(key string, n int, owe bool) limiter.Decision {
	f.mu.Lock()
	defer f.mu.Unlock()
	if until, ok := f.inDebt[key]; ok && n > 0 {
		if wait := time.Until(until); wait > 0 {
			return limiter.Decision{RetryAfter: wait, Reset: wait}
		}
		delete(f.inDebt, key)
	}
	d := f.local.Take(key, min(n, f.capacity))
	d.Never = false // at worst the share is being resized
	if !d.Allowed || n == 0 {
		return d
	}
	if n > f.capacity {
		if len(f.inDebt) >= maxNotes {
			clear(f.inDebt)
		}
		f.inDebt[strings.Clone(key)] = time.Now().Add(f.config.TimeFor(float64(n) / f.share))
	}
	if owe {
		f.owed.add(key, int64(n))
	}
	return d
}

func (f *fallback) refund(key string, d limiter.Decision) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.local.Refund(key, d)
	delete(f.inDebt, key)
	cost, _ := d.Receipt()
	f.owed.subtract(key, int64(cost))
}

// mirror sees that the share of a key is at least as spent as Redis says the
// whole is. A lightly used key rounds to nothing, and takes no memory.
func (f *fallback) mirror(key string, remaining int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	left := int(math.Round(float64(f.capacity) * float64(remaining) / float64(f.config.Burst)))
	if left >= f.capacity {
		return
	}
	if excess := f.local.Take(key, 0).Remaining - left; excess > 0 {
		f.local.Take(key, excess)
	}
}

// settle returns the charges that tell Redis of what was granted without it,
// as far as that has not been earned back yet.
func (f *fallback) settle() []op {
	f.mu.Lock()
	owed, capacity := f.owed, f.capacity
	f.owed = tally{}
	f.mu.Unlock()
	var ops []op
	for key, granted := range owed {
		if permits := min(*granted, int64(capacity-f.local.Take(key, 0).Remaining)); permits > 0 {
			ops = append(ops, op{key: key, cost: 1, calls: permits})
		}
	}
	return ops
}

// inherit takes over the charges that another fallback could not settle.
func (f *fallback) inherit(ops []op) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range ops {
		f.owed.add(o.key, o.calls)
		f.local.Take(o.key, min(int(o.calls), f.local.Take(o.key, 0).Remaining))
	}
}

// tally counts permits for at most maxNotes keys.
type tally map[string]*int64

// add raises a key's count, unless the key is new and the tally is full.
func (t tally) add(key string, n int64) {
	count := t[key]
	if count == nil {
		if len(t) >= maxNotes {
			return
		}
		count = new(int64)
		t[strings.Clone(key)] = count // the key may be a slice of something large
	}
	*count = min(*count+n, math.MaxInt64/2)
}

// subtract lowers a key's count by up to n.
func (t tally) subtract(key string, n int64) {
	if count := t[key]; count != nil {
		*count = max(0, *count-n)
	}
}
