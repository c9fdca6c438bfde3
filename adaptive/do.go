package adaptive

import (
	"context"

	"github.com/spillway-go/spillway/degrade"
)

// Do calls fn under the guard, with the policy's timeout and retries.
//
// If the call is refused or fails, the fallback answers in its place: once,
// after the slot is returned, and told the cause. The fallback may be nil. It
// does not run for an error that the classifier takes for a [Success], or for a
// caller who has cancelled early. A panic in fn is a failure, and goes on up.
func Do[T any](ctx context.Context, g *Guard, fn func(context.Context) (T, error), fallback *degrade.Fallback[T]) (T, error) {
	var value T
	var cause error
	for attempt := 1; ; attempt++ {
		var p Permit
		if err := g.acquire(ctx, &p); err != nil {
			if cause == nil {
				if cause = err; ctx.Err() == context.Canceled {
					return value, cause
				}
			}
			break
		}
		var outcome Outcome
		value, outcome, cause = try(ctx, &p, fn)
		if cause == nil {
			fallback.Remember(value)
			return value, nil
		}
		if outcome == Success || outcome == NoVerdict && ctx.Err() == context.Canceled {
			return value, cause
		}
		if !g.Retry(ctx, attempt, cause) {
			break
		}
	}
	if fallback == nil {
		return value, cause
	}
	value, err := fallback.Answer(ctx, cause)
	if err == nil {
		g.Degraded()
	}
	return value, err
}

func try[T any](ctx context.Context, p *Permit, fn func(context.Context) (T, error)) (value T, outcome Outcome, err error) {
	defer func() {
		if p.guard != nil {
			p.end(Failure, 0) // fn panicked
		}
	}()
	if timeout := p.guard.Timeout(); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	value, err = fn(ctx)
	return value, p.done(err), err
}

// Degraded counts one call that got a substitute answer. It is for adapters;
// [Do] counts its fallbacks itself.
func (g *Guard) Degraded() { g.fallbacks.Add(1) }
