package sharetest_test

import (
	"context"
	"testing"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

// memory presents one in-memory limiter as a store.
type memory struct{ *limiter.Keyed }

func (m *memory) Open(c limiter.SharedConfig) (_ limiter.Shared, err error) {
	if m.Keyed != nil {
		return m, m.SetRate(c.Rate)
	}
	m.Keyed, err = limiter.NewKeyed(limiter.KeyedConfig{Rate: c.Rate, Burst: c.Burst, Algorithm: c.Algorithm})
	return m, err
}

func (m *memory) Take(_ context.Context, key string, n int) (limiter.Decision, error) {
	return m.Keyed.Take(key, n), nil
}

func (*memory) Health() limiter.SharedHealth { return limiter.SharedHealth{Healthy: true, Nodes: 1} }
func (*memory) Close() error                 { return nil }

func TestMemory(t *testing.T) {
	sharetest.Run(t, sharetest.Backend{
		NewStore:   func(*testing.T) limiter.Store { return new(memory) },
		Algorithms: []limiter.Algorithm{limiter.AlgTokenBucket, limiter.AlgFixedWindow, limiter.AlgSlidingWindow, limiter.AlgSlidingLog},
		Keyed:      true,
	})
}
