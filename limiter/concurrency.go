package limiter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// ErrQueueFull means that there was no room to wait, or that the caller's
	// place in the queue was taken away.
	ErrQueueFull = errors.New("limiter: queue is full")
	// ErrQueueTimeout means that no slot came free within MaxWait.
	ErrQueueTimeout = errors.New("limiter: timed out in the queue")

	errQueueTooLong = fmt.Errorf("limiter: waiting for a slot would end in %w", context.DeadlineExceeded)
)

// ConcurrencyConfig describes a [Concurrency] limiter.
type ConcurrencyConfig struct {
	// Limit is the number of slots. It has no default: 0 is an error, so that
	// a forgotten field cannot refuse all traffic. math.MaxInt32 or more is in
	// effect unlimited.
	Limit int
	// Queue is the most callers that may wait for a slot. With 0 nobody waits.
	Queue int
	// MaxWait is the longest a caller waits. With 0 it waits until its context ends.
	MaxWait time.Duration
	// NewestFirst serves the latest arrival of a priority first, which keeps
	// served calls quick while a queue stands. The default is oldest first.
	NewestFirst bool
}

func (cfg ConcurrencyConfig) validate() error {
	switch {
	case cfg.Limit < 1:
		return fmt.Errorf("limiter: Limit must be at least 1, got %d", cfg.Limit)
	case cfg.Queue < 0:
		return fmt.Errorf("limiter: Queue must not be negative, got %d", cfg.Queue)
	case cfg.MaxWait < 0:
		return fmt.Errorf("limiter: MaxWait must not be negative, got %v", cfg.MaxWait)
	}
	return nil
}

// ConcurrencyStats is the state of a [Concurrency] limiter at one moment.
type ConcurrencyStats struct {
	Limit      int           // at most math.MaxInt32
	InFlight   int           // slots held; above Limit for a while after Limit is lowered
	Queued     int           // callers waiting
	OldestWait time.Duration // of the caller that has waited longest; 0 if nobody waits
}

// slotState packs all that the lock-free paths need into one word. From the
// low end: 31 bits of slots in use, 31 bits of limit, and two flags.
//
// It changes by compare-and-swap rather than by add-and-undo, whose passing
// overcount would refuse callers while a slot is free.
type slotState uint64

const (
	slotCountBits = 31
	// slotsAwaited is set exactly while the queue holds a waiter. The word
	// then changes only under the mutex, so nobody can overtake the queue.
	slotsAwaited slotState = 1 << 62
	// slotsUnqueued is set while Queue is 0, so that Wait refuses without the mutex.
	slotsUnqueued slotState = 1 << 63
)

func (s slotState) inFlight() int { return int(s & math.MaxInt32) }
func (s slotState) limit() int    { return int(s >> slotCountBits & math.MaxInt32) }
func (s slotState) awaited() bool { return s&slotsAwaited != 0 }
func (s slotState) hasRoom() bool { return s.inFlight() < s.limit() }

// Concurrency limits how many calls run at once, with an optional bounded
// queue ordered by priority. Every successful Allow, Wait or WaitPriority
// takes one slot, which the caller must give back with Release.
//
// It is safe for concurrent use and needs no closing. The zero value is not
// usable; call [NewConcurrency].
type Concurrency struct {
	// The padding gives state a cache line, and the line prefetched with it, to itself.
	_     [120]byte
	state atomic.Uint64 // a slotState
	_     [120]byte

	origin time.Time
	spare  sync.Pool // of *slotWaiter; per limiter, as channels cannot leave a synctest bubble

	mu     sync.Mutex
	config ConcurrencyConfig
	queue  slotQueue
	pace   slotPace
	expiry *time.Timer // fires no later than the oldest waiter's MaxWait; made on first need
}

// NewConcurrency returns a limiter with all its slots free.
func NewConcurrency(cfg ConcurrencyConfig) (*Concurrency, error) {
	c := &Concurrency{origin: time.Now()}
	c.spare.New = func() any { return &slotWaiter{woken: make(chan struct{}, 1)} }
	if err := c.Configure(cfg); err != nil {
		return nil, err
	}
	return c, nil
}

