package redislimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

// Limiter is one node's handle on a limit. It implements [limiter.Shared] and
// is safe for concurrent use.
type Limiter struct {
	config   share.Config
	status   share.Status
	remote   *remote
	queue    batcher
	leases   *leases // nil in exact mode
	fallback *fallback
	demand   share.Demand

	running sync.WaitGroup // the goroutines that may be waiting on the client
	close   func()
	heir    atomic.Pointer[Limiter] // decides once this one is closed; may be nil
}

func start(s *Store, config share.Config) (*Limiter, error) {
	l := &Limiter{config: config}
	standing := s.memory.Recall(&l.config)
	l.status.SetNodes(standing.Nodes)
	l.demand.Seed(standing.Load)
	var err error
	if l.fallback, err = newFallback(&l.config, standing.Share); err != nil {
		return nil, err
	}
	l.remote = newRemote(s.client, &l.config)
	ctx, cancel := context.WithCancel(context.Background())
	l.queue = batcher{
		ctx: ctx, remote: l.remote, timeout: config.Timeout,
		fail: l.status.Fail, finished: l.finished, running: &l.running,
	}
	if config.Leased {
		l.leases = newLeases(l)
	}
	k := &keeper{Limiter: l, memory: &s.memory}
	keeping, stopKeeping := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		k.run(keeping)
	}()
	l.close = sync.OnceFunc(func() {
		stopKeeping()
		<-stopped
		if heir := s.limits.remove(l); heir != nil {
			l.heir.Store(heir)
			heir.fallback.inherit(l.fallback.settle())
		}
		k.leave(ctx)
		cancel()
		l.awaitGoroutines()
	})
	s.limits.add(l)
	return l, nil
}

// Take asks for n permits under key, which may be any bytes. A cost of zero
// reports what is left.
//
// If Redis fails or ctx ends first, the Decision follows the failure policy,
// and the error matches [limiter.ErrStoreUnavailable] or is the context's.
func (l *Limiter) Take(ctx context.Context, key string, n int) (limiter.Decision, error) {
	return l.take(ctx, shorten(key), n)
}

func (l *Limiter) take(ctx context.Context, key string, n int) (limiter.Decision, error) {
	err := l.status.Err() // before the heir, which is set before the status closes
	if heir := l.heir.Load(); heir != nil {
		return heir.take(ctx, key, n)
	}
	if d, ok := l.config.Obvious(n); ok {
		return d, nil
	}
	var held *lease
	if err == nil && l.leases != nil {
		if held = l.leases.find(key); held != nil {
			if d, ok := l.leases.take(held, int64(n)); ok {
				return d, nil
			}
		}
	}
	l.demand.Add(1, int64(n))
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return l.withoutRedis(key, n, true), err
	}

	t := l.queue.add(op{key: key, cost: int64(n), calls: 1})
	if heir := l.heir.Load(); heir != nil && t.op == notQueued {
		return heir.take(ctx, key, n)
	}
	if err := t.wait(ctx); err != nil {
		return l.withoutRedis(key, n, false), err
	}
	d := t.decision()
	if !d.Allowed && held != nil {
		// The lease may just have taken the permits that this call missed.
		if leased, ok := l.leases.spend(held, int64(n)); ok {
			return leased, nil
		}
	}
	return d, nil
}

func (t ticket) wait(ctx context.Context) error {
	ended := ctx.Done()
	if ended == nil {
		<-t.done
		return t.err
	}
	select {
	case <-t.done:
		return t.err
	case <-ended:
		return ctx.Err()
	}
}

// decision returns this call's part of the answer to its op.
func (t ticket) decision() limiter.Decision {
	r, cost := t.results[t.op], t.ops[t.op].cost
	if t.call >= r.granted {
		return limiter.Decision{Remaining: int(r.remaining), Reset: r.reset, RetryAfter: r.wait}
	}
	later := r.granted - 1 - t.call
	d := limiter.Decision{Allowed: true, Remaining: int(r.remaining + later*cost), Reset: r.reset}
	return d.WithReceipt(int(cost), r.stamp)
}

// withoutRedis applies the failure policy. A call that was queued may have
// been charged in Redis, so only an unsent one is charged there later.
func (l *Limiter) withoutRedis(key string, n int, unsent bool) limiter.Decision {
	if d, ok := l.status.Fallback(l.config.OnFailure); ok {
		return d
	}
	d := l.fallback.take(key, n, unsent)
	cost, stamp := d.Receipt()
	return d.WithReceipt(-cost, stamp) // the sign tells Refund who decided
}

// finished learns from a batch before its callers do.
func (l *Limiter) finished(b *batch) {
	if l.config.OnFailure == limiter.FailFairShare {
		for i, r := range b.results {
			if o := b.ops[i]; o.cost >= 0 {
				l.fallback.mirror(o.key, r.remaining)
			}
		}
	}
	if l.leases != nil {
		l.leases.finished(b)
	}
}

// Refund gives back what an allowed Take charged. Call it at most once for a
// Decision. It does not wait for Redis, but this node's later calls see it. A
// refund that Redis cannot take at once is dropped.
func (l *Limiter) Refund(key string, d limiter.Decision) {
	if heir := l.heir.Load(); heir != nil {
		heir.Refund(key, d)
		return
	}
	cost, stamp := d.Receipt()
	if !d.Allowed || cost == 0 {
		return
	}
	key = shorten(key)
	switch {
	case cost < 0:
		l.fallback.refund(key, d.WithReceipt(-cost, stamp))
	case l.leases != nil && l.leases.refund(key, int64(cost)):
	default:
		l.giveBack(key, int64(cost), stamp)
	}
}

func (l *Limiter) giveBack(key string, permits, stamp int64) {
	if permits > 0 && l.status.Err() == nil {
		l.queue.add(op{key: key, cost: -permits, stamp: stamp})
	}
}

// Health reports how the limit and Redis are doing.
func (l *Limiter) Health() limiter.SharedHealth { return l.status.Health() }

// Close returns unused leases and leaves the cluster, waiting for Redis no more
// than a few times the Timeout. A command that Redis has left unanswered ends
// when the client times out or is closed. Later calls to Take follow the
// failure policy. The error is always nil, as all that is left behind expires.
//
// If the same name and algorithm are still open on the [Store], later calls go
// to that limit instead, so a reload harms no call that is under way.
func (l *Limiter) Close() error {
	l.close()
	return nil
}

func (l *Limiter) awaitGoroutines() {
	idle := make(chan struct{})
	go func() {
		l.running.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(l.config.Timeout):
	}
}
