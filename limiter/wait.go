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

// A ticket is one call of Wait. It travels by value, so that a call which does
// not block does not allocate.
type ticket struct {
	cost     int
	deadline time.Time     // zero for none
	quit     error         // why to give up, once there is a reason
	place    *list.Element // of a *sleeper; nil when not in line
	sleep    time.Duration // in line: how long to sleep, or zero for until woken
}

type sleeper struct {
	arrived int64
	wake    chan struct{}
}

func sleeperAt(place *list.Element) *sleeper { return place.Value.(*sleeper) }

// A waitLine holds the waiters of one limiter or key, under its owner's lock.
// Only the first has a timer. Nobody is charged before being served, so one who
// leaves costs the others nothing.
type waitLine struct {
	sleepers list.List
	cost     atomic.Int64 // of all of them; may be read without the lock
}

func (q *waitLine) ahead() int { return int(q.cost.Load()) }

func (q *waitLine) wakeFirst() {
	if first := q.sleepers.Front(); first != nil {
		select {
		case sleeperAt(first).wake <- struct{}{}:
		default:
		}
	}
}

func (q *waitLine) join(t *ticket, now int64) {
	t.place = q.sleepers.PushBack(&sleeper{arrived: now, wake: make(chan struct{}, 1)})
	q.cost.Add(int64(t.cost))
}

func (q *waitLine) leave(t *ticket) {
	if t.place == nil {
		return
	}
	wasFirst := t.place == q.sleepers.Front()
	q.sleepers.Remove(t.place)
	q.cost.Add(-int64(t.cost))
	t.place = nil
	if wasFirst {
		q.wakeFirst()
	}
}

// advance returns t in line, served, or turned away with a reason in quit.
func (p *policy[S]) advance(t ticket, s *S, q *waitLine, now int64) ticket {
	if t.sleep, t.quit = p.attempt(&t, s, now, q.sleepers.Len(), q.ahead()); t.sleep == 0 {
		q.leave(&t)
		return t
	}
	if t.place == nil {
		q.join(&t, now)
	}
	if t.place != q.sleepers.Front() {
		t.sleep = 0
	}
	return t
}

// attempt serves or refuses t and returns zero, or says how long it has to wait.
func (p *policy[S]) attempt(t *ticket, s *S, now int64, waiters, ahead int) (time.Duration, error) {
	switch {
	case t.quit != nil:
		return 0, t.quit
	case p.never(t.cost):
		return 0, errWaitNever
	case p.unlimited || t.cost == 0:
		return 0, nil
	case t.place != nil: // only the first in line is ever woken
		ahead = 0
		if p.serve(s, sleeperAt(t.place).arrived, now, t.cost) {
			return 0, nil
		}
	default:
		if p.take(s, now, t.cost, ahead) {
			return 0, nil
		}
		if waiters >= p.queue || t.cost > math.MaxInt-ahead {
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
func waitFor(ctx context.Context, n int, advance func(ticket) ticket) error {
	t := ticket{cost: n, quit: ctx.Err()}
	t.deadline, _ = ctx.Deadline()
	for {
		if t = advance(t); t.place == nil {
			return t.quit
		}
		var due <-chan time.Time
		if t.sleep > 0 {
			due = time.After(t.sleep)
		}
		select {
		case <-due:
		case <-sleeperAt(t.place).wake:
		case <-ctx.Done():
			t.quit = ctx.Err()
		}
	}
}
