package etcdlimit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

// seat is a node's place in the cluster of one limit. All Limiters that a Store
// has open under one name use the same seat, so a reload, which opens the new
// limit and then closes the old, moves no share and needs no answer from etcd.
type seat struct {
	status share.Status
	demand share.Demand
	bucket bucket
	origin time.Time

	// leaseEnd is a time, since origin, before which etcd will not end the
	// lease. It is zero until the node has joined.
	leaseEnd atomic.Int64

	ready     chan struct{} // closed once calls need not wait for a first share
	markReady func()

	leave func() error
	// users is guarded by the Store's mutex. The rate of the first, the oldest,
	// is in force, so a reload that is abandoned changes nothing.
	users []*Limiter
}

// attach returns a Limiter on the seat for config's name, joining the cluster
// if there is no such seat.
func (s *Store) attach(config share.Config, ttl time.Duration) *Limiter {
	l := &Limiter{opened: config}
	l.close = sync.OnceValue(func() error {
		if last := s.detach(l); last {
			return l.leave()
		}
		return nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.seat = s.seats[config.Name]; l.seat == nil {
		l.seat = join(s, &l.opened, ttl)
		s.seats[config.Name] = l.seat
	}
	l.users = append(l.users, l)
	return l
}

func (s *Store) detach(l *Limiter) (last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.users = slices.DeleteFunc(l.users, func(user *Limiter) bool { return user == l })
	if len(l.users) == 0 {
		delete(s.seats, l.opened.Name)
		return true
	}
	l.bucket.configure(l.now(), &l.users[0].opened)
	return false
}

func join(store *Store, config *share.Config, ttl time.Duration) *seat {
	s := &seat{origin: time.Now(), ready: make(chan struct{})}
	s.bucket.config.Store(config)
	s.markReady = sync.OnceFunc(func() { close(s.ready) })
	ctx, stop := context.WithCancel(context.Background())
	m := newMember(s, store, ttl)
	left := make(chan error, 1)
	go func() {
		m.run(ctx)
		left <- m.handOver()
	}()
	s.leave = func() error {
		stop()
		return <-left
	}
	return s
}

func (s *seat) now() time.Duration { return time.Since(s.origin) }

// config returns the configuration in force.
func (s *seat) config() *share.Config { return s.bucket.config.Load() }

// awaitShare holds back the first calls while the node joins.
func (s *seat) awaitShare(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	default:
	}
	select {
	case <-s.ready:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.config().Timeout):
		if s.leaseEnd.Load() == 0 {
			_ = s.status.Fail(share.Timeout(s.config().Timeout)) // Take reads it back
		}
		s.markReady()
	}
	return nil
}
