package breaker

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Outcome is what a call showed about the dependency's health.
type Outcome uint8

// The outcomes of a call.
const (
	NoVerdict Outcome = iota // nothing: it was cancelled early, or never sent
	Success                  // the dependency works, even if its answer was "no"
	Failure                  // the dependency is broken or did not answer in time
)

// hangAfter is how long a caller must have waited for its cancellation to be the
// dependency's fault. Hedged and superseded calls are cancelled well before it.
const hangAfter = time.Second

// Ticket is a breaker's permission for one call. End it with [Ticket.Done], from
// one goroutine, and do not end copies of it.
type Ticket struct {
	breaker *Breaker      // nil once done
	start   time.Duration // set only if timed
	status  status        // at admission
	probe   uint32        // the probe's id
}

// Allow asks to make one call. It returns [ErrOpen] and the zero Ticket to refuse.
func (b *Breaker) Allow() (Ticket, error) {
	s := b.status()
	if s&(stateMask|timeSlow|timeHangs) == status(Closed) {
		return Ticket{breaker: b, status: s}, nil
	}
	if s&(stateMask|forced) == status(Open)|forced {
		return Ticket{}, ErrOpen
	}
	now := b.now()
	if s.state() == Closed {
		return Ticket{breaker: b, status: s, start: now}, nil
	}
	if b.wait(now) > 0 {
		return Ticket{}, ErrOpen
	}
	return b.allowProbe()
}

// Probe reports whether the call is one of those that decide whether a half-open
// breaker closes.
func (t *Ticket) Probe() bool { return t.status.state() == HalfOpen }

// timed reports whether t.start is set, which also rules out the fast path.
func (t *Ticket) timed() bool { return t.status&(stateMask|timeSlow|timeHangs) != 0 }

// Done reports how the call ended. Only the first Done counts, so a deferred
// Done(NoVerdict) is a safe way to cover early returns. It does nothing on the zero
// Ticket, or if the breaker has changed state since the call began.
func (t *Ticket) Done(outcome Outcome) {
	b := t.breaker
	if b == nil {
		return
	}
	t.breaker = nil
	if outcome == Success && t.timed() {
		outcome = b.timedSuccess(t)
	}
	switch {
	case t.Probe():
		b.finishProbe(t, outcome)
	case !b.status().sameEpoch(t.status):
	case outcome == Success:
		b.successes.inc()
	case outcome == Failure:
		b.fail(t.status)
	}
}

// timedSuccess returns what a timed call that succeeded counts as.
func (b *Breaker) timedSuccess(t *Ticket) Outcome {
	if t.status&timeHangs != 0 {
		b.setFlag(timeHangs, false)
	}
	if slow := b.config.Load().SlowCall; slow > 0 && b.now()-t.start >= slow {
		return Failure
	}
	return Success
}

// fail records the failure of a call that a closed breaker admitted.
func (b *Breaker) fail(admitted status) {
	b.mu.Lock()
	defer b.unlock()
	if !b.status().sameEpoch(admitted) {
		return
	}
	now := b.now()
	if cause := b.window.fail(b.config.Load(), now, b.successes.load()); cause != "" {
		b.trip(now, cause)
	}
}

// Do runs fn and returns its error, or returns [ErrOpen] without running it.
//
// A nil error is a success. Any other is a failure, and so is a panic, which goes
// on up. There are two exceptions. Another breaker's ErrOpen is no verdict. So is
// [context.Canceled], unless the caller had waited a second or more (or SlowCall,
// if less), which means that the dependency hangs. To spare healthy calls the
// clock, waits are measured only from one cancellation until the next success.
func (b *Breaker) Do(fn func() error) error {
	t, err := b.Allow()
	if err != nil {
		return err
	}
	outcome := Failure // unless fn returns
	defer func() { t.Done(outcome) }()
	if err = fn(); err == nil {
		outcome = Success
	} else {
		outcome = b.judge(&t, err)
	}
	return err
}

// DoContext is [Breaker.Do] for a call with a context. If ctx has already ended it
// returns ctx's error without running fn, and the dependency is not blamed. If ctx
// is cancelled during the call, any error counts as [context.Canceled], since
// clients report a cancellation in many ways: gRPC as a status, net/http as its cause.
func (b *Breaker) DoContext(ctx context.Context, fn func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var err error
	judged := b.Do(func() error {
		if err = fn(ctx); err != nil && errors.Is(ctx.Err(), context.Canceled) {
			return context.Canceled
		}
		return err
	})
	return cmp.Or(err, judged)
}

// judge returns the outcome of a call that ended with err.
func (b *Breaker) judge(t *Ticket, err error) Outcome {
	if errors.Is(err, ErrOpen) {
		return NoVerdict
	}
	if !errors.Is(err, context.Canceled) {
		return Failure
	}
	if !t.timed() {
		b.setFlag(timeHangs, true)
		return NoVerdict
	}
	waited, slow := b.now()-t.start, b.config.Load().SlowCall
	if waited >= hangAfter || slow > 0 && waited >= slow {
		return Failure
	}
	return NoVerdict
}
