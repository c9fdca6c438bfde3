package redislimit

import (
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

func TestBucketRefunds(t *testing.T) {
	b := bridgeToRedis(t)
	oneASecond := func(t *testing.T) (limiter.Shared, func(n int) limiter.Decision) {
		l := sharetest.Open(t, NewStore(b.link(), Options{}), limiter.SharedConfig{
			Name: t.Name(), Rate: limiter.Rate{Count: 10, Per: 10 * time.Second},
		})
		return l, func(n int) limiter.Decision {
			t.Helper()
			d, err := l.Take(t.Context(), "k", n)
			if !d.Allowed || err != nil {
				t.Fatalf("Take(%d): %+v, %v", n, d, err)
			}
			return d
		}
	}
	bubble(t, "after another, the excess is at most what was earned", func(t *testing.T) {
		l, take := oneASecond(t)
		first, second := take(5), take(5)
		l.Refund("k", first)
		time.Sleep(2 * time.Second)
		take(7)
		l.Refund("k", second) // time has returned 2 of its 5
		if got := drain(l, "k"); got < 3 || got > 3+2 {
			t.Errorf("%d came back, want 3 to 5", got)
		}
	})
	// Otherwise calls that a later check refuses would drain a fast quota.
	bubble(t, "a late one is whole while the bucket is low", func(t *testing.T) {
		l, take := oneASecond(t)
		take(9)
		d := take(1)
		time.Sleep(2 * time.Second)
		l.Refund("k", d)
		if got := drain(l, "k"); got != 3 {
			t.Errorf("%d were left, want 3", got)
		}
	})
}
