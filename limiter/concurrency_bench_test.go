package limiter

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"
)

func BenchmarkConcurrencyAllowRelease(b *testing.B) {
	c := mustConcurrency(b, ConcurrencyConfig{Limit: math.MaxInt32}, 0)
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if c.Allow() {
				c.Release()
			}
		}
	})
}

// BenchmarkConcurrencyHandOver passes one slot round a standing queue.
func BenchmarkConcurrencyHandOver(b *testing.B) {
	for _, waiters := range []int{10, 10_000} {
		b.Run(fmt.Sprintf("waiters=%d", waiters), func(b *testing.B) {
			c := mustConcurrency(b, ConcurrencyConfig{Limit: 1, Queue: waiters}, 1)
			left := b.N // guarded by the slot
			ctx, finish := context.WithCancel(b.Context())
			defer finish()
			var callers sync.WaitGroup
			for range waiters {
				callers.Go(func() {
					for c.Wait(ctx) == nil {
						if left--; left == 0 {
							b.StopTimer()
							finish()
						}
						c.Release()
					}
				})
			}
			for c.Stats().Queued < waiters {
				runtime.Gosched()
			}
			b.ReportAllocs()
			b.ResetTimer()
			c.Release()
			callers.Wait()
		})
	}
}
