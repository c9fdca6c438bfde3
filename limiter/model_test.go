package limiter

import (
	"math"
	"math/big"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// exactBucket is the textbook token bucket, in rational numbers.
type exactBucket struct {
	rate  Rate
	burst int
	spent *big.Rat
}

func whole(n int) *big.Rat { return big.NewRat(int64(n), 1) }

func (m *exactBucket) earn(tokens *big.Rat) {
	if m.spent.Sub(m.spent, tokens).Sign() < 0 {
		m.spent.SetInt64(0)
	}
}

func (m *exactBucket) earnedIn(d time.Duration) *big.Rat {
	r := big.NewRat(int64(d), int64(m.rate.Per))
	return r.Mul(r, whole(m.rate.Count))
}

func roundUp(r *big.Rat) *big.Int {
	n := new(big.Int).Neg(r.Num())
	return n.Neg(n.Div(n, r.Denom()))
}

func (m *exactBucket) timeToEarn(tokens *big.Rat) time.Duration {
	return time.Duration(roundUp(new(big.Rat).Quo(tokens, m.earnedIn(1))).Int64())
}

func (m *exactBucket) take(n int) (d Decision) {
	after := new(big.Rat).Add(m.spent, whole(n))
	if d.Allowed = after.Cmp(whole(m.burst)) <= 0; d.Allowed {
		m.spent = after
	} else {
		d.RetryAfter = m.timeToEarn(after.Sub(after, whole(m.burst)))
	}
	d.Remaining, d.Reset = m.burst-int(roundUp(m.spent).Int64()), m.timeToEarn(m.spent)
	return d
}

func bothForms(t *testing.T, a Algorithm, check func(*rapid.T, form)) {
	for _, f := range []form{{a, false}, {a, true}} {
		t.Run(f.String(), rapid.MakeCheck(func(t *rapid.T) {
			rapid.SyncTest(t, func(t *rapid.T) { check(t, f) })
		}))
	}
}

func wantDecision(t *rapid.T, got, want Decision) {
	if got.cost, got.at, got.refunded = 0, 0, 0; got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestTokenBucketMatchesModel(t *testing.T) {
	counts := rapid.OneOf(rapid.IntRange(1, 200), rapid.IntRange(1, math.MaxInt32), rapid.IntRange(1, math.MaxInt))
	periods := rapid.SampledFrom([]time.Duration{7, time.Millisecond, time.Second, time.Minute + 1, 24 * time.Hour})
	bothForms(t, AlgTokenBucket, func(t *rapid.T, f form) {
		m := &exactBucket{rate: Rate{counts.Draw(t, "count"), periods.Draw(t, "per")}, spent: new(big.Rat)}
		m.burst = rapid.IntRange(1, min(m.rate.Count, math.MaxInt/3)*3).Draw(t, "burst")
		l := built(f.try(m.rate, m.burst))
		t.Repeat(map[string]func(*rapid.T){
			"pass": func(t *rapid.T) {
				d := time.Duration(rapid.Int64Range(0, 3*int64(m.rate.Per)).Draw(t, "time"))
				time.Sleep(d)
				m.earn(m.earnedIn(d))
			},
			"allow": func(t *rapid.T) {
				if got, want := l.Allow(), m.take(1).Allowed; got != want {
					t.Fatalf("Allow = %v, want %v", got, want)
				}
			},
			"take": func(t *rapid.T) {
				n := rapid.IntRange(0, m.burst).Draw(t, "n")
				wantDecision(t, l.Take(n), m.take(n))
			},
			"take and refund": func(t *rapid.T) {
				l.Refund(l.Take(rapid.IntRange(0, m.burst).Draw(t, "n")))
			},
		})
	})
}

// A single leaky bucket decides in its lane, and a keyed one by the meter.
func TestLeakyBucketDecidesAlikeInBothForms(t *testing.T) {
	rates := rapid.Custom(func(t *rapid.T) Rate {
		return Rate{rapid.IntRange(0, 2000).Draw(t, "count"), time.Duration(rapid.Int64Range(1, 1e18).Draw(t, "per"))}
	})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r, queue := rates.Draw(t, "rate"), rapid.IntRange(1, 20).Draw(t, "queue")
			alone, keyed := built(form{AlgLeakyBucket, false}.try(r, queue)), built(form{AlgLeakyBucket, true}.try(r, queue))
			t.Repeat(map[string]func(*rapid.T){
				"pass": func(t *rapid.T) { time.Sleep(time.Duration(rapid.Int64Range(0, 1e12).Draw(t, "time"))) },
				"take": func(t *rapid.T) {
					n := rapid.IntRange(-1, queue+2).Draw(t, "n")
					got, want := alone.Take(n), keyed.Take(n)
					if rapid.Bool().Draw(t, "refund") {
						alone.Refund(got)
						keyed.Refund(want)
					}
					want.cost, want.at, want.refunded = 0, 0, 0
					wantDecision(t, got, want)
				},
				"set rate": func(t *rapid.T) {
					r := rates.Draw(t, "rate")
					_, _ = alone.SetRate(r), keyed.SetRate(r)
				},
			})
		})
	})
}

