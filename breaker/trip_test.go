package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

func TestOpensAtHalfOfTwentyCalls(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(10, succeed)
		r.repeat(9, fail)
		r.want(breaker.Closed)
		if err := r.Do(fail); !errors.Is(err, errDown) {
			r.t.Fatalf("the call that opened the breaker returned %v", err)
		}
		r.wantOpenedBy(breaker.CauseRatio)
		r.wantRefusal()
	})
}

func TestOldOutcomesLeaveTheWindow(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(11, succeed)
		r.repeat(9, fail)
		time.Sleep(4900 * time.Millisecond)
		r.wantCounts(20, 9)
		time.Sleep(100 * time.Millisecond)
		r.wantCounts(0, 0)
	})
}

func TestSuccessesAloneAreCountedOverTheWindow(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		for range 6025 {
			time.Sleep(10 * time.Millisecond)
			r.repeat(1, succeed)
		}
		r.wantCounts(475, 0) // 100 a second, over nine and a half buckets
	})
}

func TestThinTrafficInAnOutage(t *testing.T) {
	for _, gap := range []time.Duration{300 * time.Millisecond, 2 * time.Second, time.Hour} {
		withRig(t, breaker.Config{}, func(r *rig) {
			for i := range 110 {
				r.want(breaker.Closed)
				time.Sleep(gap)
				if i < 100 {
					r.repeat(1, succeed)
				} else {
					r.repeat(1, fail)
				}
			}
			r.wantOpenedBy(breaker.CauseStreak)
		})
	}
}

func TestStreakEndsAtASuccessAndCanBeOff(t *testing.T) {
	withRig(t, breaker.Config{Streak: 3}, func(r *rig) {
		r.repeat(2, fail)
		r.repeat(1, succeed)
		r.repeat(2, fail)
		r.want(breaker.Closed)
		r.repeat(1, fail)
		r.wantOpenedBy(breaker.CauseStreak)
	})
	withRig(t, breaker.Config{Streak: breaker.Off}, func(r *rig) {
		for range 100 {
			time.Sleep(time.Second)
			r.repeat(1, fail)
			r.want(breaker.Closed)
		}
	})
}

// traffic makes perSecond calls a second, a share of which fail at random, until
// the breaker opens or limit has passed. It returns how long that took.
func (r *rig) traffic(rng *rand.Rand, perSecond int, failing float64, limit time.Duration) time.Duration {
	start := time.Now()
	for r.State() == breaker.Closed && time.Since(start) < limit {
		time.Sleep(time.Second / time.Duration(perSecond))
		if rng.Float64() < failing {
			r.repeat(1, fail)
		} else {
			r.repeat(1, succeed)
		}
	}
	return time.Since(start)
}

func TestEarlierSuccessesDoNotHideAnOutage(t *testing.T) {
	for _, perSecond := range []int{100, 2000} {
		for _, failing := range []float64{1, 0.98} {
			withRig(t, breaker.Config{}, func(r *rig) {
				rng := rand.New(rand.NewPCG(1, 2))
				r.traffic(rng, perSecond, 0, 6*time.Second)
				if took := r.traffic(rng, perSecond, failing, time.Minute); took > 400*time.Millisecond {
					r.t.Errorf("%d/s, %v failing: opened after %v", perSecond, failing, took)
				}
				r.wantOpenedBy(breaker.CauseOutage)
			})
		}
	}
}

func TestPartialOutageOpensWithinAWindow(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		rng := rand.New(rand.NewPCG(1, 2))
		r.traffic(rng, 500, 0, time.Minute)
		r.traffic(rng, 500, 0.6, 5*time.Second)
		r.wantOpenedBy(breaker.CauseRatio)
	})
}

