package limiter

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func mustConcurrency(tb testing.TB, cfg ConcurrencyConfig, held int) *Concurrency {
	tb.Helper()
	c, err := NewConcurrency(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	for range held {
		if !c.Allow() {
			tb.Fatalf("could not take %d slots of %d", held, cfg.Limit)
		}
	}
	return c
}

// queueUp starts a waiter and returns once it has queued or been answered.
func queueUp(ctx context.Context, c *Concurrency) <-chan error {
	result := make(chan error, 1)
	go func() { result <- c.Wait(ctx) }()
	synctest.Wait()
	return result
}

func wantAllSlotsFree(t *testing.T, c *Concurrency, limit int) {
	t.Helper()
	if got := c.Stats(); got != (ConcurrencyStats{Limit: limit}) {
		t.Fatalf("stats = %+v, want %d free slots and no waiter", got, limit)
	}
	for i := range limit + 1 {
		if got := c.Allow(); got != (i < limit) {
			t.Fatalf("call %d of a limit of %d: Allow = %v", i+1, limit, got)
		}
	}
}

func TestConcurrencyNamesTheBadField(t *testing.T) {
	c := mustConcurrency(t, ConcurrencyConfig{Limit: 3}, 0)
	for cfg, field := range map[ConcurrencyConfig]string{
		{}:                      "Limit",
		{Limit: -1}:             "Limit",
		{Limit: 1, Queue: -1}:   "Queue",
		{Limit: 1, MaxWait: -1}: "MaxWait",
	} {
		_, newErr := NewConcurrency(cfg)
		for _, err := range []error{newErr, c.Configure(cfg)} {
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%+v: error %v does not name %s", cfg, err, field)
			}
		}
	}
	for _, priority := range []int{-1, 16, math.MaxInt} {
		if err := c.WaitPriority(t.Context(), priority); err == nil || !strings.Contains(err.Error(), "priority") {
			t.Errorf("priority %d: %v", priority, err)
		}
	}
	wantAllSlotsFree(t, c, 3)
}

func TestConcurrencyHugeLimitDoesNotOverflow(t *testing.T) {
	c := mustConcurrency(t, ConcurrencyConfig{Limit: math.MaxInt, Queue: math.MaxInt, MaxWait: math.MaxInt64}, 0)
	c.state.Add(math.MaxInt32 - 1)
	if !c.Allow() || c.Allow() {
		t.Error("want exactly one more slot")
	}
	if got := c.Stats(); got != (ConcurrencyStats{Limit: math.MaxInt32, InFlight: math.MaxInt32}) {
		t.Errorf("stats = %+v", got)
	}
}

func TestConcurrencySurplusReleaseAddsNothing(t *testing.T) {
	c := mustConcurrency(t, ConcurrencyConfig{Limit: 2}, 1)
	for range 5 {
		c.Release()
	}
	wantAllSlotsFree(t, c, 2)
}

func TestConcurrencyOneOfTwoTakesTheLastSlot(t *testing.T) {
	for range 1000 {
		c := mustConcurrency(t, ConcurrencyConfig{Limit: 2}, 1)
		var first, second bool
		var callers sync.WaitGroup
		callers.Go(func() { first = c.Allow() })
		callers.Go(func() { second = c.Allow() })
		callers.Wait()
		if first == second {
			t.Fatalf("both callers were told %v", first)
		}
	}
}

func TestConcurrencyNeverRefusesWithASlotFree(t *testing.T) {
	const limit = 4
	c := mustConcurrency(t, ConcurrencyConfig{Limit: limit}, 0)
	var callers sync.WaitGroup
	for range limit {
		callers.Go(func() {
			for range 20_000 {
				if !c.Allow() {
					t.Error("refused, with no more callers than slots")
					return
				}
				c.Release()
			}
		})
	}
	callers.Wait()
}

func TestConcurrencyTimedOutWaitersKeepNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mustConcurrency(t, ConcurrencyConfig{Limit: 8, Queue: 8, MaxWait: time.Second}, 8)
		var results []<-chan error
		for range 8 {
			results = append(results, queueUp(t.Context(), c))
		}
		for _, result := range results {
			if err := <-result; !errors.Is(err, ErrQueueTimeout) {
				t.Errorf("waiter got %v", err)
			}
		}
		for range 8 {
			c.Release()
		}
		wantAllSlotsFree(t, c, 8)
	})
}

func TestConcurrencyWaiterLeavesAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mustConcurrency(t, ConcurrencyConfig{Limit: 1, Queue: 1, MaxWait: math.MaxInt64}, 1)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		start := time.Now()
		if err := c.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 100*time.Millisecond {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		c.Release()
		if err := c.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a free slot and a context that is over, got %v", err)
		}
		wantAllSlotsFree(t, c, 1)
	})
}

