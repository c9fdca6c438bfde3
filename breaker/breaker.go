package breaker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
)

// ErrOpen is the error of every call that a breaker refuses, whether it is open
// or half-open with all its probes under way.
var ErrOpen = errors.New("circuit breaker is open")

// status is all that a call needs to know of a breaker, in one atomic word: the
// state, three flags, and above them an epoch that every transition advances.
type status uint32

const (
	stateMask status = 1<<2 - 1
	forced    status = 1 << 2 // held until Reset
	timeSlow  status = 1 << 3 // calls are timed because SlowCall is set
	timeHangs status = 1 << 4 // calls are timed because Do saw one cancelled
	epochUnit status = 1 << 5
)

func (s status) state() State { return State(s & stateMask) }

func (s status) sameEpoch(other status) bool { return s^other < epochUnit }

// Breaker is a circuit breaker for one dependency. Make one with [New]. It is safe
// for concurrent use.
type Breaker struct {
	// These are read without mu. Except for the timeHangs flag, they are written
	// with it.
	word   atomic.Uint32 // a status
	gate   atomic.Int64  // unless closed, calls are refused until this time
	config atomic.Pointer[Config]
	origin time.Time // all other times are durations since this one

	successes counter

	mu       sync.Mutex // taken before the machine's own lock; released by unlock
	machine  *gobreaker.TwoStepCircuitBreaker[struct{}]
	slots    int // the Probes that machine was built for
	window   window
	probes   probes
	backoff  time.Duration // the latest, before jitter; 0 after a Reset
	closedAt time.Duration
	trips    uint64

	pending    []Event
	delivering bool
}

// New returns a closed breaker, or the error of [Config.Validate].
func New(c Config) (*Breaker, error) {
	b := &Breaker{origin: time.Now()}
	if err := b.Configure(c); err != nil {
		return nil, err
	}
	return b, nil
}

func (b *Breaker) now() time.Duration { return time.Since(b.origin) }

func (b *Breaker) status() status { return status(b.word.Load()) }

// wait returns how much longer the gate stays shut; not positive once it is open.
func (b *Breaker) wait(now time.Duration) time.Duration { return time.Duration(b.gate.Load()) - now }

func (b *Breaker) setFlag(flag status, on bool) {
	if on {
		b.word.Or(uint32(flag))
	} else {
		b.word.And(^uint32(flag))
	}
}

// Configure replaces the whole configuration, OnChange included, and keeps the
// state and the counts. After an error nothing has changed. A back-off under way
// is cut to the new MaxBackoff; a round of probes under way keeps its size.
func (b *Breaker) Configure(c Config) error {
	if err := c.Validate(); err != nil {
		return err
	}
	next := c.withDefaults()
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	b.advance(now)
	if old := b.config.Swap(next); old != nil {
		b.window.look(old, now, b.successes.load())
	}
	b.setFlag(timeSlow, next.SlowCall > 0)
	switch s := b.status(); {
	case s&forced != 0:
	case s.state() == Open:
		if b.slots != next.Probes {
			b.openMachine()
		}
		b.gate.Store(min(b.gate.Load(), int64(now+next.MaxBackoff)))
	case s.state() == HalfOpen:
		b.gateProbes()
	}
	return nil
}

// State returns the present state. An open breaker whose back-off is over turns
// half-open on being asked.
func (b *Breaker) State() State {
	if s := b.status(); s.state() != Open || s&forced != 0 || b.wait(b.now()) > 0 {
		return s.state()
	}
	b.mu.Lock()
	defer b.unlock()
	b.advance(b.now())
	return b.status().state()
}

// RetryAfter returns how long a refused caller should stay away, and 0 when a call
// would be let through. While probes are under way or the breaker is forced open
// nobody knows, and it suggests no more than Backoff and MaxBackoff respectively.
func (b *Breaker) RetryAfter() time.Duration {
	s := b.status()
	if s.state() == Closed {
		return 0
	}
	if s&forced != 0 {
		return b.config.Load().MaxBackoff
	}
	wait := max(b.wait(b.now()), 0)
	if s.state() == HalfOpen {
		return min(wait, b.config.Load().Backoff)
	}
	return wait
}

// Stats is a snapshot of a breaker.
type Stats struct {
	State  State
	Forced bool   // held by ForceOpen or ForceClose
	Trips  uint64 // how often it has gone from closed to open, other than by force

	// Calls and Failures are the verdicts in the window; probes are not among them.
	// Successes carry no time, so those since the last failure or snapshot are
	// taken to be spread evenly over that period.
	Calls, Failures uint64
}

// Stats returns a snapshot of b.
func (b *Breaker) Stats() Stats {
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	b.advance(now)
	b.window.look(b.config.Load(), now, b.successes.load())
	s, total := b.status(), b.window.total()
	return Stats{State: s.state(), Forced: s&forced != 0, Trips: b.trips, Calls: total.calls(), Failures: total.failures}
}

// Trip opens a closed breaker as failures would: it backs off, probes and recovers
// by itself. It does nothing in another state or to a forced breaker.
func (b *Breaker) Trip() {
	b.mu.Lock()
	defer b.unlock()
	b.trip(b.now(), CauseTrip)
}

// ForceOpen refuses every call until [Breaker.Reset] or [Breaker.ForceClose].
func (b *Breaker) ForceOpen() { b.override(status(Open)|forced, CauseForced) }

// ForceClose lets every call through until [Breaker.Reset] or [Breaker.ForceOpen].
// Outcomes are still counted.
func (b *Breaker) ForceClose() { b.override(status(Closed)|forced, CauseForced) }

// Reset ends any forcing, closes the breaker, and forgets the window, the back-off
// and the calls under way.
func (b *Breaker) Reset() { b.override(status(Closed), CauseReset) }

func (b *Breaker) override(to status, cause Cause) {
	b.mu.Lock()
	defer b.unlock()
	b.machine, b.backoff = nil, 0 // gobreaker has no manual control; the next trip builds another
	b.publish(b.now(), to, cause)
}
