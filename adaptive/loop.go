package adaptive

import (
	"slices"
	"sync"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
)

const (
	// slowTick is for a guard without traffic, and for an idle runtime.
	slowTick = time.Second
	// signalTick is for what costs more or changes less than the reflexes' inputs.
	signalTick = 100 * time.Millisecond
	// A tick this late means that the process stood still.
	pauseAfter = 500 * time.Millisecond

	childLifetime = 10 * time.Minute
)

// loop samples the guards that have traffic, and only those.
type loop struct {
	wakeup  chan struct{}
	quit    chan struct{}
	running sync.WaitGroup

	mu    sync.Mutex
	woken []*Guard

	// The loop goroutine's own.
	watched               []*Guard
	turns                 turns
	places                uint32 // given out to guards so far
	backlog               control.Backlog
	last, signaled, swept time.Duration
}

// round is what one tick knows, and what it gathers from the inbound guards.
type round struct {
	now     time.Duration
	paused  bool
	signals readings

	backlog  control.BacklogSample
	pressure pressure
}

func (rt *Runtime) startLoop() {
	l := &rt.loop
	l.wakeup, l.quit = make(chan struct{}, 1), make(chan struct{})
	rt.process.readSlowSignals(rt)
	rt.tick(false)
	l.running.Go(rt.run)
	l.running.Go(func() { rt.process.run(rt, l.quit) })
}

func (rt *Runtime) stopLoop() {
	close(rt.loop.quit)
	rt.loop.running.Wait()
}

func (rt *Runtime) run() {
	l := &rt.loop
	interval := slowTick
	timer := time.NewTimer(interval)
	defer timer.Stop()
	for {
		select {
		case <-l.quit:
			return
		case <-l.wakeup:
			if interval == control.Tick {
				continue
			}
		case <-timer.C:
		}
		active := rt.tick(rt.now()-l.last > interval+pauseAfter)
		if interval = slowTick; active {
			interval = control.Tick
		}
		timer.Reset(interval)
	}
}

// wake has the loop sample g at full speed.
func (rt *Runtime) wake(g *Guard) {
	if g.live.active.Swap(true) || rt.closed.Load() {
		return
	}
	rt.loop.mu.Lock()
	rt.loop.woken = append(rt.loop.woken, g)
	rt.loop.mu.Unlock()
	rt.loop.nudge()
}

// nudge ends a slow tick early.
func (l *loop) nudge() {
	select {
	case l.wakeup <- struct{}{}:
	default:
	}
}

// watchWoken takes up the guards that have had a call since they fell idle.
func (l *loop) watchWoken(now time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.woken {
		g.lastCall.Store(int64(now))
		w := &g.watch
		w.active = true
		l.turns.counts[w.need]++
		if w.listed {
			continue
		}
		if w.sampled == 0 {
			w.sampled = max(now-control.Tick, 0)
		}
		l.places++
		w.listed, w.place = true, l.places
		l.watched = append(l.watched, g)
	}
	clear(l.woken)
	l.woken = l.woken[:0]
}

// tick is one turn of the control loop. It reports whether any guard has traffic.
func (rt *Runtime) tick(paused bool) (active bool) {
	l := &rt.loop
	r := round{now: rt.now(), paused: paused}
	sinceSignals := r.now - l.signaled
	signalsDue := sinceSignals >= signalTick || l.signaled == 0
	r.signals = rt.process.read(rt, signalsDue)

	l.watchWoken(r.now)
	l.turns.next()
	l.watched = slices.DeleteFunc(l.watched, func(g *Guard) bool {
		w := &g.watch
		g.expireForcedBreaker(r.now)
		if l.turns.due(w, &r) {
			w.listed = g.steer(&r)
		}
		r.pressure.add(&w.pressure)
		active = active || w.active
		return !w.listed
	})

	s := &r.backlog
	s.Elapsed, s.Paused, s.Cores = r.now-l.last, paused, r.signals.cores
	s.Probes, s.Min, s.Max = r.signals.backlog.Probes, r.signals.backlog.Min, r.signals.backlog.Max
	for class, tolerance := range l.backlog.Step(*s) {
		update(&rt.tolerance[class], int64(tolerance))
	}

	if signalsDue {
		r.pressure.backlog = rt.process.backlogDelay()
		rt.levels.step(rt, sinceSignals, r.pressure)
		l.signaled = r.now
	}
	if r.now-l.swept >= childLifetime/10 {
		rt.dropIdleChildren(r.now - childLifetime)
		l.swept = r.now
	}
	l.last = r.now
	return active
}
