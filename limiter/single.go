package limiter

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Limiter is what the five rate limiters have in common.
type Limiter interface {
	Allow() bool
	Take(n int) Decision
	Wait(ctx context.Context) error
	WaitN(ctx context.Context, n int) error
	Refund(d Decision)
	SetRate(r Rate) error
}

// single is one limit behind a mutex. The exported limiters embed it.
type single[S any] struct {
	self   Limiter // the embedding type, whose Take may be quicker
	origin time.Time
	build  policyMaker[S]
	policy atomic.Pointer[policy[S]] // written under mu
	mirror mirror                    // may be nil

	_     [56]byte // keeps the lock's cache line away from those who only read the above
	mu    sync.Mutex
	state S
	line  waitLine
}

// A mirror holds a limiter's state in a lock-free form while its mutex is free.
type mirror interface {
	recall()           // move the state back, just after locking
	publish(now int64) // move it out, just before unlocking
}

func (l *single[S]) init(self Limiter, m mirror, build policyMaker[S], set settings) error {
	p, err := build.checked(set, nil)
	if err != nil {
		return err
	}
	l.self, l.mirror, l.origin, l.build = self, m, time.Now(), build
	l.policy.Store(p)
	if m != nil {
		m.publish(0)
	}
	return nil
}

func (l *single[S]) now() int64 { return sinceOrigin(l.origin) }

// sinceOrigin reads the monotonic clock alone, which time.Now does not.
func sinceOrigin(origin time.Time) int64 { return max(0, int64(time.Since(origin))) }

// lock reads the clock under the mutex, so that the state never sees it go back.
func (l *single[S]) lock() (p *policy[S], now int64) {
	l.mu.Lock()
	if l.mirror != nil {
		l.mirror.recall()
	}
	return l.policy.Load(), l.now()
}

func (l *single[S]) unlock(now int64) {
	if l.mirror != nil {
		l.mirror.publish(now)
	}
	l.mu.Unlock()
}

// Allow takes one event if it may happen now.
func (l *single[S]) Allow() bool {
	if l.policy.Load().unlimited {
		return true
	}
	p, now := l.lock()
	ok := p.allow(&l.state, now, l.line.ahead())
	l.unlock(now)
	return ok
}

// Take takes n events if all of them may happen now, and otherwise none. A cost
// of zero takes nothing and reports what is left.
func (l *single[S]) Take(n int) (d Decision) {
	p, now := l.lock()
	p.decide(&d, &l.state, now, n, l.line.ahead())
	l.unlock(now)
	return d
}

// Wait is WaitN for one event.
func (l *single[S]) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN blocks until it has taken n events. Waiters are served in order, and
// Allow and Take cannot take what they are waiting for. It returns the context's
// error if that ends first, and an error matching [ErrLimited] at once if the
// deadline is too near, the queue is full or the cost can never pass. A wait
// that fails takes nothing.
func (l *single[S]) WaitN(ctx context.Context, n int) error {
	if ctx.Err() == nil && l.self.Take(n).Allowed {
		return nil
	}
	return waitFor(ctx, n, func(t ticket) ticket {
		p, now := l.lock()
		defer l.unlock(now)
		return p.advance(t, &l.state, &l.line, now)
	})
}

// Refund gives back what d took, for work that was not done after all. What time
// has already given back is not given again, so refunds never let the
// calls that stand exceed the limit; when in doubt a bucket gives back less.
// A refusal refunds nothing. Refund a decision at most once, to the
// limiter that made it.
func (l *single[S]) Refund(d Decision) {
	if d.cost == 0 {
		return
	}
	p, now := l.lock()
	p.refund(&l.state, now, d)
	l.line.wakeFirst()
	l.unlock(now)
}

// SetRate changes the rate, for waiters too. What was spent stays spent.
func (l *single[S]) SetRate(r Rate) error {
	return l.change(func(set *settings) { set.rate = r })
}

func (l *single[S]) change(edit func(*settings)) error {
	old, now := l.lock()
	defer l.unlock(now)
	set := old.settings
	edit(&set)
	p, err := l.build.checked(set, old)
	if err != nil || p.settings == old.settings {
		return err
	}
	p.adopt(&l.state, now, old.meter)
	l.policy.Store(p)
	l.line.wakeFirst()
	return nil
}
