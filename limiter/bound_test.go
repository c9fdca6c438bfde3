package limiter

import (
	"math/bits"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// checkBound takes and refunds in any order, and holds the calls that were not
// refunded to most, for every span.
func checkBound(t *rapid.T, l Limiter, size int, step time.Duration, most func(span time.Duration) int) {
	type call struct {
		at time.Duration
		Decision
	}
	var standing []call
	var now time.Duration
	take := func(n int) {
		if d := l.Take(n); d.Allowed {
			standing = append(standing, call{now, d})
		}
	}
	t.Repeat(map[string]func(*rapid.T){
		"pass": func(t *rapid.T) {
			d := step*time.Duration(rapid.IntRange(1, 10).Draw(t, "steps")) - time.Duration(rapid.IntRange(0, 1).Draw(t, "early"))
			time.Sleep(d)
			now += d
		},
		"take":  func(t *rapid.T) { take(rapid.IntRange(1, size).Draw(t, "n")) },
		"drain": func(*rapid.T) { take(l.Take(0).Remaining) },
		"refund": func(t *rapid.T) {
			if len(standing) > 0 {
				i := len(standing) - 1 - rapid.IntRange(0, len(standing)-1).Draw(t, "which")
				l.Refund(standing[i].Decision)
				standing = slices.Delete(standing, i, i+1)
			}
		},
		"": func(t *rapid.T) {
			sum := 0
			for _, c := range slices.Backward(standing) {
				if sum += c.cost; sum > most(now-c.at) {
					t.Fatalf("%d admitted in %v", sum, now-c.at)
				}
			}
		},
	})
}

func TestRefundsNeverBreakTheTokenBucketsBound(t *testing.T) {
	bothForms(t, AlgTokenBucket, func(t *rapid.T, f form) {
		r := Rate{rapid.IntRange(1, 7).Draw(t, "count"), 7 * time.Second}
		checkBound(t, built(f.try(r, 10)), 10, time.Second, func(span time.Duration) int {
			return 10 + int(span*time.Duration(r.Count)/r.Per)
		})
	})
}

func TestSlidingWindowKeepsItsStatedBound(t *testing.T) {
	bothForms(t, AlgSlidingWindow, func(t *rapid.T, f form) {
		r := Rate{rapid.IntRange(1, 1_000_000).Draw(t, "count"), time.Duration(rapid.Int64Range(1000, 1e12).Draw(t, "per"))}
		buckets := int64(64)
		if f.keyed {
			buckets = int64(min(32, 128/bits.Len(uint(r.Count))))
		}
		safe := time.Duration(int64(r.Per) * (buckets - 1) / buckets)
		checkBound(t, f.new(r), r.Count, safe/10, func(span time.Duration) int { return r.Count * int(1+span/safe) })
	})
}

func TestLateRefundAfterAnEarlierOneGivesNothing(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := built(f.try(Rate{1, time.Second}, 10))
		first, second := l.Take(5), l.Take(5)
		l.Refund(first)
		time.Sleep(5 * time.Second)
		wantEqual(t, "admitted", admitted(l, 20), 10)
		l.Refund(second)
		wantEqual(t, "admitted after the late refund", admitted(l, 20), 0)
	}, AlgTokenBucket)
}

func TestLateRefundGivesNothingToAKeyThatWasDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := built(NewKeyed(KeyedConfig{Rate: Rate{1, time.Second}, Burst: 10}))
		first, second := k.Take("k", 5), k.Take("k", 5)
		k.Refund("k", first)
		time.Sleep(7 * time.Second)
		k.Allow("other")
		wantEqual(t, "Keys", k.Stats().Keys, 1)
		k.Take("k", 10)
		k.Refund("k", second)
		wantEqual(t, "Remaining", k.Take("k", 0).Remaining, 0)
	})
}

// For a minute a user sends 200 calls a second, and each is shed 50 ms later.
func TestSteadySheddingSpendsNoQuota(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{100, time.Minute})
		var waiting []Decision
		for range 12_000 {
			if waiting = append(waiting, l.Take(1)); len(waiting) > 10 {
				l.Refund(waiting[0])
				waiting = waiting[1:]
			}
			time.Sleep(5 * time.Millisecond)
		}
		for _, d := range waiting {
			l.Refund(d)
		}
		if left := l.Take(0).Remaining; left < 99 {
			t.Errorf("%d of 100 remain", left)
		}
	}, AlgTokenBucket)
}

func TestPromptRefundsAreWholeInAnyOrder(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := f.new(Rate{100, time.Minute})
		var taken []Decision
		for range 100 {
			taken = append(taken, l.Take(1))
		}
		for _, d := range slices.Backward(taken[10:]) {
			l.Refund(d)
		}
		wantEqual(t, "admitted", admitted(l, 200), 90)
	}, AlgTokenBucket)
}
