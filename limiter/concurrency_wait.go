package limiter

import (
	"context"
	"time"
)

// join queues the caller. With no waiter to return, the matter is settled
// already: a slot was taken after all, or the error says why not.
func (c *Concurrency) join(ctx context.Context, priority int) (*slotWaiter, error) {
	deadline, hasDeadline := ctx.Deadline()
	c.mu.Lock()
	defer c.mu.Unlock()

	// The flag goes up only on a word that shows no room, so a racing Release
	// either is seen here or sees the flag.
	for c.queue.size == 0 {
		if c.Allow() {
			return nil, nil
		}
		if c.config.Queue == 0 {
			return nil, ErrQueueFull
		}
		if s := slotState(c.state.Load()); !s.hasRoom() && c.swap(s, s|slotsAwaited) {
			break
		}
	}

	var displaced *slotWaiter
	if c.queue.size >= c.config.Queue {
		displaced = c.queue.weakest()
		if displaced.priority > priority || displaced.priority == priority && !c.config.NewestFirst {
			return nil, ErrQueueFull
		}
	}

	now := time.Since(c.origin)
	if c.queue.size == 0 {
		c.pace = slotPace{since: now}
	} else if hasDeadline {
		ahead := c.queue.ahead(priority, c.config.NewestFirst)
		if c.pace.rulesOut(now, deadline.Sub(c.origin), ahead, c.config.Limit) {
			return nil, errQueueTooLong
		}
	}

	w := c.spare.Get().(*slotWaiter)
	w.priority, w.arrived = priority, now
	c.queue.push(w)
	if c.queue.size == 1 && c.config.MaxWait > 0 {
		c.expireIn(c.config.MaxWait)
	}
	if displaced != nil {
		c.dismiss(displaced, ErrQueueFull)
	}
	return w, nil
}

// await blocks until w is dismissed or ctx ends, and then recycles w.
func (c *Concurrency) await(ctx context.Context, w *slotWaiter) error {
	select {
	case <-w.woken:
	case <-ctx.Done():
		verdict := ctx.Err()
		c.mu.Lock()
		if w.queued {
			c.dismiss(w, verdict)
		}
		c.mu.Unlock()
		<-w.woken
	}
	verdict := w.verdict
	c.spare.Put(w)

	if verdict == nil {
		// A slot that arrives as its caller gives up goes on to the next.
		if verdict = ctx.Err(); verdict != nil {
			c.Release()
		}
	}
	return verdict
}

// handOver releases a slot in favour of the queue. It does nothing and
// returns false if the last waiter has left meanwhile.
func (c *Concurrency) handOver() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queue.size == 0 {
		return false
	}
	if s := slotState(c.state.Load()); s.inFlight() > s.limit() {
		c.state.Store(uint64(s - 1)) // the limit was lowered: retire the slot
	} else {
		c.pace.served++
		c.dismiss(c.queue.next(c.config.NewestFirst), nil)
	}
	return true
}

func (c *Concurrency) onExpiry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expireWaiters()
}

// The methods below need c.mu held.

// admitWaiters fills the free slots from the queue.
func (c *Concurrency) admitWaiters() {
	for c.queue.size > 0 && slotState(c.state.Load()).hasRoom() {
		c.state.Add(1)
		c.dismiss(c.queue.next(c.config.NewestFirst), nil)
	}
}

// expireWaiters refuses those who have waited for MaxWait and sets the timer
// for the next. It is harmless to call early, so one timer serves the whole
// queue and is left alone when the oldest waiter goes for another reason.
func (c *Concurrency) expireWaiters() {
	if c.queue.size == 0 || c.config.MaxWait == 0 {
		return
	}
	now := time.Since(c.origin)
	for w := c.queue.oldest(); w != nil; w = c.queue.oldest() {
		if left := c.config.MaxWait - (now - w.arrived); left > 0 {
			c.expireIn(left)
			return
		}
		c.dismiss(w, ErrQueueTimeout)
	}
}

func (c *Concurrency) expireIn(d time.Duration) {
	if c.expiry == nil {
		c.expiry = time.AfterFunc(d, c.onExpiry)
		return
	}
	c.expiry.Reset(d)
}

// dismiss is the one way out of the queue. A nil verdict grants a slot, which
// must be counted already. The waiter is no longer ours once it is woken.
func (c *Concurrency) dismiss(w *slotWaiter, verdict error) {
	c.queue.remove(w)
	if c.queue.size == 0 {
		c.state.And(^uint64(slotsAwaited))
		if c.expiry != nil {
			c.expiry.Stop()
		}
	}
	w.verdict = verdict
	w.woken <- struct{}{}
}
