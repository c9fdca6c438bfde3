package adaptive

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

// Kind says what an [Event] is about.
type Kind string

// The kinds of event.
const (
	KindThreshold   Kind = "threshold"
	KindConcurrency Kind = "concurrency"
	KindBreaker     Kind = "breaker"
	KindLevel       Kind = "level"
	KindFeature     Kind = "feature"
	KindSignal      Kind = "signal"
	KindRules       Kind = "rules"
)

// Event is one decision of the runtime, with its reason.
type Event struct {
	Time  time.Time
	Guard string // empty for the runtime as a whole
	Kind  Kind
	Cause string // one word, such as "cpu"
	// Text says it in plain words:
	// "api: threshold 1200 → 840/s, CPU 93% over the 80% ceiling".
	Text string
}

const (
	keptEvents = 200
	// A logger that falls this far behind loses lines, and never stalls the loop.
	unloggedEvents = 1024
)

// events keeps the latest events and hands all of them to the logger, in order.
type events struct {
	logger *slog.Logger
	lines  chan logLine
	done   chan struct{}

	mu      sync.Mutex
	recent  []Event
	stopped bool
}

type logLine struct {
	level slog.Level
	event Event
}

func (e *events) init(logger *slog.Logger) {
	e.logger, e.lines, e.done = logger, make(chan logLine, unloggedEvents), make(chan struct{})
}

func (e *events) start() {
	go func() {
		defer close(e.done)
		for line := range e.lines {
			// Names are users' text, so they go in attributes, which handlers quote.
			e.logger.LogAttrs(context.Background(), line.level, "spillway "+string(line.event.Kind),
				slog.String("guard", line.event.Guard), slog.String("cause", line.event.Cause), slog.String("detail", line.event.Text))
		}
	}()
}

func (e *events) stop() {
	e.mu.Lock()
	e.stopped = true
	close(e.lines)
	e.mu.Unlock()
	<-e.done
}

func (e *events) add(level slog.Level, event Event) {
	event.Time = time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.recent) == keptEvents {
		e.recent = e.recent[1:]
	}
	e.recent = append(e.recent, event)
	if !e.stopped {
		select {
		case e.lines <- logLine{level, event}:
		default:
		}
	}
}

// Events returns the latest 200 decisions, oldest first. Small steps of a limit
// are gathered into one; [GuardStats.Changes] counts them all.
func (rt *Runtime) Events() []Event {
	rt.events.mu.Lock()
	defer rt.events.mu.Unlock()
	return slices.Clone(rt.events.recent)
}

func (g *Guard) announce(level slog.Level, kind Kind, cause, text string) {
	if g.rt.closed.Load() {
		return // limits that are lifted at Close are no decisions
	}
	if g.plan.Load().DryRun {
		text += " (dry run)"
	}
	g.rt.events.add(level, Event{Guard: g.name, Kind: kind, Cause: cause, Text: g.name + ": " + text})
}

func (g *Guard) breakerChanged(e breaker.Event) {
	level := slog.LevelInfo
	switch {
	case e.From == breaker.Closed:
		level = slog.LevelWarn
	case e.Cause == breaker.CauseBackoff || e.Cause == breaker.CauseProbe:
		return // probing repeats for as long as the outage lasts
	}
	g.announce(level, KindBreaker, string(e.Cause), fmt.Sprintf("breaker %v → %v, %s", e.From, e.To, e.Cause))
}
