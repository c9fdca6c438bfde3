package limiter

import (
	"context"
	"errors"
	"math"
	"runtime"
	"sync"
	"testing"
)

// BenchmarkConcurrency takes a slot and releases it, or finds none and no queue.
func BenchmarkConcurrency(b *testing.B) {
	ctx := b.Context()
	for _, verb := range []struct {
		name string
		take func(*Concurrency) bool
	}{
		{"Allow", (*Concurrency).Allow},
		{"Wait", func(c *Concurrency) bool { return c.Wait(ctx) == nil }},
	} {
		b.Run(verb.name+"/admitted", func(b *testing.B) {
			c := mustConcurrency(b, ConcurrencyConfig{Limit: math.MaxInt32}, 0)
			benchCalls(b, true, false, 1, func(int) bool {
				ok := verb.take(c)
				c.Release()
				return ok
			})
		})
		b.Run(verb.name+"/refused", func(b *testing.B) {
			c := mustConcurrency(b, ConcurrencyConfig{Limit: 1}, 1)
			benchCalls(b, false, false, 1, func(int) bool { return verb.take(c) })
		})
	}
}

// standingQueue returns a limiter whose one slot is held and whose queue is full
// of goroutines that run wait.
func standingQueue(b *testing.B, waiters int, wait func(*Concurrency)) *Concurrency {
	c, callers := mustConcurrency(b, ConcurrencyConfig{Limit: 1, Queue: waiters}, 1), new(sync.WaitGroup)
	for range waiters {
		callers.Go(func() { wait(c) })
	}
	for c.Stats().Queued < waiters {
		runtime.Gosched()
	}
	b.Cleanup(callers.Wait)
	return c
}

// BenchmarkConcurrencyQueueFull is refused behind a standing queue.
func BenchmarkConcurrencyQueueFull(b *testing.B) {
	benchSizes(b, "waiters", func(b *testing.B, waiters int) {
		ctx := b.Context()
		c := standingQueue(b, waiters, func(c *Concurrency) { _ = c.Wait(ctx) })
		benchCalls(b, false, false, 1, func(int) bool { return !errors.Is(c.Wait(ctx), ErrQueueFull) })
	})
}

// BenchmarkConcurrencyHandOver passes one slot round a standing queue.
func BenchmarkConcurrencyHandOver(b *testing.B) {
	benchSizes(b, "waiters", func(b *testing.B, waiters int) {
		left := b.N // guarded by the slot
		ctx, finish := context.WithCancel(b.Context())
		defer finish()
		serve := func(c *Concurrency) {
			for !slotState(c.state.Load()).awaited() && left > 0 {
				runtime.Gosched() // or a lone caller would find the slot free
			}
			if left--; left == 0 {
				b.StopTimer()
				finish()
			}
			c.Release()
		}
		circle := func(c *Concurrency) {
			for c.Wait(ctx) == nil {
				serve(c)
			}
		}
		c := standingQueue(b, waiters, circle)
		b.ReportAllocs()
		b.ResetTimer()
		serve(c)
		circle(c)
		if ctx.Err() == nil {
			b.Error("a caller was refused")
		}
	})
}
