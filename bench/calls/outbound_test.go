package calls

import (
	"context"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

// Limits that are enforced and never reached.
const (
	perSecond   = 1_000_000_000
	concurrency = 1000
)

// The dependency answers fresh and the fallback stale, which tells them apart.
const fresh, stale = 1, 2

func fetch(context.Context) (int, error) { return fresh, nil }

// BenchmarkOutbound makes a call through a rate limit, a concurrency limit, a
// breaker and a fallback.
func BenchmarkOutbound(b *testing.B) {
	ctx := context.Background()

	measure(b, "spillway", admitted, func(b *testing.B) func() bool {
		policy := adaptive.Policy{Rate: limiter.Rate{Count: perSecond, Per: time.Second}, MaxConcurrency: concurrency}
		guard := newRuntime(b, adaptive.Config{Guards: map[string]adaptive.Policy{"db": policy}}).Outbound("db")
		otherwise := degrade.Value(stale)
		return func() bool {
			v, _ := adaptive.Do(ctx, guard, fetch, otherwise)
			return v == fresh
		}
	})

	measure(b, "rate+gobreaker+aegis", admitted, func(*testing.B) func() bool {
		bucket := rate.NewLimiter(perSecond, perSecond)
		shedder := bbr.NewLimiter(bbr.WithCPUThreshold(cpuNever))
		breaker := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{})
		do := func() int {
			if !bucket.Allow() {
				return stale
			}
			done, err := shedder.Allow()
			if err != nil {
				return stale
			}
			v, err := breaker.Execute(func() (int, error) { return fetch(ctx) })
			done(ratelimit.DoneInfo{Err: err})
			if err != nil {
				return stale
			}
			return v
		}
		return func() bool { return do() == fresh }
	})

	measure(b, "failsafe", admitted, func(*testing.B) func() bool {
		executor := failsafe.With[int](
			fallback.NewWithResult(stale),
			ratelimiter.NewBursty[int](perSecond, time.Second),
			adaptivelimiter.NewBuilder[int]().WithLimits(concurrency, concurrency, concurrency).Build(),
			circuitbreaker.NewWithDefaults[int](),
		)
		get := func() (int, error) { return fetch(ctx) }
		return func() bool {
			v, _ := executor.Get(get)
			return v == fresh
		}
	})
}