func TestSteadyFailuresDoNotOpen(t *testing.T) {
	for _, tc := range []struct {
		perSecond int
		failing   float64
	}{{1, 0.05}, {5, 0.05}, {100, 0.05}, {2000, 0.05}, {100, 0.3}, {2000, 0.3}} {
		withRig(t, breaker.Config{}, func(r *rig) {
			rng := rand.New(rand.NewPCG(3, 4))
			r.traffic(rng, tc.perSecond, 0, time.Second)
			r.traffic(rng, tc.perSecond, tc.failing, 20_000*time.Second/time.Duration(tc.perSecond))
			r.want(breaker.Closed)
		})
	}
}

func TestOneBrokenConnectionDoesNotOpen(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		rng := rand.New(rand.NewPCG(1, 2))
		for range 3 {
			r.traffic(rng, 1000, 0, 7*time.Second)
			r.repeat(200, fail)
			r.want(breaker.Closed)
		}
	})
}

func after(d time.Duration, err error) func() error {
	return func() error { time.Sleep(d); return err }
}

func TestSlowCalls(t *testing.T) {
	withRig(t, breaker.Config{SlowCall: 100 * time.Millisecond}, func(r *rig) {
		r.repeat(1, after(99*time.Millisecond, nil))
		if err := r.Do(after(100*time.Millisecond, nil)); err != nil {
			r.t.Fatalf("a slow success returned %v", err)
		}
		r.repeat(1, after(100*time.Millisecond, context.Canceled))
		r.wantCounts(3, 2)
		r.repeat(8, after(100*time.Millisecond, nil))
		r.want(breaker.Open)
		time.Sleep(r.RetryAfter())
		r.repeat(1, after(100*time.Millisecond, nil))
		r.wantOpenedBy(breaker.CauseProbe)
	})
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(50, after(time.Minute, nil))
		r.want(breaker.Closed)
	})
}

func TestCallsThatSayNothingOfTheDependency(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(100, after(50*time.Millisecond, fmt.Errorf("get: %w", context.Canceled)))
		r.repeat(100, after(0, fmt.Errorf("inner: %w", breaker.ErrOpen)))
		expired, cancel := context.WithTimeout(r.t.Context(), 0)
		defer cancel()
		for range 100 {
			err := r.DoContext(expired, func(context.Context) error { return errDown })
			if !errors.Is(err, context.DeadlineExceeded) {
				r.t.Fatalf("DoContext past its deadline returned %v", err)
			}
		}
		r.want(breaker.Closed)
		r.wantCounts(0, 0)
	})
}

func TestHangingDependencyOpens(t *testing.T) {
	for _, gaveUp := range []error{context.Canceled, context.DeadlineExceeded} {
		withRig(t, breaker.Config{}, func(r *rig) {
			for range 11 {
				_ = r.DoContext(r.t.Context(), func(context.Context) error { return after(5*time.Second, gaveUp)() })
			}
			r.want(breaker.Open)
		})
	}
}

func TestPanicIsAFailure(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		mustPanic(r.t, func() { r.repeat(1, func() error { panic("bug") }) })
		r.wantCounts(1, 1)
	})
}

func TestOnlyTheFirstDoneCounts(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		ticket := r.allow()
		ticket.Done(breaker.Success)
		ticket.Done(breaker.Failure)
		var zero breaker.Ticket
		zero.Done(breaker.Failure)
		if ticket.Probe() || zero.Probe() {
			r.t.Error("not probes, but Probe is true")
		}
		r.wantCounts(1, 0)
	})
}

// Twenty calls are a small sample, so a new breaker can be unlucky. The figures
// in docs/breaker.md are this test's log.
func TestChanceOfOpeningInTheFirstCalls(t *testing.T) {
	const starts = 500
	for failing, most := range map[float64]int{0.05: 0, 0.2: starts / 100, 0.3: starts / 8} {
		opened := 0
		withRig(t, breaker.Config{}, func(r *rig) {
			rng := rand.New(rand.NewPCG(5, 6))
			for range starts {
				r.Reset()
				if r.traffic(rng, 1000, failing, 100*time.Millisecond); r.State() != breaker.Closed {
					opened++
				}
			}
		})
		t.Logf("%v failing: %d of %d starts opened", failing, opened, starts)
		if opened > most {
			t.Errorf("want at most %d", most)
		}
	}
}
