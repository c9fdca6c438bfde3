package adaptive

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/internal/window"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

const (
	// How calls wait at MaxConcurrency, unless the policy says.
	defaultMaxWait = 100 * time.Millisecond
	leastQueue     = 32
)

// enforced is what is in force at a guard. Guard.mu protects it.
type enforced struct {
	threshold, limit tracked
	base, throttle   limiter.Rate
	changes          map[Change]uint64
}

// tracked is one limit, +Inf for none, with the reason for its last change.
type tracked struct {
	known            bool
	value, announced float64
	rest             float64 // the value without pressure
	reason           control.Reason
}

// adapts reports whether the law's decisions apply under a plan.
func (g *Guard) adapts(p *plan) bool { return !p.Static && !g.rt.closed.Load() }

// decide returns the decision to enforce under a plan. The caller holds g.mu.
func (g *Guard) decide(p *plan) control.Decision {
	if static := !g.adapts(p); static || g.steering == nil {
		return control.Decision{
			Threshold:       cmp.Or(p.targets.Rate, math.Inf(1)),
			ThresholdReason: control.Reason{Cause: control.CausePolicy},
			Futile:          static,
		}
	}
	return g.steering.law.Decide(p.targets)
}

// enforce publishes a decision to the calls. The caller holds g.mu.
func (g *Guard) enforce(p *plan, d *control.Decision) {
	g.enforceThreshold(p, d)
	g.enforceLimit(p, d)
	update(&g.live.blame, d.Futile || d.Silent)
	if d.Silent {
		update(&g.live.answering, false)
	}
}

// update stores only what has changed, since each store to a value that calls
// read costs every core a cache miss.
func update[T comparable, A interface {
	Load() T
	Store(T)
}](published A, value T) {
	if published.Load() != value {
		published.Store(value)
	}
}

func (g *Guard) enforceThreshold(p *plan, d *control.Decision) {
	e := &g.enforced
	rest, threshold := math.Inf(1), d.Threshold
	if p.base != nil {
		rate := p.Rate
		if rest = p.targets.Rate; rest == 0 {
			threshold = 0
		} else if threshold > rest {
			rate.Count = max(int(min(threshold*rate.Per.Seconds(), math.MaxInt32)), rate.Count)
		}
		if rate != e.base {
			p.base.SetRate(int64(g.rt.now()), rate.Count, rate.Per)
		}
		e.base = rate
		// While everybody fits, room kept for some would only refuse others.
		var reserve [sampler.Classes]int
		if s := g.steering; s != nil && s.offered > rate.PerSecond() && !g.rt.closed.Load() {
			reserve = s.demand.Reserve(rate.Count, rate.Per.Seconds())
		}
		publish(&g.live.baseReserve, reserve)
	}

	throttled := threshold < rest
	if throttled {
		count := max(d.Burst, 1)
		rate := limiter.Rate{Count: count, Per: time.Duration(min(max(float64(count)/threshold*float64(time.Second), 1), 1<<62))}
		var reserve [sampler.Classes]int
		if g.steering != nil {
			rate.Count, reserve = g.steering.demand.Overdraft(count, rate.Per.Seconds())
		}
		if g.live.throttle == nil {
			g.live.throttle = window.New(rate.Count, rate.Per)
		} else if rate != e.throttle {
			g.live.throttle.SetRate(int64(g.rt.now()), rate.Count, rate.Per)
		}
		e.throttle = rate
		publish(&g.live.throttleReserve, reserve)
	}
	update(&g.live.throttled, throttled)
	g.track(KindThreshold, &e.threshold, threshold, rest, d.ThresholdReason)
}

func publish(published *[sampler.Classes]atomic.Int32, reserve [sampler.Classes]int) {
	for class, n := range reserve {
		update(&published[class], int32(min(n, math.MaxInt32)))
	}
}

func (g *Guard) enforceLimit(p *plan, d *control.Decision) {
	rest, why := math.Inf(1), d.LimitReason
	config := limiter.ConcurrencyConfig{Limit: math.MaxInt32}
	if p.MaxConcurrency > 0 {
		rest = float64(p.MaxConcurrency)
		config = limiter.ConcurrencyConfig{
			Limit:   p.MaxConcurrency,
			Queue:   max(p.MaxConcurrency, leastQueue),
			MaxWait: cmp.Or(p.MaxWait, defaultMaxWait),
		}
	}
	limit := rest
	if learned := max(d.Limit, p.MinConcurrency); d.Limit > 0 && learned < config.Limit && !p.DryRun {
		limit = float64(learned)
		config = limiter.ConcurrencyConfig{Limit: learned, Queue: d.Queue.Size, MaxWait: d.Queue.MaxWait, NewestFirst: d.Queue.NewestFirst}
		if p.MaxWait > 0 {
			config.MaxWait = min(config.MaxWait, p.MaxWait)
		}
	} else if g.enforced.limit.rest != rest {
		why = control.Reason{Cause: control.CausePolicy}
	}
	switch {
	case math.IsInf(limit, 1):
		config.Queue = math.MaxInt32 // whoever waits is let in, not turned out
	case p.MaxWait == Off || p.DryRun:
		config.Queue, config.MaxWait = 0, 0
	}
	update(&g.live.shedding, config.NewestFirst && config.MaxWait < time.Second)
	g.slots.bypass(math.IsInf(limit, 1) && g.steering != nil && g.steering.pace >= sampler.VeryBusy, g.traffic)
	_ = g.slots.Configure(config) // valid by construction
	update(&g.live.dryShare, uint32(d.DryShare*math.MaxUint32))
	g.track(KindConcurrency, &g.enforced.limit, limit, rest, why)
}

// track counts every change of a limit, and announces those worth a reader's
// time: leaving or regaining the value at rest, and moves of a tenth or more.
func (g *Guard) track(kind Kind, t *tracked, value, rest float64, why control.Reason) {
	from, wasAtRest := t.announced, t.announced == t.rest
	t.rest = rest
	if !t.known {
		t.known, t.value, t.announced = true, value, value
	}
	if value == t.value {
		return
	}
	why.Cause = cmp.Or(why.Cause, control.CausePolicy)
	if g.enforced.changes == nil {
		g.enforced.changes = map[Change]uint64{}
	}
	g.enforced.changes[Change{kind, value > t.value, string(why.Cause)}]++
	t.value, t.reason = value, why

	level := slog.LevelDebug
	switch {
	case value == rest || wasAtRest && (value > rest || kind == KindConcurrency):
		level = slog.LevelInfo
	case wasAtRest:
		level = slog.LevelWarn
	case why.Cause == control.CauseProbe || math.Abs(value-from) < from/10:
		return
	}
	t.announced = value
	text := fmt.Sprintf("concurrency limit %s → %s", formatLimit(from, "none", ""), formatLimit(value, "none", ""))
	if kind == KindThreshold {
		text = fmt.Sprintf("threshold %s → %s", formatLimit(from, "open", ""), formatLimit(value, "open", "/s"))
	}
	g.announce(level, kind, string(why.Cause), text+", "+why.String())
}

func formatLimit(value float64, none, unit string) string {
	switch {
	case math.IsInf(value, 1):
		return none
	case value < 10:
		return strconv.FormatFloat(value, 'g', 2, 64) + unit
	}
	return strconv.FormatFloat(value, 'f', 0, 64) + unit
}
