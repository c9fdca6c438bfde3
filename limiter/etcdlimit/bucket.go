package etcdlimit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

const (
	// whole is the entire limit. Shares are whole numbers so that they add up
	// exactly.
	whole = 1_000_000_000
	// slack absorbs floating-point rounding, in permits.
	slack = 1e-6
)

// bucket is a node's part of the cluster's token bucket.
//
// It is kept at the scale of the whole limit, where a permit costs 1/share. So
// a part that is given up is as full as the part that stays, and one number
// tells its next owner how full that is.
type bucket struct {
	config atomic.Pointer[share.Config] // changes only under mu

	mu    sync.Mutex
	share int64
	spent float64 // above Burst when in debt
	at    time.Duration
}

func (b *bucket) advance(now time.Duration) {
	if now > b.at {
		b.spent = max(0, b.spent-b.config.Load().Earned(now-b.at))
		b.at = now
	}
}

// configure changes the rate and burst. What is spent stays spent, but a
// smaller bucket is at worst empty.
func (b *bucket) configure(now time.Duration, c *share.Config) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now)
	if old := b.config.Swap(c); c.Burst < old.Burst {
		b.spent = min(b.spent, float64(c.Burst))
	}
}

// take charges n permits. A call that costs more than this part can hold
// passes when the part is full and leaves it in debt, or it could never pass.
func (b *bucket) take(now time.Duration, n int) limiter.Decision {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.share == 0 {
		return limiter.Decision{Allowed: n == 0, RetryAfter: time.Duration(min(n, 1)) * writeSpan}
	}
	b.advance(now)
	fraction, burst := float64(b.share)/whole, float64(b.config.Load().Burst)
	cost := float64(n) / fraction
	var d limiter.Decision
	if excess := b.spent + min(cost, burst) - burst; n > 0 && excess > slack {
		d.RetryAfter = b.config.Load().TimeFor(excess)
	} else {
		b.spent += cost
		d.Allowed = true
	}
	d.Remaining = int(max(0, (burst-b.spent)*fraction+slack))
	d.Reset = b.config.Load().TimeFor(b.spent)
	if d.Allowed {
		return d.WithReceipt(n, int64(b.at+d.Reset))
	}
	return d
}

// refund gives back n permits, less what time has given back already. They
// would all have been earned back by earnedAt.
func (b *bucket) refund(now time.Duration, n int, earnedAt time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now)
	if b.share > 0 && earnedAt > b.at {
		back := min(float64(n)*whole/float64(b.share), b.config.Load().Earned(earnedAt-b.at))
		b.spent = max(0, b.spent-back)
	}
}

func (b *bucket) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.share
}

// shrink lowers the share to at most limit, and returns how spent the part
// that it gave up is.
func (b *bucket) shrink(now time.Duration, limit int64) (spent float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.share <= limit {
		return 0
	}
	b.advance(now)
	b.share = limit
	return b.spent
}

// grow raises the share to at least target, with a part that is as spent as
// its last owner left it.
func (b *bucket) grow(now time.Duration, target int64, spent float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.share >= target {
		return
	}
	b.advance(now)
	kept := float64(b.share) / float64(target)
	b.share, b.spent = target, kept*b.spent+(1-kept)*spent
}

// spendAtLeast corrects a share that was assumed rather than handed over.
func (b *bucket) spendAtLeast(now time.Duration, spent float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now)
	b.spent = max(b.spent, spent)
}
