package limiter

import (
	"context"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const aYear = 365 * 24 * time.Hour

func TestRacingGoroutinesGetExactlyTheLimit(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{1000, time.Second})
		for range 3 {
			var passed atomic.Int64
			var wg sync.WaitGroup
			for g := range 300 {
				wg.Go(func() {
					for range 5 {
						if (g%2 == 0 && l.Allow()) || (g%2 == 1 && l.Take(1).Allowed) {
							passed.Add(1)
						}
					}
					if g%50 == 0 { // a change must neither lose nor invent anything
						_ = l.SetRate(Rate{1000, time.Second + time.Duration(g)})
					}
				})
			}
			wg.Wait()
			wantEqual(t, "admitted", int(passed.Load()), f.atOnce(1000))
			time.Sleep(2 * time.Second)
		}
	})
}

// On the real clock, racing goroutines use their readings out of order.
func TestTokenBucketKeepsItsBoundOnTheRealClock(t *testing.T) {
	start := time.Now()
	l := built(NewTokenBucket(Rate{100_003, time.Second}, 10))
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { passed.Add(int64(admitted(l, 5000))) })
	}
	wg.Wait()
	if bound := 10 + 100_003*time.Since(start).Seconds(); passed.Load() < 10 || float64(passed.Load()) > bound {
		t.Errorf("admitted %d, want from 10 to %.0f", passed.Load(), bound)
	}
}

// Windows open while others are spending from the last one.
func TestFixedWindowKeepsItsBoundOnTheRealClock(t *testing.T) {
	const count, per = 3, 50 * time.Microsecond
	start := time.Now()
	l := built(NewFixedWindow(Rate{count, per}))
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { passed.Add(int64(admitted(l, 5000))) })
	}
	wg.Wait()
	if bound := count * int64(1+time.Since(start)/per); passed.Load() < count || passed.Load() > bound {
		t.Errorf("admitted %d, want from %d to %d", passed.Load(), count, bound)
	}
}

// The burst covers every call, yet it refills in under a nanosecond, so to a stale
// reading the bucket looks empty.
func TestTokenBucketNeverRefusesOnAStaleReading(t *testing.T) {
	const goroutines, calls = 8, 20_000
	l := built(NewTokenBucket(Rate{1e6, 1}, goroutines*calls))
	var wg sync.WaitGroup
	for range goroutines {
		wg.Go(func() { wantEqual(t, "admitted", admitted(l, calls), calls) })
	}
	wg.Wait()
}

func TestBucketGainsNothingFromReadingsOutOfOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	b := newBucket(Rate{10, time.Second}, 10, 10)
	var state bucketState
	var times []int64
	for i := range int64(3000) {
		now, before := (i*5+rng.Int64N(700))*1e6, state
		if b.take(&state, now, 1, 0) {
			times = append(times, now)
		}
		if !before.fresh.over(state.fresh).isZero() {
			t.Fatal("stored time went back")
		}
	}
	for _, from := range times {
		for _, span := range []int64{0, 1e8, 1e9, 5e9} {
			n := int64(0)
			for _, at := range times {
				if from <= at && at <= from+span {
					n++
				}
			}
			if n > 10+span/1e8 {
				t.Fatalf("%d admitted in %v", n, time.Duration(span))
			}
		}
	}
}

func TestEachRateHoldsExactly(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		for _, r := range []Rate{{160, time.Second}, {170, time.Second}, {1001, time.Second}, {5000, time.Second}, {1, 5 * time.Second}} {
			l, start := f.new(r), time.Now()
			periods := max(2, 2000/r.Count)
			for range f.atOnce(r.Count) + periods*r.Count {
				if err := l.Wait(t.Context()); err != nil {
					t.Fatal(err)
				}
			}
			// A paced waiter who returns and asks again starts on a whole nanosecond.
			slack := time.Duration(0)
			if f.Algorithm == AlgLeakyBucket {
				slack = time.Duration(periods * r.Count)
			}
			if late := time.Since(start) - time.Duration(periods)*r.Per; late < 0 || late > slack {
				t.Errorf("%v: off by %v after %d periods", r, late, periods)
			}
		}
	})
}

