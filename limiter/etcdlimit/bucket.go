package etcdlimit

import (
	"math"
	"slices"
	"sort"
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
	// maxRefunds bounds a refundLog, at 16 bytes each. A refund that over half as
	// many others have overtaken may give back too little.
	maxRefunds = 1024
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

	refunds refundLog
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
		return d.WithReceipt(n, int64(b.at))
	}
	return d
}

// refund gives back what d took, but no more than the least that has been spent
// since: without d, the bucket would have been full for the rest. Two floors
// under that least are known, d's own cost and all that d left spent less the
// refunds since, each less what time has earned.
func (b *bucket) refund(now time.Duration, d limiter.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance(now)
	n, stamp := d.Receipt()
	taken := time.Duration(stamp)
	age := b.at - taken
	if b.share == 0 || age >= d.Reset {
		return
	}
	c, cost := b.config.Load(), float64(n)*whole/float64(b.share)
	back := max(cost-c.Earned(age), c.Earned(d.Reset-age)-b.refunds.since(taken))
	if back = min(back, cost, c.Earned(d.Reset-age), b.spent); back > 0 {
		b.spent -= back
		b.refunds.add(b.at, back)
	}
}

// refundLog remembers a bucket's latest refunds.
type refundLog struct {
	entries []refundEntry // oldest first
	total   float64
	from    time.Duration // refunds before this are forgotten
}

type refundEntry struct {
	at     time.Duration
	before float64 // the total until then
}

func (l *refundLog) add(now time.Duration, amount float64) {
	if len(l.entries) == maxRefunds {
		l.from = l.entries[maxRefunds/2-1].at + 1
		l.entries = slices.Delete(l.entries, 0, maxRefunds/2)
	}
	l.entries = append(l.entries, refundEntry{now, l.total})
	l.total += amount
}

// since returns what was refunded at t or later, or infinity if that is forgotten.
func (l *refundLog) since(t time.Duration) float64 {
	if t < l.from {
		return math.Inf(1)
	}
	i := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].at >= t })
	if i == len(l.entries) {
		return 0
	}
	return l.total - l.entries[i].before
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
