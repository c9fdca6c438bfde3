package etcdlimit

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

var (
	errKeyed      = errors.New(`etcdlimit: the key must be ""; limits for each key need Redis`)
	errLeaseEnded = errors.New("the node's lease has ended")
)

// Limiter is one node's part of a limit. It implements [limiter.Shared] and is
// safe for concurrent use.
type Limiter struct {
	config share.Config
	status share.Status
	demand share.Demand
	bucket bucket
	origin time.Time

	// leaseEnd is a time, since origin, before which etcd will not end the
	// lease. It is zero until the node has joined.
	leaseEnd atomic.Int64

	ready     chan struct{} // closed once calls need not wait for a first share
	markReady func()

	stop     context.CancelFunc
	done     chan struct{}
	leaveErr error // set before done is closed
}

func start(s *Store, config share.Config, ttl time.Duration) *Limiter {
	l := &Limiter{config: config, origin: time.Now(), ready: make(chan struct{}), done: make(chan struct{})}
	l.bucket.config = &l.config
	l.markReady = sync.OnceFunc(func() { close(l.ready) })
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	m := newMember(l, s, ttl)
	go func() {
		defer close(l.done)
		m.run(ctx)
		l.leaveErr = m.leave()
	}()
	return l
}

func (l *Limiter) now() time.Duration { return time.Since(l.origin) }

// Take asks for n permits from this node's share. The key must be "".
//
// Remaining and RetryAfter describe the node's share as it is now. While etcd
// cannot be reached the Decision follows the failure policy, and the error
// matches [limiter.ErrStoreUnavailable].
func (l *Limiter) Take(ctx context.Context, key string, n int) (limiter.Decision, error) {
	if key != "" {
		return limiter.Decision{Never: true, RetryAfter: l.config.Rate.Per}, errKeyed
	}
	if d, ok := l.config.Obvious(n); ok {
		return d, nil
	}
	l.demand.Add(1, int64(n))
	err := l.awaitShare(ctx)
	now := l.now()
	if err == nil {
		err = l.status.Err()
	}
	if end := l.leaseEnd.Load(); err == nil && end != 0 && int64(now) > end {
		err = l.status.Fail(errLeaseEnded) // the process was paused
	}
	if err != nil {
		if d, ok := l.status.Fallback(l.config.OnFailure); ok {
			return d, err
		}
	}
	return l.bucket.take(now, n), err
}

// awaitShare holds back the first calls while the node joins.
func (l *Limiter) awaitShare(ctx context.Context) error {
	select {
	case <-l.ready:
		return nil
	default:
	}
	select {
	case <-l.ready:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(l.config.Timeout):
		if l.leaseEnd.Load() == 0 {
			_ = l.status.Fail(share.Timeout(l.config.Timeout)) // Take reads it back
		}
		l.markReady()
	}
	return nil
}

// Refund gives back what an allowed Take charged. Call it at most once for a
// Decision.
func (l *Limiter) Refund(_ string, d limiter.Decision) {
	if cost, _ := d.Receipt(); d.Allowed && cost > 0 {
		l.bucket.refund(cost)
	}
}

// Health reports how the limit and etcd are doing.
func (l *Limiter) Health() limiter.SharedHealth { return l.status.Health() }

// Close hands the node's share, and what was spent of it, to the other nodes.
// If etcd does not answer within a second it returns an error, and the share
// comes free when the lease ends. Later calls to Take follow the failure
// policy with no share.
func (l *Limiter) Close() error {
	l.stop()
	<-l.done
	return l.leaveErr
}