func TestExtremeRatesAndLongRests(t *testing.T) {
	rates := []Rate{
		{1, aYear}, {1000, aYear}, {1e9, time.Second}, {999_999_937, time.Second},
		{1_000_000_007, 24 * time.Hour}, {math.MaxInt, time.Second}, {math.MaxInt - 1, aYear},
	}
	eachForm(t, func(t *testing.T, f form) {
		for _, r := range rates {
			l := f.new(r)
			for _, rest := range []time.Duration{r.Per, r.Per, 20 * aYear, r.Per} {
				if !l.Take(r.Count).Allowed {
					t.Fatalf("%v: a rested limiter refused its Count", r)
				}
				if d := l.Take(r.Count); d.Allowed || d.Never || d.RetryAfter != r.Per {
					t.Fatalf("%v: a spent limiter gave %+v", r, d)
				}
				time.Sleep(rest)
			}
		}
	})
}

func TestBadSettingsNameTheField(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{1, time.Second})
		for r, want := range map[Rate]string{{}: "not set", {-1, time.Second}: "Count", {1, 0}: "Per", {1, -1}: "Per"} {
			_, err := f.try(r, 1)
			for _, err := range []error{err, l.SetRate(r)} {
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%#v: error %v, want one with %q", r, err, want)
				}
			}
		}
		wantEqual(t, "admitted after failed changes", admitted(l, 5), 1)
		if _, err := f.try(Rate{1, time.Second}, -1); (err != nil) != (f.Algorithm <= AlgLeakyBucket) {
			t.Errorf("negative burst: error %v", err)
		}
	})
}

func TestZeroRateRefusesAndUnlimitedAdmits(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := built(f.try(Rate{0, time.Second}, 5))
		if d := l.Take(1); l.Allow() || d.Allowed || !d.Never || d.Remaining != 0 || l.Wait(t.Context()) == nil {
			t.Errorf("a zero rate gave %+v", d)
		}
		_ = l.SetRate(Unlimited())
		wantEqual(t, "admitted when unlimited", admitted(l, 100), 100)
		if !l.Take(math.MaxInt).Allowed || !l.Take(math.MaxInt-1).Allowed || l.Take(-1).Allowed || l.Wait(t.Context()) != nil {
			t.Error("unlimited must admit any cost that is not negative")
		}
		_ = l.SetRate(Rate{5, time.Second})
		wantEqual(t, "admitted when limited again", admitted(l, 100), f.atOnce(5))
	})
}

func TestOddCostsTakeNothing(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{10, time.Second})
		for _, n := range []int{-1, math.MinInt, 12, math.MaxInt} {
			if d := l.Take(n); d.Allowed || !d.Never || l.WaitN(t.Context(), n) == nil {
				t.Errorf("cost %d gave %+v", n, d)
			}
		}
		if d := l.Take(0); !d.Allowed || d.Remaining != f.atOnce(10) || d.Reset != 0 {
			t.Errorf("cost 0 gave %+v", d)
		}
		wantEqual(t, "admitted", admitted(l, 20), f.atOnce(10))
	})
}

func TestBurstAtAWindowsEdge(t *testing.T) {
	want := map[Algorithm]int{AlgTokenBucket: 100, AlgLeakyBucket: 1, AlgFixedWindow: 200, AlgSlidingWindow: 100, AlgSlidingLog: 100}
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{100, time.Second})
		time.Sleep(999 * time.Millisecond)
		n := admitted(l, 100)
		time.Sleep(2 * time.Millisecond)
		wantEqual(t, "admitted", n+admitted(l, 100), want[f.Algorithm])
	})
}