// Allow takes a slot if one is free and nobody is waiting.
func (c *Concurrency) Allow() bool {
	for {
		s := slotState(c.state.Load())
		if s.awaited() || !s.hasRoom() {
			return false
		}
		if c.swap(s, s+1) {
			return true
		}
	}
}

// Wait is [Concurrency.WaitPriority] with the middle priority, 8.
func (c *Concurrency) Wait(ctx context.Context) error {
	return c.WaitPriority(ctx, slotPriorities/2)
}

// WaitPriority takes a slot, waiting for one if it must. Priorities run from
// 0 to 15, and higher ones are served first.
//
// A caller that finds the queue full takes the place of the oldest waiter of
// the lowest priority, if that is below its own or, with NewestFirst, equal to
// it. Whichever of the two loses gets [ErrQueueFull]. A caller that has waited
// for MaxWait gets [ErrQueueTimeout], and one whose context is over gets
// ctx.Err(), even if a slot is free. After an error the caller holds no slot.
//
// A caller whose deadline is plainly out of reach, at the pace at which the queue
// has been moving, gets an error matching [context.DeadlineExceeded] at once.
func (c *Concurrency) WaitPriority(ctx context.Context, priority int) error {
	if priority < 0 || priority >= slotPriorities {
		return fmt.Errorf("limiter: priority must be from 0 to %d, got %d", slotPriorities-1, priority)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.Allow() {
		return nil
	}
	if slotState(c.state.Load())&slotsUnqueued != 0 {
		return ErrQueueFull
	}
	w, err := c.join(ctx, priority)
	if w == nil {
		return err
	}
	return c.await(ctx, w)
}

// Release gives a slot back, straight to the next waiter if there is one.
//
// Slots are counted, not named. A surplus Release does nothing when no slot is
// held, so it never raises the limit; while others hold slots it passes for
// one of theirs.
func (c *Concurrency) Release() {
	for {
		s := slotState(c.state.Load())
		switch {
		case s.inFlight() == 0:
			return
		case s.awaited():
			if c.handOver() {
				return
			}
		case c.swap(s, s-1):
			return
		}
	}
}

// Configure replaces the settings, also for those already waiting. A higher
// Limit admits waiters at once, and a lower one takes effect as slots come
// back. A smaller Queue refuses the surplus, lowest priority and oldest first.
// MaxWait counts from each waiter's arrival. After an error nothing has changed.
func (c *Concurrency) Configure(cfg ConcurrencyConfig) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cfg == c.config {
		return nil
	}
	if cfg.Limit > c.config.Limit {
		c.pace = slotPace{since: time.Since(c.origin)} // it is about to quicken
	}
	c.config = cfg

	settings := slotState(min(cfg.Limit, math.MaxInt32)) << slotCountBits
	if cfg.Queue == 0 {
		settings |= slotsUnqueued
	}
	for {
		s := slotState(c.state.Load())
		if c.swap(s, s&(slotsAwaited|math.MaxInt32)|settings) {
			break
		}
	}

	c.admitWaiters()
	c.expireWaiters()
	for c.queue.size > cfg.Queue {
		c.dismiss(c.queue.weakest(), ErrQueueFull)
	}
	return nil
}

// Stats returns the present state. It takes no lock while nobody waits.
func (c *Concurrency) Stats() ConcurrencyStats {
	s := slotState(c.state.Load())
	if !s.awaited() {
		return ConcurrencyStats{Limit: s.limit(), InFlight: s.inFlight()}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s = slotState(c.state.Load())
	stats := ConcurrencyStats{Limit: s.limit(), InFlight: s.inFlight(), Queued: c.queue.size}
	if w := c.queue.oldest(); w != nil {
		stats.OldestWait = time.Since(c.origin) - w.arrived
	}
	return stats
}

func (c *Concurrency) swap(from, to slotState) bool {
	return c.state.CompareAndSwap(uint64(from), uint64(to))
}
