package storm

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	bystanderWait = 10 * ms

	// maxHeld stands in for the container's hard limit: past it a request fails,
	// where a real process would be killed.
	maxHeld = 512 << 20
)

var errOutOfMemory = errors.New("out of memory")

// Workload is the service under load. It is an http.Handler.
type Workload struct {
	work   Work
	speed  float64
	normal func() float64 // draws from the standard normal distribution
	pool   chan struct{}
	inside atomic.Int64
}

// NewWorkload returns the service that spec describes.
func NewWorkload(spec Spec) *Workload {
	w := &Workload{work: spec.Scenario.Work, speed: spec.Speed, normal: rand.NormFloat64}
	if w.work.Pool > 0 {
		w.pool = make(chan struct{}, w.work.Pool)
	}
	if spec.EvenCosts {
		var n atomic.Int64
		w.normal = func() float64 {
			_, u := math.Modf(float64(n.Add(1)) * math.Phi)
			return math.Sqrt2 * math.Erfinv(2*u-1)
		}
	}
	return w
}

// Do does the work of one request. A request that is queued for the pool or
// held up by thrashing leaves when ctx ends; all other work runs to its end,
// wanted or not.
func (w *Workload) Do(ctx context.Context, r Request) error {
	factor := w.work.factor(w.normal())
	if r.Route == Bystander {
		time.Sleep(scale(bystanderWait, factor))
		return nil
	}
	inside := w.inside.Add(1)
	defer w.inside.Add(-1)
	if inside*int64(w.work.Alloc) > maxHeld {
		return errOutOfMemory
	}
	held := allocate(w.work.Alloc)
	defer runtime.KeepAlive(held)

	half := int(w.work.CPU.Seconds() * factor * w.speed / 2)
	compute(half)
	if err := w.wait(ctx, scale(w.work.wait(r), factor), inside); err != nil {
		return err
	}
	compute(half)
	return nil
}

func (w *Workload) wait(ctx context.Context, d time.Duration, inside int64) error {
	if w.work.Thrash > 0 {
		k := max(float64(inside)/float64(w.work.Thrash), 1)
		select {
		case <-time.After(scale(d, k*(1+(k-1)/8))):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if w.pool != nil {
		select {
		case w.pool <- struct{}{}:
			defer func() { <-w.pool }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	time.Sleep(d)
	return nil
}

// A node is about a kilobyte that the collector has to trace.
type node struct {
	next *node
	_    [1000]byte
}

func allocate(size int) (head *node) {
	for range size >> 10 {
		head = &node{next: head}
	}
	return head
}

// compute does a fixed amount of arithmetic. Unlike a spin on the clock, it
// takes longer when it has to share a core.
//
//go:noinline
func compute(rounds int) {
	x := uint64(rounds) | 1
	for range rounds {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	if x == 0 { // using the result keeps the compiler from dropping the loop
		panic("storm: xorshift reached zero")
	}
}

// calibrate returns the rounds of compute that one core does in a second. It
// takes the best of many short trials, since interruptions only add time.
func calibrate() float64 {
	const rounds, trials = 1 << 20, 25
	best := time.Duration(math.MaxInt64)
	for range trials {
		// A coarse clock is read as it ticks, so that no part of a tick goes uncounted.
		start := time.Now()
		for tick := start; start.Equal(tick); {
			start = time.Now()
		}
		n := 0
		for ; time.Since(start) < ms; n++ {
			compute(rounds)
		}
		if n > 0 {
			best = min(best, time.Since(start)/time.Duration(n))
		}
	}
	return rounds / best.Seconds()
}