func TestIdleRingForgetsOldCounts(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{100, time.Second})
		for _, idle := range []int{1000, 1001, 1500, 2000, 64_000, 128_007} {
			for range 100 {
				wantEqual(t, "Allow", l.Allow(), true)
				time.Sleep(7 * time.Millisecond)
			}
			time.Sleep(time.Duration(idle) * time.Millisecond)
			wantEqual(t, "Remaining", l.Take(0).Remaining, 100)
		}
	}, AlgSlidingWindow, AlgSlidingLog)
}

func TestLogCountsCallsInOneTickAndNoRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := built(NewSlidingLog(Rate{10_000, time.Second}))
		wantEqual(t, "admitted", admitted(l, 12_000), 10_000)
		time.Sleep(time.Second - 1)
		wantEqual(t, "admitted just before they expire", admitted(l, 500), 0)
		time.Sleep(time.Nanosecond)
		for range 1000 {
			l.Refund(l.Take(1))
			time.Sleep(time.Nanosecond)
		}
		wantEqual(t, "entries", len(l.state.ring), 1)
		wantEqual(t, "admitted after", admitted(l, 12_000), 10_000)
	})
}

func TestRefundGivesBackWhatWasNotUsed(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{100, time.Minute})
		var taken []Decision
		for range 101 {
			taken = append(taken, l.Take(1))
		}
		time.Sleep(50 * time.Millisecond)
		for _, d := range taken[10:] {
			l.Refund(d)
		}
		wantEqual(t, "admitted after 10 of 100 were served", admitted(l, 200), 90)
	}, AlgTokenBucket, AlgFixedWindow, AlgSlidingWindow, AlgSlidingLog)
}

func TestRefundNeverReachesALaterWindow(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{10, time.Second})
		l.Refund(l.Take(5))
		old := l.Take(5)
		wantEqual(t, "Allowed after a refund", old.Allowed, true)
		time.Sleep(time.Second)
		wantEqual(t, "admitted", admitted(l, 20), f.atOnce(10))
		l.Refund(old)
		wantEqual(t, "admitted after a late refund", admitted(l, 20), 0)
	})
}

func TestSetRateKeepsWhatWasSpent(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := built(f.try(Rate{10, time.Minute}, 0))
		time.Sleep(90 * time.Second)
		l.Take(6)
		for _, r := range []Rate{{10, time.Minute}, {0, time.Minute}, {300, time.Minute}, {8, time.Second}, {7, time.Hour}} {
			_ = l.SetRate(r)
			wantEqual(t, "Remaining at "+r.String(), l.Take(0).Remaining, max(0, r.Count-6))
		}
	}, AlgTokenBucket, AlgFixedWindow, AlgSlidingWindow, AlgSlidingLog)
}

func TestSetBurstKeepsWhatWasSpent(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{10, time.Second})
		setBurst := l.(interface{ SetBurst(int) error }).SetBurst
		l.Take(8)
		_ = setBurst(50)
		wantEqual(t, "Remaining", l.Take(0).Remaining, 42)
		_ = setBurst(2)
		wantEqual(t, "RetryAfter", l.Take(1).RetryAfter, 100*time.Millisecond)
		wantEqual(t, "a negative burst fails", setBurst(-1) != nil, true)
	}, AlgTokenBucket)
}

func TestDecidingDoesNotAllocate(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{1, time.Hour})
		allocs := testing.AllocsPerRun(100, func() {
			l.Refund(l.Take(1))
			if l.Wait(t.Context()) != nil || l.Allow() || l.Take(1).Allowed {
				t.Fatal("want one event an hour")
			}
			time.Sleep(time.Hour)
		})
		wantEqual(t, "allocations", allocs, 0)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		l.Allow()
		allocs = testing.AllocsPerRun(100, func() { wantEqual(t, "Wait", l.Wait(ctx), errWaitDeadline) })
		wantEqual(t, "allocations to refuse a wait", allocs, 0)
	})
}
