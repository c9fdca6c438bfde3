package adaptive

import (
	"context"
	"errors"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/sampler"
)

// Outcome is what a finished call says about the service that ran it.
type Outcome = sampler.Outcome

// The outcomes that a classifier chooses from.
const (
	// NoVerdict says nothing: the call was cancelled early, or was a stream.
	NoVerdict = sampler.NoVerdict
	// Success means that the service works, even if its answer was "no".
	Success = sampler.Success
	// Failure counts against the breaker, and leaves the threshold alone.
	Failure = sampler.Failure
	// Overload is a failure that less load might mend. It lowers the threshold,
	// and counts against the breaker when that does not help.
	Overload = sampler.Overload
)

// Classify is the default judge of a call's error. An error in the chain with a
// method Outcome() Outcome decides for itself. Otherwise a timeout is
// [Overload], a cancellation is [NoVerdict], and the rest is [Failure].
func Classify(err error) Outcome {
	if err == nil {
		return Success
	}
	if judged, ok := errors.AsType[judgedError](err); ok {
		return judged.Outcome()
	}
	if errors.Is(err, context.Canceled) {
		return NoVerdict
	}
	if timed, ok := errors.AsType[timeoutError](err); ok && timed.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return Overload
	}
	return Failure
}

type judgedError interface {
	error
	Outcome() Outcome
}

type timeoutError interface {
	error
	Timeout() bool
}

// pausingError is an error with which a dependency asks for a pause.
type pausingError interface {
	error
	RetryAfter() time.Duration
}

// Overloaded marks err as a dependency's way of saying that it has too much to
// do. A retry waits at least retryAfter, which may be 0. It returns nil for nil.
func Overloaded(err error, retryAfter time.Duration) error {
	if err == nil {
		return nil
	}
	return &overloadError{err, retryAfter}
}

type overloadError struct {
	error
	retryAfter time.Duration
}

func (e *overloadError) Unwrap() error             { return e.error }
func (e *overloadError) Outcome() Outcome          { return Overload }
func (e *overloadError) RetryAfter() time.Duration { return e.retryAfter }

func isRefusal(err error) bool {
	return errors.Is(err, ErrRejected) || errors.Is(err, breaker.ErrOpen)
}

// classify judges a non-nil error by the policy.
func (p *plan) classify(err error) Outcome {
	if isRefusal(err) {
		return NoVerdict
	}
	classify := p.Classify
	if classify == nil {
		classify = Classify
	}
	if outcome := classify(err); int(outcome) < sampler.Outcomes {
		return outcome
	}
	return Failure
}

// longWait is how long a caller must have waited for its leaving to say
// something about the service.
const longWait = 500 * time.Millisecond

// judge is classify with the time that the call took: a caller who leaves late
// is evidence, and a deadline that healthy calls would miss too is not.
func (g *Guard) judge(p *plan, err error, elapsed time.Duration) Outcome {
	outcome := p.classify(err)
	switch {
	case outcome == NoVerdict && elapsed >= longWait && errors.Is(err, context.Canceled) && !isRefusal(err):
		if g.direction == Inbound {
			return sampler.Abandoned
		}
		if elapsed > 2*time.Duration(g.live.slowCall.Load()) {
			return Overload
		}
	case outcome == Overload && elapsed < time.Duration(g.live.typicalCall.Load())/2 &&
		(p.Timeout <= 0 || elapsed < p.Timeout) && errors.Is(err, context.DeadlineExceeded):
		return NoVerdict
	}
	return outcome
}
