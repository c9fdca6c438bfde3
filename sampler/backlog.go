package sampler

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// probeInterval bounds the cost of probing: two system calls and a wake-up each.
	probeInterval = 2 * time.Millisecond
	// probeSuspectAfter is the age at which a probe is checked for being lost. A
	// backlog drains far sooner once callers act on it.
	probeSuspectAfter = 2 * time.Second
	// A witness takes witnessTurns turns in the run queue, witnessPause apart. The
	// runtime polls the network at least once in each pause. A turn lets 61 local
	// goroutines run, so five outlast a processor's own queue of 256.
	witnessTurns = 16
	witnessPause = 10 * time.Millisecond
	// probeRetryAfter is the pause after a probe could not be sent.
	probeRetryAfter = time.Second
	// probingStopped is the state in which no probe is out and none is ever due.
	probingStopped = math.MaxInt64
)

var errProbeLost = errors.New("a probe has not come back")

// carrier takes probes through the network poller.
type carrier interface {
	// send starts a probe without blocking. It is safe during and after close.
	send() error
	// receive calls ready once, and then arrived whenever probes have come in,
	// until the carrier breaks or is closed. It always returns an error.
	receive(ready, arrived func()) error
	// parkTime is how long receive needs after an arrival before the next
	// probe is sure to pass through the poller.
	parkTime() time.Duration
	close() error
}

// Backlog measures how long work waits before any handler sees it.
//
// When the CPU is overloaded, requests queue in the kernel and in Go's run
// queues, where middleware cannot see them. Backlog sends a probe the same
// way: one byte to a goroutine that is parked in the network poller. The age
// of a probe that has not yet arrived tells how long the hidden queue is. A
// timer would not do, since its wake-up jumps the queue.
//
// Probes are started by calls to Age, one at a time, so an idle Backlog costs
// nothing. A late probe is believed however old it is. If probes cannot be sent,
// or one stays out while the run queue moves freely, Age returns 0 and Drain says
// why. A Backlog is safe for concurrent use.
type Backlog struct {
	// state is the time at which the next probe is due or, while one is out,
	// the bitwise complement of its start, which is negative. Every request
	// reads it, so the padding keeps other writes off its cache line.
	_     [120]byte
	state atomic.Int64
	_     [120]byte

	origin   time.Time
	carrier  carrier
	sendErr  atomic.Pointer[error] // why the latest probe could not be sent, or nil
	finished chan struct{}         // closed when the reader has returned
	close    func() error

	suspect, lost atomic.Int64   // the state of the latest probe that was each
	witnesses     sync.WaitGroup // added to under mu, unless closed

	mu      sync.Mutex
	reading BacklogReading // Probes, Min and Max since the last Drain
	total   time.Duration  // of those probes' delays
	broken  error          // why the reader returned
	closed  bool
}

// BacklogReading sums up the probes between two calls to [Backlog.Drain].
type BacklogReading struct {
	Probes         int           // how many came back
	Min, Max, Mean time.Duration // of their delays; 0 if there were none
	Outstanding    time.Duration // the age of the probe still out; 0 if there is none
	Err            error         // why the backlog cannot be measured at present
}

// NewBacklog starts the goroutine that receives probes; Close stops it. Times
// count from origin, which must come from time.Now.
//
// It fails on platforms with no network poller, and inside a testing/synctest
// bubble, whose clock would stand still while the goroutine waits.
func NewBacklog(origin time.Time) (*Backlog, error) {
	if origin == origin.Round(0) || time.Since(origin) < 0 { //nolint:staticcheck // only == sees the monotonic reading
		return nil, errors.New("sampler: backlog origin must be a past reading of the real, monotonic clock")
	}
	c, err := newCarrier()
	if err != nil {
		return nil, fmt.Errorf("sampler: backlog: %w", err)
	}
	return startBacklog(origin, c), nil
}

func startBacklog(origin time.Time, c carrier) *Backlog {
	b := &Backlog{origin: origin, carrier: c, finished: make(chan struct{})}
	b.close = sync.OnceValue(b.shutDown)
	ready := make(chan struct{})
	go func() {
		defer close(b.finished)
		err := c.receive(func() { close(ready) }, b.arrived)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.broken = err
		b.state.Store(probingStopped)
	}()
	select {
	case <-ready:
	case <-b.finished:
	}
	return b
}

