package redislimit

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

// maxBatch bounds how long one script call keeps Redis from other clients.
const maxBatch = 256

// batch is the ops of one round trip. Whichever comes first finishes it: the
// reply, which must stop the timer to do so, or the timer.
type batch struct {
	ops   []op
	timer *time.Timer
	done  chan struct{}

	// Set before done is closed.
	results []result
	err     error
}

// notQueued is the op of a ticket from a batcher that is closed.
const notQueued = -1

// ticket is one call's place in a batch.
type ticket struct {
	*batch
	op   int
	call int64 // its position among the calls of that op
}

// batcher sends ops to Redis in order, one round trip at a time. Ops that
// arrive during a round trip make up the next, so a lone call never waits for
// company and a crowd shares the cost.
//
// Callers never touch the socket, because go-redis ignores their contexts
// there by default. That costs a lone caller two goroutine switches for each
// round trip. When a batch times out its sender is left behind to end when
// the client gives up, and the next op starts another.
type batcher struct {
	ctx      context.Context
	remote   *remote
	timeout  time.Duration
	fail     func(error) error // records a failure, and returns the error for callers
	finished func(*batch)      // runs before the batch's callers wake
	running  *sync.WaitGroup

	mu      sync.Mutex
	pending []*batch
	newest  *batch
	wake    chan struct{} // identifies the current sender; nil if there is none
	refusal *batch        // the answer to every op once the batcher is closed
}

// add queues o. A call joins the op before it if that asks for the same.
func (q *batcher) add(o op) ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusal != nil {
		return ticket{batch: q.refusal, op: notQueued}
	}
	if n := len(q.pending); n == 0 || len(q.pending[n-1].ops) == maxBatch {
		q.begin()
	}
	b := q.pending[len(q.pending)-1]
	if i := len(b.ops) - 1; i >= 0 && o.cost >= 0 && o.lease == nil {
		if last := &b.ops[i]; last.cost == o.cost && last.lease == nil && last.key == o.key {
			last.calls++
			return ticket{b, i, last.calls - 1}
		}
	}
	b.ops = append(b.ops, o)
	return ticket{b, len(b.ops) - 1, 0}
}

// begin opens a batch and sees that a sender will take it.
func (q *batcher) begin() {
	b := &batch{done: make(chan struct{})}
	b.timer = time.AfterFunc(q.timeout, func() { q.expire(b) })
	q.pending, q.newest = append(q.pending, b), b
	if q.wake == nil {
		wake := make(chan struct{}, 1)
		q.wake = wake
		q.running.Go(func() { q.send(wake) })
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// next returns the oldest batch, if there is one for this sender.
func (q *batcher) next(wake chan struct{}) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.wake != wake || len(q.pending) == 0 {
		return nil
	}
	b := q.pending[0]
	q.pending = slices.Delete(q.pending, 0, 1)
	return b
}

func (q *batcher) send(wake chan struct{}) {
	for range wake {
		for b := q.next(wake); b != nil; b = q.next(wake) {
			results, err := q.remote.apply(q.ctx, b.ops)
			if !b.timer.Stop() {
				continue
			}
			if err != nil {
				err = q.fail(err)
			}
			q.finish(b, results, err)
		}
	}
}

func (q *batcher) expire(b *batch) {
	err := q.fail(share.Timeout(q.timeout))
	q.abandon(err)
	q.finish(b, nil, err)
}

// abandon dismisses the sender and fails the batches that it has not sent.
func (q *batcher) abandon(err error) {
	q.mu.Lock()
	unsent := q.pending
	q.pending = nil
	if q.wake != nil {
		close(q.wake)
		q.wake = nil
	}
	q.mu.Unlock()
	for _, b := range unsent {
		if b.timer.Stop() {
			q.finish(b, nil, err)
		}
	}
}

// close refuses further ops with err, sends those that are queued, and
// dismisses the sender.
func (q *batcher) close(err error) {
	refusal := &batch{done: make(chan struct{}), err: err}
	close(refusal.done)
	q.mu.Lock()
	q.refusal = refusal
	last := q.newest
	q.mu.Unlock()
	if last != nil {
		<-last.done
	}
	q.abandon(err)
}

func (q *batcher) finish(b *batch, results []result, err error) {
	b.results, b.err = results, err
	q.finished(b)
	close(b.done)
}
