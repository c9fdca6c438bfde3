package adaptive

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/internal/window"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

// Direction says whether a guard protects this process or a dependency.
type Direction string

// The directions.
const (
	Inbound  Direction = "inbound"
	Outbound Direction = "outbound"
)

// Guard decides which calls to one resource go ahead. Get one from
// [Runtime.Inbound] or [Runtime.Outbound] and keep it. It is safe for
// concurrent use.
type Guard struct {
	rt        *Runtime
	name      string
	direction Direction
	parent    *Guard // of a guard from For; under Runtime.mu

	plan    atomic.Pointer[plan]
	live    live
	traffic *sampler.Traffic
	slots   slots
	tenants atomic.Pointer[tenants]

	rejections  rejections
	refused     refusals
	wouldRefuse refusals // in a dry run

	children   sync.Map // of *Guard, by key
	childCount atomic.Int32
	held       atomic.Bool // handed out by name, and so never dropped
	unnamed    bool        // counted in Runtime.unnamed

	// Calls read what is above at every turn, and it seldom changes. What follows
	// is written by calls, and then by the loop.
	_              [64]byte
	retryDebt      atomic.Int64 // thousandths of a retry
	retries        atomic.Uint64
	_              [64]byte      // every success reads retryDebt
	shed           atomic.Uint64 // left the queue for any reason but a slot
	shedForBacklog atomic.Uint64 // those of shed that were refused for backlog
	fallbacks      atomic.Uint64
	queueWait      sampler.Recorder

	watch       watch
	forcedUntil atomic.Int64 // when an override of the breaker ends, or 0
	lastCall    atomic.Int64 // when the loop last saw one

	mu       sync.Mutex // after Runtime.mu
	steering *steering  // nil until the first sample
	enforced enforced
}

// live is what the loop publishes for calls to read.
type live struct {
	active    atomic.Bool // the loop samples this guard at full speed
	throttled atomic.Bool // throttle is in force
	shedding  atomic.Bool // the loop has made the queue short
	answering atomic.Bool // a call has succeeded lately
	blame     atomic.Bool // overload failures count against the breaker

	// Recent latencies of successes, or 0 without enough of them.
	fastCall, typicalCall, slowCall atomic.Int64

	dryShare atomic.Uint32 // in a dry run, the share that a limit would refuse, of 1<<32
	throttle *window.Sliding
	// What each class leaves to those above it.
	baseReserve, throttleReserve [sampler.Classes]atomic.Int32
}

// plan is the part of a guard that only a reload changes.
type plan struct {
	rules
	targets control.Targets
	backlog *sampler.Backlog // nil if the guard ignores it
	breaker *breaker.Breaker
	base    *window.Sliding // nil without a base rate
}

func newGuard(rt *Runtime, name string, direction Direction, parent *Guard) *Guard {
	g := &Guard{rt: rt, name: name, direction: direction, parent: parent, traffic: sampler.NewTraffic()}
	g.slots.Concurrency, _ = limiter.NewConcurrency(limiter.ConcurrencyConfig{Limit: math.MaxInt32}) // a valid constant
	g.watch.slots = g.slots.Concurrency
	for reason := range g.rejections.plain {
		g.rejections.plain[reason] = Rejection{Guard: name, Reason: Reason(reason), RetryAfter: shedRetryAfter}
	}
	g.plan.Store(&plan{})
	return g
}

// Name returns the guard's name.
func (g *Guard) Name() string { return g.name }

// Timeout returns the policy's bound on one attempt, or 0 for none.
// It is for adapters; [Do] applies it itself.
func (g *Guard) Timeout() time.Duration { return max(g.plan.Load().Timeout, 0) }

// Inspects reports whether the policy has routes, quotas or keys. It is for
// adapters, which may otherwise leave out of a [Request] what is dear to find.
func (g *Guard) Inspects() bool {
	p := g.plan.Load()
	return p.routes != nil || len(p.quotas)+len(p.tenant) > 0
}

// For returns a guard for one host, route or shard under g, so that its trouble
// does not spread to the others. It is named "g/key" and follows the policy of
// that name, or else g's: with g's quotas, but a threshold, a concurrency limit
// and a breaker of its own.
//
// Call For anew for each call. A guard keeps 1,024 such guards and drops those
// unused for ten minutes; when there is no room it returns g.
func (g *Guard) For(key string) *Guard {
	if len(key) > maxNameBytes {
		key = key[:maxNameBytes]
	}
	if child, ok := g.children.Load(key); ok {
		return child.(*Guard)
	}
	if g.childCount.Load() >= maxChildren {
		return g
	}
	return g.rt.child(g, key)
}

// follow puts the guard under new rules and keeps what it has learned and spent.
// The caller holds Runtime.mu, and calls configureBreaker once it has let go.
func (g *Guard) follow(r *rules) {
	g.mu.Lock()
	defer g.mu.Unlock()
	old, next := g.plan.Load(), &plan{rules: *r}
	next.DryRun = r.DryRun || g.rt.config.DryRun
	if next.Rate == limiter.Unlimited() {
		next.Rate = limiter.Rate{}
	}
	next.targets = control.Targets{
		Rate:           next.Rate.PerSecond(),
		MinRate:        r.MinRate.PerSecond(),
		MaxRate:        r.MaxRate.PerSecond(),
		CPU:            r.CPUCeiling,
		Latency:        r.LatencyObjective,
		MinConcurrency: r.MinConcurrency,
		Inbound:        g.direction == Inbound,
		DryRun:         next.DryRun || r.Static,
	}
	if !g.adapts(next) {
		g.live.fastCall.Store(0)
		g.live.typicalCall.Store(0)
	} else if g.direction == Inbound {
		next.backlog = g.rt.process.openBacklog(g.rt)
	}
	if !next.Rate.IsZero() {
		if next.base = old.base; next.base == nil {
			next.base = window.New(next.Rate.Count, next.Rate.Per)
		}
	}
	if r.Breaker != nil || g.direction == Outbound && !r.NoBreaker {
		if next.breaker = old.breaker; next.breaker == nil {
			next.breaker, _ = breaker.New(g.breakerConfig(r.Breaker)) // validated
		}
	} else {
		g.forcedUntil.Store(0)
	}
	g.plan.Store(next)
	g.enforce(next, new(g.decide(next)))
}

// configureBreaker brings a breaker that follow has kept up to date. That may run
// the user's callback, so no lock is held, and of racing reloads the last to
// finish leaves the latest settings.
func (g *Guard) configureBreaker() {
	var done *plan
	for p := g.plan.Load(); p != done && p.breaker != nil; p = g.plan.Load() {
		_ = p.breaker.Configure(g.breakerConfig(p.Breaker)) // validated
		done = p
	}
}

// breakerConfig takes the policy's settings, or nil for the default.
func (g *Guard) breakerConfig(given *breaker.Config) breaker.Config {
	var config breaker.Config
	if given != nil {
		config = *given
	}
	theirs := config.OnChange
	config.OnChange = func(e breaker.Event) {
		g.breakerChanged(e)
		if theirs != nil {
			theirs(e)
		}
	}
	return config
}
