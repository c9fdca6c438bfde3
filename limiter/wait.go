package limiter

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// ErrLimited matches every error with which a rate limiter refuses to wait. When
// that is the cause, the error also matches [context.DeadlineExceeded] or
// [ErrQueueFull].
var ErrLimited = errors.New("limiter: rate limit exceeded")

var (
	errWaitNever    = fmt.Errorf("%w: the rate is zero, or the cost is negative or above the burst", ErrLimited)
	errWaitQueue    = fmt.Errorf("%w: %w", ErrLimited, ErrQueueFull)
	errWaitKeys     = fmt.Errorf("%w: no room for another key", ErrLimited)
	errWaitDeadline = fmt.Errorf("%w: waiting would end in %w", ErrLimited, context.DeadlineExceeded)
)

// A ticket is one call of Wait.
type ticket struct {
	cost     int
	deadline time.Time // zero for none
	quit     error     // the context's error, once it has ended

	arrived int64
	place   *list.Element // nil when not in line
	wake    chan struct{}
}

// A waitLine holds the waiters of one limiter or key, under its owner's lock.
// Only the first has a timer. Nobody is charged before being served, so one who
// leaves costs the others nothing.
type waitLine struct {
	tickets list.List
	cost    atomic.Int64 // of all tickets; may be read without the lock
}

func (q *waitLine) ahead() int { return int(q.cost.Load()) }

func (q *waitLine) wakeFirst() {
	if first := q.tickets.Front(); first != nil {
		select {
		case first.Value.(*ticket).wake <- struct{}{}:
		default:
		}
	}
}

func (q *waitLine) join(t *ticket, now int64) {
	t.arrived, t.wake = now, make(chan struct{}, 1)
	t.place = q.tickets.PushBack(t)
	q.cost.Add(int64(t.cost))
}

func (q *waitLine) leave(t *ticket) {
	if t.place == nil {
		return
	}
	wasFirst := t.place == q.tickets.Front()
	q.tickets.Remove(t.place)
	q.cost.Add(-int64(t.cost))
	t.place = nil
	if wasFirst {
		q.wakeFirst()
	}
}

// advance moves t on: into the line, or out of it with or without an error. If t
// is in line afterwards, it should sleep for the time returned, or until woken
// if that is zero.
func (p *policy[S]) advance(t *ticket, s *S, q *waitLine, now int64) (time.Duration, error) {
	sleep, err := p.attempt(t, s, q, now)
	if err != nil || sleep == 0 {
		q.leave(t)
		return 0, err
	}
	if t.place == nil {
		q.join(t, now)
	}
	if t.place != q.tickets.Front() {
		return 0, nil
	}
	return sleep, nil
}

// attempt serves t and returns zero, or says how long it has to wait.
func (p *policy[S]) attempt(t *ticket, s *S, q *waitLine, now int64) (time.Duration, error) {
	ahead := 0
	switch {
	case t.quit != nil:
		return 0, t.quit
	case p.never(t.cost):
		return 0, errWaitNever
	case p.unlimited || t.cost == 0:
		return 0, nil
	case t.place != nil: // only the first in line is ever woken
		if p.serve(s, t.arrived, now, t.cost) {
			return 0, nil
		}
	default:
		ahead = q.ahead()
		if p.take(s, now, t.cost, ahead) {
			return 0, nil
		}
		if q.tickets.Len() >= p.queue || t.cost > math.MaxInt-ahead {
			return 0, errWaitQueue
		}
	}
	sleep := time.Duration(max(1, p.delay(s, now, t.cost, ahead)))
	if !t.deadline.IsZero() && sleep >= time.Until(t.deadline) {
		return 0, errWaitDeadline
	}
	return sleep, nil
}

// waitFor blocks until advance, which wraps policy.advance in the owner's lock,
// leaves the ticket out of line.
func waitFor(ctx context.Context, n int, advance func(*ticket) (time.Duration, error)) error {
	t := &ticket{cost: n, quit: ctx.Err()}
	t.deadline, _ = ctx.Deadline()
	for {
		sleep, err := advance(t)
		if t.place == nil {
			return err
		}
		var due <-chan time.Time
		if sleep > 0 {
			due = time.After(sleep)
		}
		select {
		case <-due:
		case <-t.wake:
		case <-ctx.Done():
			t.quit = ctx.Err()
		}
	}
}
