package calls

import (
	"context"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	vegas "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/zeromicro/go-zero/core/load"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/limiter"
)

// A benchmark keeps the CPU full. Peers that watch it get a threshold, in
// thousandths, that is never or always passed, so that they stay on one path.
const (
	cpuNever  = 1 << 20
	cpuAlways = 0
)

func BenchmarkInboundAdmitted(b *testing.B) {
	measure(b, "spillway", admitted, func(b *testing.B) func() bool {
		return callSpillway(newRuntime(b, adaptive.Config{}).Inbound("api"))
	})
	measure(b, "failsafe", admitted, func(*testing.B) func() bool {
		// The floor keeps the limit above the number of cores.
		return callFailsafe(adaptivelimiter.NewBuilder[struct{}]().WithLimits(1000, 10_000, 1000).Build())
	})
	measure(b, "vegas", admitted, func(b *testing.B) func() bool { return callVegas(newVegas(b)) })
	measure(b, "go-zero", admitted, func(*testing.B) func() bool {
		return callGoZero(load.NewAdaptiveShedder(load.WithCpuThreshold(cpuNever)))
	})
	measure(b, "aegis", admitted, func(*testing.B) func() bool {
		return callAegis(bbr.NewLimiter(bbr.WithCPUThreshold(cpuNever)))
	})
}

// BenchmarkInboundRefused holds each at its concurrency limit, for the refusal
// that it gives without waiting, and Spillway also at its threshold.
func BenchmarkInboundRefused(b *testing.B) {
	measure(b, "spillway", refused, func(b *testing.B) func() bool {
		policy := adaptive.Policy{Rate: limiter.Rate{Count: 1, Per: time.Hour}}
		call := callSpillway(newRuntime(b, adaptive.Config{Guards: map[string]adaptive.Policy{"api": policy}}).Inbound("api"))
		fill(b, call)
		return call
	})
	measure(b, "spillway-concurrency", refused, func(b *testing.B) func() bool {
		policy := adaptive.Policy{MaxConcurrency: 1, MaxWait: adaptive.Off}
		g := newRuntime(b, adaptive.Config{Guards: map[string]adaptive.Policy{"api": policy}}).Inbound("api")
		fill(b, func() bool { _, err := g.Acquire(context.Background()); return err == nil })
		return callSpillway(g)
	})
	measure(b, "failsafe", refused, func(b *testing.B) func() bool {
		l := adaptivelimiter.NewWithDefaults[struct{}]()
		fill(b, func() bool { _, ok := l.TryAcquirePermit(); return ok })
		return callFailsafe(l)
	})
	measure(b, "vegas", refused, func(b *testing.B) func() bool {
		l := newVegas(b)
		fill(b, func() bool { _, ok := l.Acquire(context.Background()); return ok })
		return callVegas(l)
	})
	measure(b, "go-zero", refused, func(b *testing.B) func() bool {
		s := load.NewAdaptiveShedder(load.WithCpuThreshold(cpuAlways))
		// It learns how many are in flight only when a call ends, so end one in ten.
		n := 0
		fill(b, func() bool {
			promise, err := s.Allow()
			if n++; err == nil && n%10 == 0 {
				promise.Fail()
			}
			return err == nil
		})
		return callGoZero(s)
	})
	measure(b, "aegis", refused, func(b *testing.B) func() bool {
		l := bbr.NewLimiter(bbr.WithCPUThreshold(cpuAlways))
		fill(b, func() bool { _, err := l.Allow(); return err == nil })
		return callAegis(l)
	})
}

// fill takes until it is refused.
func fill(b *testing.B, take func() bool) {
	for range 100_000 {
		if !take() {
			return
		}
	}
	b.Fatal("never refused")
}

func callSpillway(g *adaptive.Guard) func() bool {
	ctx := context.Background()
	return func() bool {
		permit, err := g.Acquire(ctx)
		if err == nil {
			permit.Done(nil)
		}
		return err == nil
	}
}

func callFailsafe(l adaptivelimiter.AdaptiveLimiter[struct{}]) func() bool {
	return func() bool {
		permit, ok := l.TryAcquirePermit()
		if ok {
			permit.Record()
		}
		return ok
	}
}

func newVegas(b *testing.B) *vegas.DefaultLimiter {
	l, err := vegas.NewDefaultLimiterWithDefaults("api", strategy.NewSimpleStrategy(1000), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	if err != nil {
		b.Fatal(err)
	}
	return l
}

func callVegas(l *vegas.DefaultLimiter) func() bool {
	ctx := context.Background()
	return func() bool {
		token, ok := l.Acquire(ctx)
		if ok {
			token.OnSuccess()
		}
		return ok
	}
}

func callGoZero(s load.Shedder) func() bool {
	return func() bool {
		promise, err := s.Allow()
		if err == nil {
			promise.Pass()
		}
		return err == nil
	}
}

func callAegis(l *bbr.BBR) func() bool {
	return func() bool {
		done, err := l.Allow()
		if err == nil {
			done(ratelimit.DoneInfo{})
		}
		return err == nil
	}
}
