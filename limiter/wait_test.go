package limiter

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

type waitResult struct {
	err  error
	took time.Duration
}

// startWait returns once the waiter is in line.
func startWait(ctx context.Context, l Limiter) <-chan waitResult {
	done, start := make(chan waitResult, 1), time.Now()
	go func() {
		err := l.Wait(ctx)
		done <- waitResult{err, time.Since(start)}
	}()
	synctest.Wait()
	return done
}

// spentLimiter admits one event a second, has just done so, and lets 20 wait.
func spentLimiter(f form) Limiter {
	burst := 1
	if f.Algorithm == AlgLeakyBucket {
		burst = 20
	}
	l := built(f.try(Rate{1, time.Second}, burst))
	l.Allow()
	return l
}

func TestWaitersAreServedInOrderAheadOfAllow(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := spentLimiter(f)
		var waits []<-chan waitResult
		for range 5 {
			waits = append(waits, startWait(t.Context(), l))
		}
		wantEqual(t, "RetryAfter behind five", l.Take(1).RetryAfter, 6*time.Second)
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			wantEqual(t, "Allow", l.Allow(), false)
		}
		for i, w := range waits {
			wantEqual(t, "wait", <-w, waitResult{nil, time.Duration(i+1) * time.Second})
		}
		time.Sleep(time.Second)
		wantEqual(t, "admitted afterwards", admitted(l, 3), 1)
	})
}

func TestWaitGivesUpAtOnceOnADeadlineItCannotMeet(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := spentLimiter(f)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		first, second := startWait(ctx, l), <-startWait(ctx, l)
		if second.took != 0 || !errors.Is(second.err, ErrLimited) || !errors.Is(second.err, context.DeadlineExceeded) {
			t.Errorf("second waiter: %+v", second)
		}
		wantEqual(t, "first waiter", <-first, waitResult{nil, time.Second})
	})
}

func TestCancelledWaitersTakeNothing(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := spentLimiter(f)
		ctx, cancel := context.WithCancel(t.Context())
		var quitters []<-chan waitResult
		for range 8 {
			quitters = append(quitters, startWait(ctx, l))
		}
		patient := startWait(t.Context(), l)
		time.Sleep(100 * time.Millisecond)
		cancel()
		for _, w := range quitters {
			wantEqual(t, "cancelled wait", <-w, waitResult{context.Canceled, 100 * time.Millisecond})
		}
		wantEqual(t, "the wait behind them", <-patient, waitResult{nil, time.Second})
		time.Sleep(time.Second)
		wantEqual(t, "Wait with an ended context", l.Wait(ctx), context.Canceled)
		wantEqual(t, "admitted afterwards", admitted(l, 3), 1)
	})
}

func TestWaitersFollowChangesAndRefunds(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := built(f.try(Rate{1, time.Hour}, 1))
		d := l.Take(1)
		w := startWait(t.Context(), l)
		l.Refund(d)
		wantEqual(t, "wait after a refund", <-w, waitResult{})

		w = startWait(t.Context(), l)
		_ = l.SetRate(Rate{1, time.Second})
		wantEqual(t, "wait after a faster rate", <-w, waitResult{nil, time.Second})

		w = startWait(t.Context(), l)
		_ = l.SetRate(Rate{0, time.Second})
		wantEqual(t, "wait after a zero rate", <-w, waitResult{errWaitNever, 0})
	})
}

func TestLeakyBucketPacesABoundedQueue(t *testing.T) {
	eachForm(t, func(t *testing.T, f form) {
		l := built(f.try(Rate{170, time.Second}, 170))
		var waits []<-chan waitResult
		for range 171 {
			waits = append(waits, startWait(t.Context(), l))
		}
		if err := l.Wait(t.Context()); !errors.Is(err, ErrQueueFull) || !errors.Is(err, ErrLimited) {
			t.Errorf("Wait on a full queue: %v", err)
		}
		for i, w := range waits {
			wantEqual(t, "wait", <-w, waitResult{nil, (time.Duration(i)*time.Second + 169) / 170})
		}
	}, AlgLeakyBucket)
}

func TestLateTimerDoesNotShiftTheSchedule(t *testing.T) {
	p := leakyPolicy(settings{rate: Rate{1000, time.Second}, burst: 10}, nil)
	var state bucketState
	p.take(&state, 0, 1, 0)
	served := 0
	for p.serve(&state, 0, int64(5500*time.Microsecond), 1) {
		served++
	}
	wantEqual(t, "waiters whose turn has passed", served, 5)
}
