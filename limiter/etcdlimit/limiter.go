package etcdlimit

import (
	"context"
	"errors"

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
	*seat
	opened share.Config // what this handle was opened with
	close  func() error
}

// Take asks for n permits from this node's share. The key must be "".
//
// Remaining and RetryAfter describe the node's share as it is now. While etcd
// cannot be reached the Decision follows the failure policy, and the error
// matches [limiter.ErrStoreUnavailable].
func (l *Limiter) Take(ctx context.Context, key string, n int) (limiter.Decision, error) {
	if key != "" {
		return limiter.Decision{Never: true, RetryAfter: l.opened.Rate.Per}, errKeyed
	}
	if d, ok := l.opened.Obvious(n); ok {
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
		if d, ok := l.status.Fallback(l.opened.OnFailure); ok {
			return d, err
		}
	}
	return l.bucket.take(now, n), err
}

// Refund gives back what an allowed Take charged, unless time has given it back
// already. Call it at most once for a Decision.
func (l *Limiter) Refund(_ string, d limiter.Decision) {
	if cost, _ := d.Receipt(); d.Allowed && cost > 0 {
		l.bucket.refund(l.now(), d)
	}
}

// Health reports how the limit and etcd are doing.
func (l *Limiter) Health() limiter.SharedHealth { return l.status.Health() }

// Close hands the node's share, and what was spent of it, to the other nodes.
// If etcd does not answer within a second it returns an error, and the share
// comes free when the lease ends. Later calls to Take follow the failure
// policy with no share.
//
// If the name is still open on the same [Store], the share stays with the node,
// and calls that are under way on this Limiter are decided from it as usual.
func (l *Limiter) Close() error { return l.close() }