// listWindow lists the admitted events, each with the moment it is forgotten.
type listWindow struct {
	count  int
	events []*listedEvent
}

type listedEvent struct {
	expiry time.Duration
	n      int
}

func (m *listWindow) usedAt(now time.Duration) (used int) {
	for _, e := range m.events {
		if e.expiry > now {
			used += e.n
		}
	}
	return used
}

// timeUntilUsed returns how long it is until at most n are used.
func (m *listWindow) timeUntilUsed(now time.Duration, n int) time.Duration {
	at := now
	for _, e := range m.events {
		if m.usedAt(at) > n {
			at = max(at, e.expiry)
		}
	}
	return at - now
}

func TestWindowsMatchModel(t *testing.T) {
	const per = 32 * 18 * time.Second // a whole number of every bucket used here
	grains := map[form]time.Duration{
		{AlgFixedWindow, false}: per, {AlgFixedWindow, true}: per,
		{AlgSlidingWindow, false}: per / 64, {AlgSlidingWindow, true}: per / 18,
		{AlgSlidingLog, false}: 1, {AlgSlidingLog, true}: 1,
	}
	check := func(t *rapid.T, f form) {
		m, now := &listWindow{count: 100}, time.Duration(0)
		l := f.new(Rate{m.count, per})
		var refunds []func()
		t.Repeat(map[string]func(*rapid.T){
			"pass": func(t *rapid.T) {
				d := time.Duration(rapid.Int64Range(0, 700).Draw(t, "seconds")*1e9 - rapid.Int64Range(-1, 0).Draw(t, "nanos"))
				time.Sleep(d)
				now += d
			},
			"take": func(t *rapid.T) {
				n := rapid.IntRange(1, m.count).Draw(t, "n")
				got, want := l.Take(n), Decision{RetryAfter: m.timeUntilUsed(now, m.count-n)}
				if want.Allowed = want.RetryAfter == 0; want.Allowed {
					e := &listedEvent{now - now%grains[f] + per, n}
					m.events = append(m.events, e)
					refunds = append(refunds, func() { l.Refund(got); e.n = 0 })
				}
				want.Remaining, want.Reset = max(0, m.count-m.usedAt(now)), m.timeUntilUsed(now, 0)
				wantDecision(t, got, want)
			},
			"allow": func(t *rapid.T) {
				want := m.usedAt(now) < m.count
				if got := l.Allow(); got != want {
					t.Fatalf("Allow = %v, want %v", got, want)
				}
				if want {
					m.events = append(m.events, &listedEvent{now - now%grains[f] + per, 1})
				}
			},
			"refund": func(t *rapid.T) {
				if len(refunds) > 0 {
					i := rapid.IntRange(0, len(refunds)-1).Draw(t, "which")
					refunds[i]()
					refunds[i] = func() {}
				}
			},
			"resize": func(t *rapid.T) {
				m.count = rapid.IntRange(1, 127).Draw(t, "count")
				_ = l.SetRate(Rate{m.count, per})
			},
		})
	}
	for _, a := range []Algorithm{AlgFixedWindow, AlgSlidingWindow, AlgSlidingLog} {
		bothForms(t, a, check)
	}
}

func TestRetryAfterIsTheRealWait(t *testing.T) {
	for a := AlgTokenBucket; a <= AlgSlidingLog; a++ {
		bothForms(t, a, func(t *rapid.T, f form) {
			r := Rate{rapid.IntRange(1, 100_000).Draw(t, "count"), time.Duration(rapid.Int64Range(1, 1e12).Draw(t, "per"))}
			l := f.new(r)
			for range 12 {
				n := rapid.IntRange(1, r.Count).Draw(t, "n")
				if d := l.Take(n); !d.Allowed {
					time.Sleep(d.RetryAfter - 1)
					early := l.Take(n).Allowed
					time.Sleep(time.Nanosecond)
					if early || !l.Take(n).Allowed {
						t.Fatalf("RetryAfter %v is wrong; passed early: %v", d.RetryAfter, early)
					}
				}
				time.Sleep(r.Per / time.Duration(rapid.IntRange(2, 100).Draw(t, "part")))
			}
		})
	}
}
