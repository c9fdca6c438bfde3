package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

// A call is one caller's request and what came of it.
type call struct {
	id       int
	critical bool
	due      time.Duration // since the start of the trial, as is ended
	ended    time.Duration
	lag      time.Duration // from due until the generator got to it

	sent     bool // the guard let it through
	served   bool // with the real answer, in time
	answered bool // served, or given the fallback
	open     bool // refused by an open breaker
}

func (c call) failed() bool { return c.sent && !c.served }

// calls are in order of when they were due.
type calls []call

func (cs calls) between(from, to time.Duration) calls {
	return cs.where(func(c call) bool { return from <= c.due && c.due < to })
}

func (cs calls) where(keep func(call) bool) (kept calls) {
	for _, c := range cs {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (cs calls) count(match func(call) bool) float64 { return float64(len(cs.where(match))) }

// percent is NaN when there are no calls.
func (cs calls) percent(match func(call) bool) float64 {
	return 100 * cs.count(match) / float64(len(cs))
}

func sent(c call) bool   { return c.sent }
func served(c call) bool { return c.served }

func (cs calls) lagP99() float64 {
	if len(cs) == 0 {
		return math.NaN()
	}
	lags := make([]float64, len(cs))
	for i, c := range cs {
		lags[i] = 1000 * c.lag.Seconds()
	}
	slices.Sort(lags)
	return lags[len(lags)*99/100]
}

// A phase is a stretch of steady load.
type phase struct {
	until time.Duration
	rate  float64 // calls a second
}

// A trial is one run of one scenario with one guard.
type trial struct {
	guard    guard
	rng      *rand.Rand
	start    time.Time
	calls    calls
	cleanups []func()

	mu  sync.Mutex
	log []logLine
}

type logLine struct {
	at   time.Time
	text string
}

func newTrial(g guard, seed uint64) *trial {
	return &trial{guard: g, rng: rand.New(rand.NewPCG(seed, 0)), start: time.Now()}
}

func (t *trial) now() time.Duration { return time.Since(t.start) }

func (t *trial) cleanup(fn func()) { t.cleanups = append(t.cleanups, fn) }

func (t *trial) close() {
	for _, fn := range slices.Backward(t.cleanups) {
		fn()
	}
}

// offer makes each call when it is due, whatever became of the earlier ones.
// Their deadline bounds how many are under way.
func (t *trial) offer(phases []phase, critical float64, do func(context.Context, *call)) {
	var due time.Duration
	for _, p := range phases {
		for {
			if due += time.Duration(t.rng.ExpFloat64() / p.rate * float64(time.Second)); due >= p.until {
				break
			}
			t.calls = append(t.calls, call{id: len(t.calls), due: due, critical: t.rng.Float64() < critical})
		}
		due = p.until
	}
	var running sync.WaitGroup
	for i := range t.calls {
		c := &t.calls[i]
		time.Sleep(c.due - t.now())
		running.Go(func() {
			ctx, cancel := context.WithDeadline(context.Background(), t.start.Add(c.due+storm.GiveUp))
			defer cancel()
			c.lag = t.now() - c.due
			do(ctx, c)
			c.ended = t.now()
		})
	}
	running.Wait()
}

// logger keeps every decision for the timeline.
func (t *trial) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(t, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

// Write takes one line of the log.
func (t *trial) Write(line []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.log = append(t.log, logLine{time.Now(), string(line)})
	return len(line), nil
}

func (t *trial) writeTimeline(w io.Writer) {
	const step = 500 * time.Millisecond
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(w, "%6s %9s %8s %8s %9s %8s\n", "from", "offered/s", "served/s", "failed/s", "refused/s", "open/s")
	for from := time.Duration(0); from <= t.calls[len(t.calls)-1].due; from += step {
		cs, s := t.calls.between(from, from+step), step.Seconds()
		fmt.Fprintf(w, "%5.1fs %9.0f %8.0f %8.0f %9.0f %8.0f\n", from.Seconds(), float64(len(cs))/s, cs.count(served)/s,
			cs.count(call.failed)/s, (float64(len(cs))-cs.count(sent))/s, cs.count(func(c call) bool { return c.open })/s)
		for _, line := range t.log {
			if at := line.at.Sub(t.start); from <= at && at < from+step {
				fmt.Fprintf(w, "       | %.2fs %s", at.Seconds(), line.text)
			}
		}
	}
}
