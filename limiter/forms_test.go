package limiter

import (
	"context"
	"testing"
	"testing/synctest"
)

// A form is an algorithm, alone or as one key of a table.
type form struct {
	Algorithm
	keyed bool
}

func (f form) String() string {
	if f.keyed {
		return "keyed-" + f.Algorithm.String()
	}
	return f.Algorithm.String()
}

// try builds the limiter. Only the buckets use burst.
func (f form) try(r Rate, burst int) (Limiter, error) {
	if f.keyed {
		cfg := KeyedConfig{Rate: r, Algorithm: f.Algorithm}
		if f.Algorithm <= AlgLeakyBucket {
			cfg.Burst = burst
		}
		k, err := NewKeyed(cfg)
		return oneKey{k}, err
	}
	switch f.Algorithm {
	case AlgTokenBucket:
		return NewTokenBucket(r, burst)
	case AlgLeakyBucket:
		return NewLeakyBucket(r, burst)
	case AlgFixedWindow:
		return NewFixedWindow(r)
	case AlgSlidingWindow:
		return NewSlidingWindow(r)
	}
	return NewSlidingLog(r)
}

func (f form) new(r Rate) Limiter { return built(f.try(r, r.Count)) }

// atOnce is how many events a new limiter admits in one instant.
func (f form) atOnce(count int) int {
	if f.Algorithm == AlgLeakyBucket {
		return 1
	}
	return count
}

type oneKey struct{ *Keyed }

func (k oneKey) Allow() bool                            { return k.Keyed.Allow("k") }
func (k oneKey) Take(n int) Decision                    { return k.Keyed.Take("k", n) }
func (k oneKey) Wait(ctx context.Context) error         { return k.Keyed.Wait(ctx, "k") }
func (k oneKey) WaitN(ctx context.Context, n int) error { return k.Keyed.WaitN(ctx, "k", n) }
func (k oneKey) Refund(d Decision)                      { k.Keyed.Refund("k", d) }

func built[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eachForm runs test in a bubble for both forms of the algorithms given, or of all.
func eachForm(t *testing.T, test func(*testing.T, form), only ...Algorithm) {
	if only == nil {
		only = []Algorithm{AlgTokenBucket, AlgLeakyBucket, AlgFixedWindow, AlgSlidingWindow, AlgSlidingLog}
	}
	for _, a := range only {
		for _, f := range []form{{a, false}, {a, true}} {
			t.Run(f.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { test(t, f) })
			})
		}
	}
}

// admitted returns how many of n calls pass.
func admitted(l Limiter, n int) (passed int) {
	for range n {
		if l.Allow() {
			passed++
		}
	}
	return passed
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}
