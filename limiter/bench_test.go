package limiter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"
)

// outcomes are the rates at which calls all pass, and all fail once one is spent.
var outcomes = []struct {
	name  string
	rate  Rate
	admit bool
}{
	// Even a leaky bucket has drained by the next nanosecond, and the short period
	// keeps a sliding log at a steady size.
	{"admitted", Rate{1e9, 10 * time.Millisecond}, true},
	{"refused", Rate{1, 24 * time.Hour}, false},
}

func benchAlgorithms(b *testing.B, run func(*testing.B, Algorithm)) {
	for a := AlgTokenBucket; a <= AlgSlidingLog; a++ {
		b.Run(a.String(), func(b *testing.B) { run(b, a) })
	}
}

// benchCalls times call, which is given each number below n in turn, and fails
// unless it returns admit. A paced limiter rightly refuses the second call within
// one tick of the clock, so it may refuse a few.
func benchCalls(b *testing.B, admit, paced bool, n int, call func(i int) bool) {
	loop := func(b *testing.B, next func() bool) {
		wrong := 0
		for i := rand.IntN(n); next(); i++ {
			if i == n {
				i = 0
			}
			if call(i) != admit {
				wrong++
			}
		}
		if few := 100 + b.N/4; wrong > few || wrong > 0 && !paced {
			b.Errorf("%d of %d calls did not return %v", wrong, b.N, admit)
		}
	}
	b.Run("serial", func(b *testing.B) {
		b.ReportAllocs()
		left := b.N
		loop(b, func() bool { left--; return left >= 0 })
	})
	b.Run("parallel", func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) { loop(b, pb.Next) })
	})
}

// benchKeys returns a table in which each of n keys has made one call.
func benchKeys(a Algorithm, r Rate, n int) (*Keyed, []string) {
	k, keys := built(NewKeyed(KeyedConfig{Rate: r, Algorithm: a})), make([]string, n)
	for i := range keys {
		keys[i] = "user-" + strconv.Itoa(i)
		k.Allow(keys[i])
	}
	return k, keys
}

func benchSizes(b *testing.B, what string, run func(*testing.B, int)) {
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprint(what, "=", n), func(b *testing.B) { run(b, n) })
	}
}

func benchKeyedVerb(b *testing.B, verb func(k *Keyed, key string) bool) {
	benchAlgorithms(b, func(b *testing.B, a Algorithm) {
		benchSizes(b, "keys", func(b *testing.B, n int) {
			for _, o := range outcomes {
				b.Run(o.name, func(b *testing.B) {
					k, keys := benchKeys(a, o.rate, n)
					benchCalls(b, o.admit, o.admit && a == AlgLeakyBucket, n, func(i int) bool { return verb(k, keys[i]) })
				})
			}
		})
	})
}

func BenchmarkKeyedAllow(b *testing.B) { benchKeyedVerb(b, (*Keyed).Allow) }

func BenchmarkKeyedTake(b *testing.B) {
	benchKeyedVerb(b, func(k *Keyed, key string) bool { return k.Take(key, 1).Allowed })
}

// BenchmarkKeyedWait's refusals are for a deadline that cannot be met.
func BenchmarkKeyedWait(b *testing.B) {
	ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
	defer cancel()
	benchKeyedVerb(b, func(k *Keyed, key string) bool { return k.Wait(ctx, key) == nil })
}

// BenchmarkWaitBehindQueue is refused for a deadline that the waiters ahead put
// out of reach.
func BenchmarkWaitBehindQueue(b *testing.B) {
	benchAlgorithms(b, func(b *testing.B, a Algorithm) {
		benchSizes(b, "waiters", func(b *testing.B, waiters int) {
			l := built(form{Algorithm: a}.try(Rate{1, time.Hour}, 2*waiters))
			admitted(l, 2*waiters)
			var callers sync.WaitGroup
			b.Cleanup(callers.Wait)
			for range waiters {
				ctx := b.Context()
				callers.Go(func() { _ = l.Wait(ctx) })
			}
			for l.Take(1).RetryAfter < time.Duration(waiters)*time.Hour {
				runtime.Gosched()
			}
			ctx, cancel := context.WithTimeout(b.Context(), time.Hour)
			defer cancel()
			benchCalls(b, false, false, 1, func(int) bool { return !errors.Is(l.Wait(ctx), errWaitDeadline) })
		})
	})
}

// benchSetRate changes a limiter that has spent one event back and forth.
func benchSetRate(b *testing.B, setRate func(Rate) error, take func(int) Decision) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if err := setRate(Rate{101 + i%2, aYear}); err != nil {
			b.Fatal(err)
		}
	}
	if take(0).Reset == 0 {
		b.Error("what was spent is forgotten")
	}
}

// BenchmarkSetRate has no peers; the other verbs of single limiters are timed
// beside theirs in bench/limiters.
func BenchmarkSetRate(b *testing.B) {
	benchAlgorithms(b, func(b *testing.B, a Algorithm) {
		l := form{Algorithm: a}.new(Rate{100, aYear})
		l.Allow()
		benchSetRate(b, l.SetRate, l.Take)
	})
}

func BenchmarkKeyedSetRate(b *testing.B) {
	benchAlgorithms(b, func(b *testing.B, a Algorithm) {
		benchSizes(b, "keys", func(b *testing.B, n int) {
			k, keys := benchKeys(a, Rate{100, aYear}, n)
			benchSetRate(b, k.SetRate, func(n int) Decision { return k.Take(keys[0], n) })
		})
	})
}
