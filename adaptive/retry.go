package adaptive

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	defaultBackoff    = 50 * time.Millisecond
	defaultMaxBackoff = 2 * time.Second
	defaultBudget     = 0.1

	oneRetry = 1000
	// savedRetries is the most that successes can put by for a later outage.
	savedRetries = 10
)

// Retries reports whether the policy ever repeats a call. It is for adapters,
// which must then keep the request replayable.
func (g *Guard) Retries() bool { return g.plan.Load().Retry.Attempts > 1 }

// Retry decides whether to repeat a call whose attempt, counted from 1, ended
// with err. If so it waits out the back-off before it returns true, and the
// caller acquires a new permit. It is for adapters; [Do] retries by itself.
//
// Only a [Failure] or an [Overload] is repeated, within the budget, and only if
// the pause ends before ctx does. An error in the chain with a method
// RetryAfter() time.Duration sets the least pause; a negative one forbids a retry.
func (g *Guard) Retry(ctx context.Context, attempt int, err error) bool {
	plan := g.plan.Load()
	if err == nil || attempt >= plan.Retry.Attempts || ctx.Err() != nil {
		return false
	}
	if outcome := plan.classify(err); outcome != Failure && outcome != Overload {
		return false
	}
	pause, ok := plan.Retry.pause(attempt, err)
	if deadline, has := ctx.Deadline(); !ok || has && time.Until(deadline) <= pause+time.Duration(g.live.fastCall.Load()) {
		return false
	}
	// The budget starts with enough for one call to use all its attempts.
	if g.retryDebt.Add(oneRetry) > int64(plan.Retry.Attempts-1)*oneRetry {
		g.retryDebt.Add(-oneRetry)
		return false
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		g.retries.Add(1)
		return true
	case <-ctx.Done():
		g.retryDebt.Add(-oneRetry)
		return false
	}
}

func (r *Retry) pause(attempt int, err error) (time.Duration, bool) {
	first := cmp.Or(r.Backoff, defaultBackoff)
	longest := cmp.Or(r.MaxBackoff, max(defaultMaxBackoff, first))
	backoff := min(first<<min(max(attempt-1, 0), maxAttempts), longest)
	pause := backoff - rand.N(backoff/2+1)
	if asking, ok := errors.AsType[pausingError](err); ok {
		asked := asking.RetryAfter()
		if asked < 0 || asked > longest {
			return 0, false
		}
		if asked > pause {
			// Callers who were told the same time must not all return at once.
			pause = asked + rand.N(backoff/2+1)
		}
	}
	return pause, true
}

func (g *Guard) earnRetry(r *Retry) {
	if g.retryDebt.Load() > int64(r.Attempts-1-savedRetries)*oneRetry {
		g.retryDebt.Add(-max(int64(cmp.Or(r.Budget, defaultBudget)*oneRetry), 1))
	}
}
