package breaker_test

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

func TestCallbackMayUseTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b *breaker.Breaker
		var log []string
		b = mustNew(t, breaker.Config{Probes: 1, OnChange: func(e breaker.Event) {
			if e.Cause == breaker.CauseRecovered {
				b.ForceOpen()
			}
			log = append(log, fmt.Sprintf("%v > %v: %s, now %v", e.From, e.To, e.Cause, b.Stats().State))
		}})
		b.Trip()
		time.Sleep(time.Second)
		_ = b.Do(succeed)
		b.Reset()
		want := []string{
			"closed > open: tripped, now open",
			"open > half-open: backoff-elapsed, now half-open",
			"half-open > closed: recovered, now open",
			"closed > open: forced, now open",
			"open > closed: reset, now closed",
		}
		if !slices.Equal(log, want) {
			t.Errorf("events:\n%q\nwant:\n%q", log, want)
		}
	})
}

func TestCallbackThatPanicsLeavesTheBreakerWorking(t *testing.T) {
	calls := 0
	b := mustNew(t, breaker.Config{OnChange: func(breaker.Event) {
		if calls++; calls == 1 {
			panic("bug")
		}
	}})
	mustPanic(t, b.Trip)
	b.Reset()
	if err := b.Do(succeed); err != nil || calls != 2 {
		t.Errorf("Do returned %v after %d events", err, calls)
	}
}

func TestStuckCallbackBlocksNobodyElseAndItsQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, delivered := make(chan struct{}), 0
		b := mustNew(t, breaker.Config{OnChange: func(breaker.Event) { <-release; delivered++ }})
		go b.Trip()
		synctest.Wait()
		for range 2000 {
			b.Reset()
			b.Trip()
		}
		close(release)
		synctest.Wait()
		if delivered != 1+1024 {
			t.Errorf("%d events were delivered", delivered)
		}
	})
}

func TestEventsStayInOrderUnderContention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last, recoveries := breaker.Closed, 0
		config := breaker.Config{Streak: 2, Backoff: time.Millisecond, OnChange: func(e breaker.Event) {
			runtime.Gosched()
			if e.From != last {
				t.Errorf("%+v follows a change to %v", e, last)
			}
			if last = e.To; e.Cause == breaker.CauseRecovered {
				recoveries++
			}
		}}
		b := mustNew(t, config)
		var wg sync.WaitGroup
		for worker := range 8 {
			wg.Go(func() {
				for i := range 1000 {
					time.Sleep(time.Millisecond)
					switch phase := i % 50; {
					case phase == 49 && worker == 0:
						b.Reset()
					case phase == 3 && worker == 1:
						_ = b.Configure(config)
					case phase < 10:
						_ = b.Do(fail)
					default:
						_ = b.Do(succeed)
					}
				}
			})
		}
		wg.Wait()
		if b.State() != last || recoveries == 0 {
			t.Errorf("state %v, last event %v, %d recoveries", b.State(), last, recoveries)
		}
	})
}

func TestStateNames(t *testing.T) {
	if got := fmt.Sprint(breaker.Closed, breaker.HalfOpen, breaker.Open, breaker.State(9)); got != "closed half-open open State(9)" {
		t.Error(got)
	}
}
