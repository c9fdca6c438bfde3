package degrade

import (
	"context"
	"errors"
	"fmt"
)

// errNoCause stands in for a nil cause, so that "no answer" never reads as success.
var errNoCause = errors.New("degrade: no answer")

// Fallback answers in place of a call that was refused or failed. Make one with
// [Value], [Func], [Chain] or [LastGood.For]; nil is the fallback that never
// answers. It is safe for concurrent use, and cheap enough to write inline at each
// call, where it stays on the stack.
type Fallback[T any] struct {
	// Both are closures, even for a plain value: calling a func does not make it
	// escape, whereas returning a stored T would take the other fields along.
	answer   func(ctx context.Context, cause error) (T, error)
	remember func(T)
}

// Value returns a fallback that always answers v. Callers share whatever v points to.
func Value[T any](v T) *Fallback[T] {
	return &Fallback[T]{answer: func(context.Context, error) (T, error) { return v, nil }}
}

// Func returns a fallback that asks fn, which is told why the call did not succeed
// and can decline by returning that cause or any other error. The context is the
// caller's and may already have ended. A nil fn never answers.
func Func[T any](fn func(ctx context.Context, cause error) (T, error)) *Fallback[T] {
	return &Fallback[T]{answer: fn}
}

// Chain returns a fallback that tries each of fallbacks in turn until one answers.
// Each is told the original cause. The chain keeps the slice.
func Chain[T any](fallbacks ...*Fallback[T]) *Fallback[T] {
	return &Fallback[T]{
		answer: func(ctx context.Context, cause error) (none T, failed error) {
			for _, f := range fallbacks {
				v, err := f.try(ctx, cause)
				if err == nil {
					return v, nil
				}
				switch {
				case errors.Is(cause, err): // it adds nothing
				case failed == nil:
					failed = err
				default:
					failed = combine(failed, err)
				}
			}
			if failed == nil {
				return none, cause
			}
			return none, failed
		},
		remember: func(v T) {
			for _, f := range fallbacks {
				f.Remember(v)
			}
		},
	}
}

// Answer returns a substitute for the result of a call that ended with cause, and
// marks every [Tracker] in ctx. If there is none, it returns the zero T and an
// error that matches, by [errors.Is], both cause and the fallbacks' own errors.
func (f *Fallback[T]) Answer(ctx context.Context, cause error) (T, error) {
	if cause == nil {
		cause = errNoCause
	}
	v, err := f.try(ctx, cause)
	if err != nil {
		var none T
		return none, combine(cause, err)
	}
	trackerFrom(ctx).mark(cause)
	return v, nil
}

// Remember offers the result of a successful call to the [LastGood] stores in f.
func (f *Fallback[T]) Remember(v T) {
	if f != nil && f.remember != nil {
		f.remember(v)
	}
}

func (f *Fallback[T]) try(ctx context.Context, cause error) (none T, err error) {
	if f == nil || f.answer == nil {
		return none, cause
	}
	return f.answer(ctx, cause)
}

// combine returns an error that matches both, and allocates only if neither does.
func combine(failed, next error) error {
	switch {
	case errors.Is(next, failed):
		return next
	case errors.Is(failed, next):
		return failed
	}
	return fmt.Errorf("%w; fallback: %w", failed, next)
}
