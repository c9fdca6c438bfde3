package redislimit

import (
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

// A runtime opens the new limit, and then closes the old one under its callers.
func TestReload(t *testing.T) {
	b := bridgeToRedis(t)
	for _, algorithm := range algorithms {
		bubble(t, "calls under way with "+algorithm.String(), func(t *testing.T) {
			store := NewStore(b.link(), Options{})
			c := limiter.SharedConfig{Name: t.Name(), Rate: perHour(10), Algorithm: algorithm, OnFailure: limiter.FailDeny}
			old := sharetest.Open(t, store, c)
			before, _ := old.Take(t.Context(), "k", 5)
			c.Rate = perHour(20)
			next := sharetest.Open(t, store, c)
			old.Close()
			old.Refund("k", before)
			if d, err := old.Take(t.Context(), "k", 3); !d.Allowed || err != nil {
				t.Errorf("a late call: %+v, %v", d, err)
			}
			if got := drain(next, "k"); got != 17 {
				t.Errorf("%d were left, want 17", got)
			}
		})
		bubble(t, "in an outage with "+algorithm.String(), func(t *testing.T) {
			net := b.link()
			store, c := NewStore(net, Options{}), limiter.SharedConfig{Name: t.Name(), Rate: perHour(10), Algorithm: algorithm}
			old := sharetest.Open(t, store, c)
			net.refused.Store(true)
			time.Sleep(2 * time.Second)
			_, _ = old.Take(t.Context(), "k", 6)
			c.Rate = perHour(12)
			next := sharetest.Open(t, store, c)
			old.Close()
			if d, _ := next.Take(t.Context(), "k", 7); d.Allowed {
				t.Error("the reload gave a fresh burst")
			}
			net.refused.Store(false)
			time.Sleep(time.Second)
			if got := drain(next, "k"); got != 6 || !next.Health().Healthy {
				t.Errorf("%d were left after the outage, want 6", got)
			}
		})
	}
}
