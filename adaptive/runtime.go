package adaptive

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

const (
	// maxUnnamed bounds the guards, and the features, that the configuration
	// does not name, in case names are made from requests.
	maxUnnamed   = 16384
	overflowName = "(other)"
	maxChildren  = 1024
)

// Runtime runs the control loop for a process's guards. Make one with [New].
// It is safe for concurrent use.
type Runtime struct {
	origin time.Time
	// tolerance is the backlog beyond which each class is refused.
	tolerance [sampler.Classes]atomic.Int64
	// lowestClass is raised by a forced level.
	lowestClass atomic.Int32
	_           [64]byte

	guards  sync.Map // of *Guard, by guardID
	events  events
	loop    loop
	process process
	levels  levels

	mu      sync.Mutex // taken before any guard's
	config  Config
	rules   map[string]*rules
	unnamed int
	reloads RulesStats
	closed  atomic.Bool
}

type guardID struct {
	name      string
	direction Direction
}

// New starts a runtime, or returns the errors of [Config.Validate].
// Call [Runtime.Close] when done with it.
func New(config Config) (*Runtime, error) {
	rt, err := newRuntime(config)
	if err == nil {
		rt.start()
	}
	return rt, err
}

// newRuntime returns a runtime that has read no signal and has no goroutine yet.
func newRuntime(config Config) (*Runtime, error) {
	rt := &Runtime{origin: time.Now()}
	rt.config = Config{Stores: maps.Clone(config.Stores), Logger: cmp.Or(config.Logger, slog.Default())}
	rt.process.init()
	rt.events.init(rt.config.Logger)
	if err := rt.apply(config, func() {}); err != nil {
		return nil, err
	}
	return rt, nil
}

func (rt *Runtime) start() {
	rt.events.start()
	rt.startLoop()
}

func (rt *Runtime) now() time.Duration { return time.Since(rt.origin) }

// Inbound returns the guard of that name for work that arrives at this process,
// making it on first use. Inbound guards share the process's CPU, backlog and
// memory signals, and have no breaker unless their policy asks for one.
//
// Names are cut to 256 bytes. Beyond 16,384 guards that the configuration does
// not name, further names share one guard, "(other)".
func (rt *Runtime) Inbound(name string) *Guard { return rt.guard(name, Inbound) }

// Outbound returns the guard of that name for calls to a dependency, making it
// on first use. It has a breaker and ignores this process's CPU and memory.
// Names are bounded as for [Runtime.Inbound].
func (rt *Runtime) Outbound(name string) *Guard { return rt.guard(name, Outbound) }

func (rt *Runtime) find(name string, direction Direction) *Guard {
	found, _ := rt.guards.Load(guardID{name, direction})
	g, _ := found.(*Guard)
	return g
}

func (rt *Runtime) guard(name string, direction Direction) *Guard {
	if g := rt.find(name, direction); g != nil && g.held.Load() {
		return g
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	g := rt.register(name, direction, nil)
	g.held.Store(true)
	return g
}

// cleanName makes a name fit for a label or a log.
func cleanName(name string) string {
	return strings.ToValidUTF8(strings.Clone(name[:min(len(name), maxNameBytes)]), "?")
}

// register finds or makes a guard. The caller holds rt.mu.
func (rt *Runtime) register(name string, direction Direction, parent *Guard) *Guard {
	name = cleanName(name)
	if rt.rules[name] == nil && rt.unnamed >= maxUnnamed && rt.find(name, direction) == nil {
		if parent != nil {
			return parent
		}
		name = overflowName
	}
	if g := rt.find(name, direction); g != nil {
		return g
	}
	g := newGuard(rt, name, direction, parent)
	if g.unnamed = rt.rules[name] == nil; g.unnamed {
		rt.unnamed++
	}
	g.follow(rt.rulesFor(g))
	rt.guards.Store(guardID{name, direction}, g)
	return g
}

func (rt *Runtime) child(parent *Guard, key string) *Guard {
	rt.mu.Lock()
	if parent.childCount.Load() >= maxChildren {
		rt.mu.Unlock()
		return parent
	}
	g := rt.register(parent.name+"/"+key, parent.direction, parent)
	adopted := g != parent && g.parent == nil // it was first asked for by its name
	if adopted {
		g.parent = parent
		g.follow(rt.rulesFor(g))
	}
	if g != parent {
		g.lastCall.Store(int64(rt.now()))
		if _, loaded := parent.children.LoadOrStore(strings.Clone(key), g); !loaded {
			parent.childCount.Add(1)
		}
	}
	rt.mu.Unlock()
	if adopted {
		g.configureBreaker()
	}
	return g
}

// dropIdleChildren forgets the guards from For that have had no call since the
// given time. Anyone who still holds one can go on using it.
func (rt *Runtime) dropIdleChildren(since time.Duration) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for parent := range rt.allGuards {
		parent.children.Range(func(key, value any) bool {
			g := value.(*Guard)
			if !g.idle(since) {
				return true
			}
			parent.children.Delete(key)
			parent.childCount.Add(-1)
			if !g.held.Load() && rt.guards.CompareAndDelete(guardID{g.name, g.direction}, g) && g.unnamed {
				rt.unnamed--
			}
			return true
		})
	}
}

func (g *Guard) idle(since time.Duration) bool {
	return time.Duration(g.lastCall.Load()) <= since && g.childCount.Load() == 0 &&
		g.forcedUntil.Load() == 0 && g.slots.Stats().InFlight == 0
}

func (rt *Runtime) allGuards(yield func(*Guard) bool) {
	rt.guards.Range(func(_, g any) bool { return yield(g.(*Guard)) })
}

func (rt *Runtime) rulesFor(g *Guard) *rules {
	for ; g != nil; g = g.parent {
		if r := rt.rules[g.name]; r != nil {
			return r
		}
	}
	return &rules{}
}

// Close stops the control loop and every goroutine, and leaves the stores'
// clusters; it does not close their clients. Guards go on working as if their
// policies were [Policy.Static], except that a quota in a store may refuse, so
// drain your servers first. Overrides end, and features stay as they are. Do not
// call Close from a breaker's OnChange or from the logger, which it waits for.
func (rt *Runtime) Close() error {
	rt.mu.Lock()
	first := !rt.closed.Swap(true)
	rt.mu.Unlock()
	if !first {
		return nil
	}
	rt.stopLoop()
	rt.mu.Lock()
	guards, compiled := rt.followRules(), rt.rules
	rt.mu.Unlock()
	rt.levels.force(rt, 0, 0)
	for _, g := range guards {
		g.expireForcedBreaker(math.MaxInt64)
	}
	err := errors.Join(rt.process.close(), closeShared(compiled, nil))
	rt.events.stop()
	return err
}
