package adaptive

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

const ms = time.Millisecond

var (
	bg        = context.Background()
	errBroken = errors.New("broken")
	errBusy   = Overloaded(errors.New("busy"), 0)
)

func perSecond(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Second} }
func perMinute(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Minute} }
func perHour(n int) limiter.Rate   { return limiter.Rate{Count: n, Per: time.Hour} }

// rig is a runtime on a made-up machine with one core, so that the real one's
// load decides nothing.
type rig struct {
	*Runtime
	burnt    atomic.Int64 // CPU time
	heap     atomic.Int64 // percent of the memory limit
	noCPU    atomic.Bool
	readings atomic.Int64
}

// unstarted returns a rig with no goroutine, which a test may tick by hand.
func unstarted(t testing.TB, config Config) *rig {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	rt, err := newRuntime(config)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{Runtime: rt}
	rt.process.readCPU = func() (sampler.CPUReading, error) {
		if r.readings.Add(1); r.noCPU.Load() {
			return sampler.CPUReading{Cores: 1}, errBroken
		}
		return sampler.CPUReading{Used: time.Duration(r.burnt.Load()), Cores: 1}, nil
	}
	rt.process.readMemory = func() (sampler.MemoryReading, error) {
		return sampler.MemoryReading{Live: uint64(r.heap.Load()), Limit: 100}, nil
	}
	return r
}

func started(t testing.TB, config Config) *rig {
	t.Helper()
	r := unstarted(t, config)
	r.start()
	t.Cleanup(func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// inBubble runs a test in virtual time, on a runtime whose guard "g" has the policy.
func inBubble(t *testing.T, p Policy, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, started(t, only(p))) })
}

func only(p Policy) Config { return Config{Guards: map[string]Policy{"g": p}} }

func (r *rig) reload(t testing.TB, config Config) {
	t.Helper()
	if err := r.Reload(config, "next"); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) announced(kind Kind, text string) bool {
	for _, e := range r.Events() {
		if e.Kind == kind && strings.Contains(e.Text, text) {
			return true
		}
	}
	return false
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func between[T int | uint64 | int64 | float64 | time.Duration](t testing.TB, what string, got, least, most T) {
	t.Helper()
	if inRange := got >= least && got <= most; !inRange {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func refusedFor(t testing.TB, err error, reason Reason) Rejection {
	t.Helper()
	r, ok := errors.AsType[*Rejection](err)
	if !ok || r.Reason != reason || !errors.Is(err, ErrRejected) {
		t.Fatalf("got %v, want a refusal for %v", err, reason)
	}
	return *r
}

func hold(t testing.TB, g *Guard) *Permit {
	t.Helper()
	p, err := g.Acquire(bg)
	if err != nil {
		t.Fatal(err)
	}
	return &p
}

func acquireAndEnd(g *Guard) error {
	p, err := g.Acquire(bg)
	p.Done(nil)
	return err
}

// once makes one call that succeeds at once if it is admitted.
func once(ctx context.Context, g *Guard, req Request) (Verdict, error) {
	p, v, err := g.AcquireFor(ctx, req)
	p.Done(nil)
	return v, err
}

// passes returns how many of n calls, made at one instant, are admitted.
func passes(g *Guard, n int, req Request) (admitted int) {
	for range n {
		if _, err := once(bg, g, req); err == nil {
			admitted++
		}
	}
	return admitted
}

type work func(context.Context) error

func run(ctx context.Context, g *Guard, w work) error {
	_, err := Do(ctx, g, func(ctx context.Context) (struct{}, error) { return struct{}{}, w(ctx) }, nil)
	return err
}

func returns(err error) work { return func(context.Context) error { return err } }

func takes(d time.Duration) work {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func hangs(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

// pool is a bottleneck of 20 ms a call, whose waiters leave with their callers.
func pool(size int) work {
	slots := make(chan struct{}, size)
	return func(ctx context.Context) error {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		time.Sleep(20*ms - 7*time.Microsecond) // or calls end exactly at ticks, in an order left to chance
		<-slots
		return nil
	}
}

// stream is open-loop Poisson traffic whose callers give up after a second.
type stream struct {
	guard    *Guard
	rate     float64
	priority degrade.Priority
	request  Request
	work     work

	offered, served, refused atomic.Int64
}

func (s *stream) share() float64 { return float64(s.served.Load()) / float64(s.offered.Load()) }

// drive runs the streams together for d, counts afresh, and waits for their calls.
func drive(d time.Duration, streams ...*stream) { launch(d, streams...).Wait() }

func launch(d time.Duration, streams ...*stream) *sync.WaitGroup {
	var calls sync.WaitGroup
	end := time.Now().Add(d)
	for i, s := range streams {
		s.offered.Store(0)
		s.served.Store(0)
		s.refused.Store(0)
		random := rand.New(rand.NewPCG(uint64(i), uint64(end.UnixNano())))
		calls.Go(func() {
			for {
				time.Sleep(min(time.Duration(random.ExpFloat64()/s.rate*float64(time.Second)), time.Until(end)))
				if !time.Now().Before(end) {
					return
				}
				s.offered.Add(1)
				calls.Go(s.call)
			}
		})
	}
	return &calls
}

func (s *stream) call() {
	ctx, cancel := context.WithTimeout(degrade.WithPriority(bg, s.priority), time.Second)
	defer cancel()
	p, _, err := s.guard.AcquireFor(ctx, s.request)
	if err != nil {
		s.refused.Add(1)
		return
	}
	err = s.work(ctx)
	if p.Done(err); err == nil {
		s.served.Add(1)
	}
}

// settled runs the streams for warmUp and then for d more, counting only the latter.
func settled(warmUp, d time.Duration, streams ...*stream) {
	earlier := make([]*stream, len(streams))
	for i, s := range streams {
		earlier[i] = &stream{guard: s.guard, rate: s.rate, priority: s.priority, request: s.request, work: s.work}
	}
	defer launch(warmUp, earlier...).Wait()
	time.Sleep(warmUp)
	drive(d, streams...)
}

func totalOf(byReason [Reasons]ByPriority) (n uint64) {
	for _, counts := range byReason {
		n += counts.Total()
	}
	return n
}
