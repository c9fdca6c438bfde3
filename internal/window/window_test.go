package window

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const second = int64(time.Second)

func drain(w *Sliding, now int64) (n int) {
	for w.Take(now, 1, 0) {
		n++
	}
	return n
}

// model lists every event under the start of its bucket.
type model struct {
	per, latest int64
	events      []*event
}

type event struct {
	start int64
	n     int
}

func (m *model) bucket() int64 { return m.latest - m.latest%m.per%width(m.per) }

func (m *model) usedAt(now int64) (used int) {
	for _, e := range m.events {
		if now-e.start < m.per {
			used += e.n
		}
	}
	return used
}

func TestMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(0, 40).Draw(t, "count")
		m := &model{per: rapid.SampledFrom([]int64{1, 7, 64, 100, 1000, 6401, second}).Draw(t, "per")}
		w := New(count, time.Duration(m.per))
		var refunds []func()
		t.Repeat(map[string]func(*rapid.T){
			"pass": func(t *rapid.T) {
				m.latest += rapid.Int64Range(0, 2*m.per).Draw(t, "time") / rapid.Int64Range(1, 64).Draw(t, "part")
			},
			"take": func(t *rapid.T) {
				n, reserve := rapid.IntRange(1, 8).Draw(t, "n"), rapid.IntRange(0, 3).Draw(t, "reserve")
				stale := rapid.Int64Range(0, m.latest).Draw(t, "stale")
				now, want := m.latest-stale, m.usedAt(m.latest)+n+reserve <= count
				if got := w.Take(now, n, reserve); got != want {
					t.Fatalf("Take = %v, want %v", got, want)
				}
				if want {
					e := &event{m.bucket(), n}
					m.events = append(m.events, e)
					if stale == 0 {
						refunds = append(refunds, func() { w.Refund(now, n); e.n = 0 })
					}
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
				count = rapid.IntRange(0, 40).Draw(t, "count")
				w.SetRate(m.latest, count, time.Duration(m.per))
			},
			"": func(t *rapid.T) {
				now := m.latest
				if got, want := w.Remaining(now), max(0, count-m.usedAt(now)); got != want {
					t.Fatalf("Remaining = %d, want %d", got, want)
				}
				for n := 1; n <= count; n += 7 {
					d := int64(w.RetryAfter(now, n))
					if m.usedAt(now+d)+n > count || (d > 0 && m.usedAt(now+d-1)+n <= count) {
						t.Fatalf("RetryAfter(%d) = %d is not the first moment it fits", n, d)
					}
				}
				if at := w.EmptyAt(); m.usedAt(max(at, now)) != 0 || (at > now && m.usedAt(at-1) == 0) {
					t.Fatalf("EmptyAt = %d is not the first moment it is empty", at)
				}
			},
		})
	})
}

func TestSteadyExcessGetsTheWholeRate(t *testing.T) {
	const perSecond, seconds = 5000, 20
	periods := map[string]func(*rand.Rand) time.Duration{
		"10ms":     func(*rand.Rand) time.Duration { return 10 * time.Millisecond },
		"1s":       func(*rand.Rand) time.Duration { return time.Second },
		"changing": func(r *rand.Rand) time.Duration { return time.Duration(10+r.IntN(5)) * time.Millisecond },
	}
	for name, period := range periods {
		rng := rand.New(rand.NewPCG(1, 2))
		w, admitted := New(0, time.Second), 0
		for now := int64(0); now < seconds*second; now += second / (2 * perSecond) {
			if now%(second/10) == 0 {
				per := period(rng)
				w.SetRate(now, int(perSecond*per/time.Second), per)
			}
			if w.Take(now, 1, 0) {
				admitted++
			}
		}
		if share := float64(admitted) / (perSecond * seconds); math.Abs(share-1) > 0.015 {
			t.Errorf("%s: admitted %.3f of the rate", name, share)
		}
	}
}

func TestChangeOfPeriodKeepsEventsAndRefunds(t *testing.T) {
	for _, per := range []time.Duration{10 * time.Millisecond, time.Second, time.Hour} {
		w, now := New(10, time.Minute), 900*int64(time.Millisecond)
		w.Take(now, 10, 0)
		w.SetRate(now, 10, per)
		if left := w.Remaining(now); left != 0 {
			t.Errorf("%v: %d left after the change", per, left)
		}
		w.Refund(now, 4)
		if left := w.Remaining(now); left != 4 {
			t.Errorf("%v: %d left after a refund of 4", per, left)
		}
		if left := w.Remaining(now + int64(per)); left != 10 {
			t.Errorf("%v: %d left a period later", per, left)
		}
	}
}

func TestEventsExpireThoughThePeriodKeepsChanging(t *testing.T) {
	w := New(math.MaxInt32, time.Minute)
	for i := range int64(6000) {
		now := i * second / 10
		w.SetRate(now, math.MaxInt32, time.Minute+time.Duration(i%7)*time.Millisecond)
		w.Take(now, 1, 0)
	}
	if used := math.MaxInt32 - w.Remaining(600*second); used < 585 || used > 601 {
		t.Errorf("%d events in the window, want a minute's 600 less a bucket at most", used)
	}
}

func TestLongerPeriodOverfillsTheRingWithoutLoss(t *testing.T) {
	w := New(1000, buckets)
	for now := range int64(buckets) {
		w.Take(now, 1, 0)
	}
	w.SetRate(buckets-1, 1000, time.Second)
	for i := range int64(50) {
		w.Take((i+1)*second/60, 1, 0)
	}
	if used := 1000 - w.Remaining(second-1); used != buckets+50 {
		t.Errorf("used = %d, want %d", used, buckets+50)
	}
	if left := w.Remaining(2 * second); left != 1000 {
		t.Errorf("%d left after everything expired", left)
	}
}

func TestExtremesDoNotOverflow(t *testing.T) {
	w := New(math.MaxInt, math.MaxInt64)
	if w.Take(second, math.MaxInt, math.MaxInt) || !w.Take(second, math.MaxInt, 0) || w.Take(second, math.MaxInt, 0) {
		t.Error("want exactly one cost of MaxInt admitted")
	}
	if d := w.RetryAfter(second, 1); d != math.MaxInt64-time.Second {
		t.Errorf("RetryAfter = %v", d)
	}
}

func TestRacingTakesRefundsAndTurnsLoseNothing(t *testing.T) {
	const count = 20_000
	w := New(count, time.Hour)
	var clock, kept atomic.Int64
	var wg sync.WaitGroup
	for range 200 {
		wg.Go(func() {
			for i := range 300 {
				now := clock.Add(50 * int64(time.Millisecond)) // 50 minutes in all
				if !w.Take(now, 1, 0) {
					continue
				}
				if i%3 == 0 {
					w.Refund(now, 1)
				} else {
					kept.Add(1)
				}
			}
		})
	}
	wg.Wait()
	if got := int(kept.Load()) + drain(w, clock.Load()); got != count {
		t.Errorf("admitted %d, want %d", got, count)
	}
	if got := drain(w, 2*int64(time.Hour)); got != count {
		t.Errorf("admitted %d in a later window, want %d", got, count)
	}
}
