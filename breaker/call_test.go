package breaker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

func TestCancellationIsKnownWhateverErrorReportsIt(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		errSibling := errors.New("another call of the group failed")
		cancelAfter := func(wait time.Duration) {
			ctx, cancel := context.WithCancelCause(context.Background())
			time.AfterFunc(wait, func() { cancel(errSibling) })
			err := r.DoContext(ctx, func(ctx context.Context) error {
				<-ctx.Done()
				return context.Cause(ctx)
			})
			if !errors.Is(err, errSibling) {
				r.t.Fatalf("DoContext returned %v", err)
			}
		}
		for range 50 {
			cancelAfter(time.Millisecond)
		}
		r.wantCounts(0, 0)
		for range 10 {
			cancelAfter(2 * time.Second)
		}
		r.wantOpenedBy(breaker.CauseStreak)
	})
}
