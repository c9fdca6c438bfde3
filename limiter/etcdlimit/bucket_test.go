package etcdlimit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

// newBucket returns all of a limit of one a second.
func newBucket(burst int) *bucket {
	b := &bucket{share: whole}
	c := new(share.Config)
	c.Rate, c.Burst = limiter.Rate{Count: 1, Per: time.Second}, burst
	b.config.Store(c)
	return b
}

func (b *bucket) wantLeft(t *testing.T, now time.Duration, want int) {
	t.Helper()
	if got := b.take(now, 0).Remaining; got != want {
		t.Errorf("%d left, want %d", got, want)
	}
}

func TestRefundAfterAnotherGivesNothingTwice(t *testing.T) {
	for _, between := range []int{0, 2 * maxRefunds} {
		b := newBucket(10)
		first, second := b.take(time.Second, 9), b.take(time.Second, 1)
		b.refund(time.Second, first)
		for range between {
			b.refund(2*time.Second, b.take(2*time.Second, 1))
		}
		b.take(5*time.Second, 10) // by now time has returned the second
		b.refund(5*time.Second, second)
		b.wantLeft(t, 5*time.Second, 0)
	}
}

func TestPromptRefundsAreWholeInAnyOrder(t *testing.T) {
	b := newBucket(10)
	first, second, third := b.take(0, 2), b.take(0, 3), b.take(0, 5)
	for _, d := range []limiter.Decision{third, first, second} {
		b.refund(0, d)
	}
	b.wantLeft(t, 0, 10)
}

func TestLateRefundsAreWholeWhileTheBucketIsLow(t *testing.T) {
	b := newBucket(100)
	now := time.Second
	b.take(now, 90)
	for range 3 * maxRefunds {
		d := b.take(now, 1)
		now += 2 * time.Second
		b.take(now, 2)
		b.refund(now, d)
	}
	b.wantLeft(t, now, 10)
}

func TestCallsThatStandKeepToTheLimit(t *testing.T) {
	type call struct {
		limiter.Decision
		at   time.Duration
		cost int
	}
	const burst = 10
	for seed := range uint64(2000) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newBucket(burst)
		var standing []call
		var now time.Duration
		for range 60 {
			now += time.Duration(random.IntN(3)) * time.Second / 2
			if n := len(standing); n > 0 && random.IntN(3) == 0 {
				i := n - 1 - random.IntN(min(n, 6))
				b.refund(now, standing[i].Decision)
				standing = slices.Delete(standing, i, i+1)
			} else if cost := 1 + random.IntN(burst); b.take(now, 0).Remaining >= cost {
				standing = append(standing, call{b.take(now, cost), now, cost})
			}
		}
		replay := newBucket(burst)
		for _, c := range standing {
			if !replay.take(c.at, c.cost).Allowed {
				t.Fatalf("seed %d: %d at %v is over the limit", seed, c.cost, c.at)
			}
		}
	}
}
