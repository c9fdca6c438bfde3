package breaker

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"pgregory.net/rapid"
)

// Holding the mutex shows that these paths do not take it: they would deadlock.
func TestHotPathsTakeNoLockAndAllocateNothing(t *testing.T) {
	for name, tc := range map[string]struct {
		prepare func(*Breaker)
		want    error
	}{
		"closed":      {func(*Breaker) {}, nil},
		"open":        {(*Breaker).Trip, ErrOpen},
		"forced open": {(*Breaker).ForceOpen, ErrOpen},
		"probing": {func(b *Breaker) {
			b.Trip()
			time.Sleep(time.Second)
			_, _ = b.Allow()
		}, ErrOpen},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, _ := New(Config{Probes: 1})
			tc.prepare(b)
			b.mu.Lock()
			defer b.mu.Unlock()
			allocs := testing.AllocsPerRun(100, func() {
				err := b.DoContext(t.Context(), func(context.Context) error { return nil })
				if !errors.Is(err, tc.want) || (b.State() == Closed) != (b.RetryAfter() == 0) {
					t.Errorf("%s: Do returned %v, RetryAfter %v", name, err, b.RetryAfter())
				}
			})
			if allocs != 0 {
				t.Errorf("%s: %v allocations a call", name, allocs)
			}
		})
	}
}

func TestCallsAreTimedOnlyFromACancellationToASuccess(t *testing.T) {
	b, _ := New(Config{})
	for i, step := range []struct {
		result error
		timed  bool
	}{{nil, false}, {errFailure, false}, {context.Canceled, true}, {errFailure, true}, {nil, false}} {
		_ = b.Do(func() error { return step.result })
		if ticket, _ := b.Allow(); ticket.timed() != step.timed {
			t.Errorf("after step %d, timed is %v", i, ticket.timed())
		}
	}
}

func TestCounterLosesNothing(t *testing.T) {
	var c counter
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			for range 1000 {
				c.inc()
			}
		})
	}
	wg.Wait()
	if got := c.load(); got != 32_000 {
		t.Errorf("total is %d", got)
	}
}

// When every outcome is seen as it happens, the window equals a log of them.
func TestWindowAgainstALog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := Config{Window: time.Duration(rapid.IntRange(1, 10_000).Draw(t, "ms")) * time.Millisecond}.withDefaults()
		width := c.Window / buckets
		var (
			w         window
			now       time.Duration
			successes uint64
			log       = map[time.Duration]tally{}
		)
		for range rapid.IntRange(1, 100).Draw(t, "steps") {
			now += time.Duration(rapid.Int64Range(0, int64(2*c.Window)).Draw(t, "gap"))
			w.look(c, now, successes)
			entry, fresh := log[now], rapid.Uint64Range(0, 1e9).Draw(t, "successes")
			entry.successes += fresh
			entry.failures++
			log[now] = entry
			successes += fresh
			w.fail(c, now, successes)

			var want tally
			for at, e := range log {
				if now/width-at/width < buckets {
					want.successes += e.successes
					want.failures += e.failures
				}
			}
			if got := w.total(); got != want {
				t.Fatalf("window holds %+v, log %+v", got, want)
			}
		}
	})
}

// This pins what the breaker relies on in gobreaker.
func TestMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(2)
		step := func(result error, want gobreaker.State) {
			t.Helper()
			report, err := m.Allow()
			if err != nil {
				t.Fatal(err)
			}
			if report(result); m.State() != want {
				t.Fatalf("after %v the machine is %v, want %v", result, m.State(), want)
			}
		}
		step(errFailure, gobreaker.StateOpen)
		time.Sleep(2 * time.Nanosecond)
		step(nil, gobreaker.StateHalfOpen)
		step(errFailure, gobreaker.StateOpen)
		time.Sleep(2 * time.Nanosecond)
		step(nil, gobreaker.StateHalfOpen)
		step(errNoVerdict, gobreaker.StateHalfOpen)
		last, _ := m.Allow()
		if _, err := m.Allow(); !errors.Is(err, gobreaker.ErrTooManyRequests) {
			t.Fatalf("a finished probe's slot was given out again: %v", err)
		}
		if last(nil); m.State() != gobreaker.StateClosed {
			t.Fatalf("after two successes the machine is %v", m.State())
		}
	})
}