// Age returns the age of the probe that is out, or 0 if there is none. The
// caller passes now, which is time.Since(origin). Age starts a probe if none
// is out and the last one started at least 2 ms ago. It never waits for one.
func (b *Backlog) Age(now time.Duration) time.Duration {
	if int64(now) < b.state.Load() {
		return 0
	}
	return b.ageOrProbe(now)
}

func (b *Backlog) ageOrProbe(now time.Duration) time.Duration {
	state := b.state.Load()
	if state < 0 {
		return b.ageOf(state, now)
	}
	if int64(now) < state || state == probingStopped {
		return 0
	}
	// The caller may have been descheduled since it read now, and that wait
	// is not the probe's.
	start := time.Since(b.origin)
	if out := ^int64(start); b.state.CompareAndSwap(state, out) && !b.send() {
		b.state.CompareAndSwap(out, int64(start+probeRetryAfter))
	}
	return 0
}

// ageOf returns the age of the probe whose state is out, or 0 if it is lost.
func (b *Backlog) ageOf(out int64, now time.Duration) time.Duration {
	age := max(now-time.Duration(^out), 0)
	if age < probeSuspectAfter {
		return age
	}
	if b.lost.Load() == out {
		return 0
	}
	// Later probes have lower states, so a stale caller starts no second witness.
	if last := b.suspect.Load(); out < last && b.suspect.CompareAndSwap(last, out) {
		b.send()
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.closed {
			b.witnesses.Go(func() { b.witness(out) })
		}
	}
	return age
}

// witness tells a lost probe from a late one by queueing behind it again and
// again. In a real backlog each turn takes as long as the backlog, and the probe
// arrives first.
func (b *Backlog) witness(out int64) {
	for range witnessTurns {
		time.Sleep(witnessPause)
		runtime.Gosched()
		if b.state.Load() != out {
			return
		}
	}
	b.lost.Store(out)
}

func (b *Backlog) send() bool {
	if err := b.carrier.send(); err != nil {
		failure := err // a copy, so that only this branch allocates
		b.sendErr.Store(&failure)
		return false
	}
	b.sendErr.Store(nil)
	return true
}

// arrived records the outstanding probe and allows the next.
func (b *Backlog) arrived() {
	b.mu.Lock()
	defer b.mu.Unlock()
	state := b.state.Load()
	if state >= 0 {
		return // the spare copy of a probe that was thought lost
	}
	start, now := time.Duration(^state), time.Since(b.origin)
	delay := now - start
	if b.reading.Probes == 0 || delay < b.reading.Min {
		b.reading.Min = delay
	}
	b.reading.Max = max(b.reading.Max, delay)
	b.reading.Probes++
	b.total += delay
	b.state.Store(int64(max(start+probeInterval, now+b.carrier.parkTime())))
}

// Drain returns what was measured since the last Drain. If a probe is lost, it
// reports that in Err and sends the probe again.
func (b *Backlog) Drain() BacklogReading {
	now := time.Since(b.origin)
	b.mu.Lock()
	r, total, err, closed, state := b.reading, b.total, b.broken, b.closed, b.state.Load()
	b.reading, b.total = BacklogReading{}, 0
	b.mu.Unlock()

	if r.Probes > 0 {
		r.Mean = total / time.Duration(r.Probes)
	}
	if closed {
		return r
	}
	if state < 0 {
		if b.lost.Load() != state {
			r.Outstanding = b.ageOf(state, now)
		} else {
			err = errProbeLost
			b.send()
		}
	}
	if sendErr := b.sendErr.Load(); err == nil && sendErr != nil {
		err = *sendErr
	}
	if err != nil {
		r.Err = fmt.Errorf("sampler: backlog: %w", err)
	}
	return r
}

// Close stops the goroutine, waits for it and frees the descriptors. Age
// returns 0 from then on. Further calls return what the first did.
func (b *Backlog) Close() error { return b.close() }

func (b *Backlog) shutDown() error {
	b.mu.Lock()
	b.closed = true
	b.state.Store(probingStopped)
	b.mu.Unlock()

	err := b.carrier.close()
	<-b.finished
	b.witnesses.Wait()
	if err != nil {
		return fmt.Errorf("sampler: closing backlog: %w", err)
	}
	return nil
}