func TestConcurrencyRefusesAtOnceADeadlineOutOfReach(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mustConcurrency(t, ConcurrencyConfig{Limit: 1, Queue: 100}, 1)
		for range 50 {
			queueUp(t.Context(), c)
		}
		for range 20 { // which leaves 30 waiters, moving at one in 10 ms
			time.Sleep(10 * time.Millisecond)
			c.Release()
		}
		waited := func(priority int, patience time.Duration) time.Duration {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			start := time.Now()
			if err := c.WaitPriority(ctx, priority); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			return time.Since(start)
		}
		wantEqual(t, "wait behind the queue", waited(8, 100*time.Millisecond), 0)
		wantEqual(t, "wait with a chance", waited(8, 300*time.Millisecond), 300*time.Millisecond)
		wantEqual(t, "wait ahead of the queue", waited(9, time.Millisecond), time.Millisecond)
	})
}

func TestConcurrencyPassesOnASlotThatCameTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range 200 {
			c := mustConcurrency(t, ConcurrencyConfig{Limit: 1, Queue: 2}, 1)
			ctx, cancel := context.WithCancel(t.Context())
			leaving, staying := queueUp(ctx, c), queueUp(t.Context(), c)
			cancel()
			c.Release()
			if left, stayed := <-leaving, <-staying; !errors.Is(left, context.Canceled) || stayed != nil {
				t.Fatalf("the cancelled waiter got %v and the next %v", left, stayed)
			}
			c.Release()
			wantAllSlotsFree(t, c, 1)
		}
	})
}

func TestConcurrencyUnderRacingCallers(t *testing.T) {
	const mostSlots = 4
	c := mustConcurrency(t, ConcurrencyConfig{Limit: mostSlots, Queue: 4}, 0)
	var inside, served atomic.Int32
	hold := func(panics bool) {
		defer func() { _ = recover() }()
		defer c.Release()
		defer inside.Add(-1)
		if n := inside.Add(1); n > mostSlots {
			t.Errorf("%d callers are inside", n)
		}
		served.Add(1)
		runtime.Gosched()
		if panics {
			panic("handler failed")
		}
	}
	var callers sync.WaitGroup
	for seed := range uint64(16) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 1500 {
				ctx, cancel := context.WithCancel(t.Context())
				switch random.IntN(10) {
				case 0:
					if err := c.Configure(ConcurrencyConfig{
						Limit:       1 + random.IntN(mostSlots),
						Queue:       random.IntN(12),
						MaxWait:     time.Duration(random.IntN(3)) * 20 * time.Microsecond,
						NewestFirst: random.IntN(2) == 0,
					}); err != nil {
						t.Error(err)
					}
				case 1:
					if s := c.Stats(); s.InFlight > mostSlots || s.Queued > 0 && s.InFlight < s.Limit {
						t.Errorf("impossible stats %+v", s)
					}
				case 2, 3, 4:
					go cancel()
				}
				if c.WaitPriority(ctx, random.IntN(3)) == nil {
					hold(random.IntN(8) == 0)
				}
				cancel()
			}
		})
	}
	callers.Wait()
	if served.Load() == 0 {
		t.Error("nobody was served")
	}
	if err := c.Configure(ConcurrencyConfig{Limit: mostSlots}); err != nil {
		t.Fatal(err)
	}
	wantAllSlotsFree(t, c, mostSlots)
}

func TestConcurrencyDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		free := mustConcurrency(t, ConcurrencyConfig{Limit: 1}, 0)
		full := mustConcurrency(t, ConcurrencyConfig{Limit: 1}, 1)
		queued := mustConcurrency(t, ConcurrencyConfig{Limit: 1, Queue: 1, MaxWait: time.Second}, 1)
		release := time.AfterFunc(time.Hour, queued.Release)
		for _, path := range []struct {
			name string
			run  func() error
			want error
		}{
			{"admitted", func() error { defer free.Release(); return free.Wait(ctx) }, nil},
			{"refused", func() error { return full.Wait(ctx) }, ErrQueueFull},
			{"handed a slot", func() error { release.Reset(time.Millisecond); return queued.Wait(ctx) }, nil},
			{"timed out", func() error { return queued.Wait(ctx) }, ErrQueueTimeout},
		} {
			allocs := testing.AllocsPerRun(1000, func() {
				if err := path.run(); !errors.Is(err, path.want) {
					t.Fatalf("%s: got %v", path.name, err)
				}
			})
			if allocs != 0 {
				t.Errorf("%s: %v allocations", path.name, allocs)
			}
		}
	})
}
