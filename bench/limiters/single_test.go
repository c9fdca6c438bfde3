package limiters

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"golang.org/x/time/rate"

	"github.com/spillway-go/spillway/limiter"
)

// An outcome is a rate at which a benchmark's calls all pass, or all fail.
type outcome struct {
	name  string
	rate  limiter.Rate
	admit bool
}

var (
	// A short period keeps the sliding log at a steady size.
	admitted = outcome{"admitted", limiter.Rate{Count: 10_000_000, Per: 10 * time.Millisecond}, true}
	refused  = outcome{"refused", limiter.Rate{Count: 1, Per: time.Hour}, false}
)

// verbs are one limiter's calls, each reporting whether it was admitted. Those
// that the limiter lacks are nil.
type verbs struct {
	allow  func() bool
	take   func() bool // also learns when to retry
	wait   func(context.Context) bool
	refund func() bool // takes and gives back
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ours(l limiter.Limiter) verbs {
	return verbs{
		allow: l.Allow,
		take:  func() bool { return l.Take(1).Allowed },
		wait:  func(ctx context.Context) bool { return l.Wait(ctx) == nil },
		refund: func() bool {
			d := l.Take(1)
			l.Refund(d)
			return d.Allowed
		},
	}
}

func xTime(r limiter.Rate) verbs {
	l := rate.NewLimiter(rate.Limit(r.PerSecond()), r.Count)
	reserve := func(keep bool) bool {
		now := time.Now()
		res := l.ReserveN(now, 1)
		ok := res.DelayFrom(now) == 0
		if !ok || !keep {
			res.CancelAt(now)
		}
		return ok
	}
	return verbs{
		allow:  l.Allow,
		take:   func() bool { return reserve(true) },
		wait:   func(ctx context.Context) bool { return l.Wait(ctx) == nil },
		refund: func() bool { return reserve(false) },
	}
}

func failsafe(l ratelimiter.RateLimiter[struct{}]) verbs {
	return verbs{
		allow: l.TryAcquirePermit,
		wait:  func(ctx context.Context) bool { return l.AcquirePermitWithMaxWait(ctx, time.Minute) == nil },
	}
}

var singles = []struct {
	name string
	// A paced limiter refuses two calls that read the same nanosecond, so not
	// every call passes even at a billion a second.
	paced bool
	build func(limiter.Rate) verbs
}{
	{"token-bucket", false, func(r limiter.Rate) verbs { return ours(must(limiter.NewTokenBucket(r, 0))) }},
	{"leaky-bucket", true, func(r limiter.Rate) verbs { return ours(must(limiter.NewLeakyBucket(r, 1000))) }},
	{"fixed-window", false, func(r limiter.Rate) verbs { return ours(must(limiter.NewFixedWindow(r))) }},
	{"sliding-window", false, func(r limiter.Rate) verbs { return ours(must(limiter.NewSlidingWindow(r))) }},
	{"sliding-log", false, func(r limiter.Rate) verbs { return ours(must(limiter.NewSlidingLog(r))) }},
	{"x-time-rate", false, xTime},
	{"failsafe-bursty", false, func(r limiter.Rate) verbs {
		return failsafe(ratelimiter.NewBursty[struct{}](uint(r.Count), r.Per))
	}},
	{"failsafe-smooth", true, func(r limiter.Rate) verbs {
		return failsafe(ratelimiter.NewSmooth[struct{}](uint(r.Count), r.Per))
	}},
}

// benchVerb times one verb of every limiter that has it, serially and in parallel.
func benchVerb(b *testing.B, pick func(verbs) func() bool, outcomes ...outcome) {
	for _, o := range outcomes {
		for _, s := range singles {
			v := s.build(o.rate)
			call := pick(v)
			if call == nil {
				continue
			}
			v.allow() // spends the refusing rate's only event
			check := func(b *testing.B, wrong int) {
				if few := 100 + b.N/4; wrong > few || wrong > 0 && (!s.paced || !o.admit) {
					b.Errorf("%d calls were not %s", wrong, o.name)
				}
			}
			b.Run(o.name+"/serial/"+s.name, func(b *testing.B) {
				wrong := 0
				for b.Loop() {
					if call() != o.admit {
						wrong++
					}
				}
				check(b, wrong)
			})
			b.Run(o.name+"/parallel/"+s.name, func(b *testing.B) {
				b.RunParallel(func(pb *testing.PB) {
					wrong := 0
					for pb.Next() {
						if call() != o.admit {
							wrong++
						}
					}
					check(b, wrong)
				})
			})
		}
	}
}

// BenchmarkFloor times what no exact limiter can do without: a clock reading to
// refuse, and a compare-and-swap as well to admit.
func BenchmarkFloor(b *testing.B) {
	origin := time.Now()
	b.Run("clock", func(b *testing.B) {
		for b.Loop() {
			time.Since(origin)
		}
	})
	b.Run("clock-and-swap", func(b *testing.B) {
		var word atomic.Int64
		for b.Loop() {
			word.CompareAndSwap(word.Load(), int64(time.Since(origin)))
		}
	})
}

func BenchmarkAllow(b *testing.B) {
	benchVerb(b, func(v verbs) func() bool { return v.allow }, admitted, refused)
}

func BenchmarkTake(b *testing.B) {
	benchVerb(b, func(v verbs) func() bool { return v.take }, admitted, refused)
}

func BenchmarkTakeAndRefund(b *testing.B) {
	benchVerb(b, func(v verbs) func() bool { return v.refund }, admitted)
}

// BenchmarkWait's refusals are for a deadline that cannot be met.
func BenchmarkWait(b *testing.B) {
	ctx, cancel := context.WithTimeout(b.Context(), 30*time.Minute)
	defer cancel()
	benchVerb(b, func(v verbs) func() bool { return func() bool { return v.wait(ctx) } }, admitted, refused)
}
