package adaptive

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// pressure sums up the inbound guards that enforce their decisions.
type pressure struct {
	offered, refused float64 // calls a second
	strained         bool
	backlog          time.Duration
}

func pressureOf(plan *plan, d *control.Decision) pressure {
	if plan.DryRun || !plan.targets.Inbound {
		return pressure{}
	}
	return pressure{offered: d.Offered, refused: d.Refused, strained: d.Strained && !plan.Static && d.Offered >= 1}
}

func (p *pressure) add(other *pressure) {
	p.offered += other.offered
	p.refused += other.refused
	p.strained = p.strained || other.strained
}

// strainingBacklog is half of what a call tolerates in calm, so that optional
// work goes before any call does.
const strainingBacklog = 50 * time.Millisecond

// share is of calls refused. A few calls a second in the divisor keep a trickle
// from setting the level.
func (p *pressure) share() float64 { return p.refused / (p.offered + 5) }

func (p *pressure) String() string {
	switch {
	case p.share() > 0.01:
		return fmt.Sprintf("%.0f%% of inbound calls are refused", 100*p.share())
	case p.strained:
		return "a limit is holding inbound calls back"
	}
	return fmt.Sprintf("work waits %v for the CPU", p.backlog.Round(time.Millisecond))
}

func (p *pressure) level() degrade.Level {
	switch share := p.share(); {
	case share > 0.6:
		return degrade.Severe
	case share > 0.25:
		return degrade.Heavy
	case share > 0.01 || p.strained || p.backlog > strainingBacklog && p.offered > 0:
		return degrade.Light
	}
	return degrade.None
}

// levels holds the degradation level and the features that follow it.
type levels struct {
	mu          sync.Mutex
	ladder      degrade.Ladder
	level       atomic.Uint32 // a degrade.Level; read without mu
	forced      degrade.Level
	forcedUntil time.Duration // 0 unless forced
	dryRun      bool
	features    map[string]*feature
}

type feature struct {
	*degrade.Feature
	name   string
	config degrade.FeatureConfig
	off    bool
}

// Level returns how hard pressed the inbound guards are, with hysteresis.
func (rt *Runtime) Level() degrade.Level { return degrade.Level(rt.levels.level.Load()) }

// Feature returns the switch for a piece of optional work. Look it up once and
// ask its Enabled method on each call. One that [Config.Features] does not name
// goes off at [degrade.Light]. Names are bounded as for [Runtime.Inbound].
func (rt *Runtime) Feature(name string) *degrade.Feature {
	l := &rt.levels
	l.mu.Lock()
	defer l.mu.Unlock()
	if name = cleanName(name); l.features[name] == nil && len(l.features) >= maxUnnamed {
		name = overflowName
	}
	return l.feature(name).Feature
}

func (l *levels) feature(name string) *feature {
	if l.features[name] == nil {
		l.features[name] = &feature{Feature: degrade.NewFeature(), name: name}
	}
	return l.features[name]
}

func (l *levels) configure(c Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.features == nil {
		l.features = map[string]*feature{}
	}
	l.dryRun = c.DryRun
	for _, f := range l.features {
		f.config = degrade.FeatureConfig{}
	}
	for name, config := range c.Features {
		l.feature(name).config = config
	}
}

func (l *levels) step(rt *Runtime, elapsed time.Duration, p pressure) {
	down := l.brokenDependencies(rt)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.publish(rt, elapsed, p, down)
}

// publish advances the level and the features. The caller holds l.mu.
func (l *levels) publish(rt *Runtime, elapsed time.Duration, p pressure, down map[string]bool) {
	was, level, cause := rt.Level(), l.ladder.Step(elapsed, p.level()), "pressure"
	if level < was {
		cause = "calm"
	}
	lowest := degrade.Background
	if rt.now() < l.forcedUntil {
		level, cause = l.forced, "forced"
		lowest += degrade.Priority(max(level, degrade.Light) - degrade.Light)
	} else {
		l.forcedUntil = 0
	}
	update(&rt.lowestClass, int32(classOf(lowest, true)))
	if level != was {
		why := cause
		if cause == "pressure" {
			why = p.String()
		}
		rt.events.add(slog.LevelInfo, Event{Kind: KindLevel, Cause: cause, Text: fmt.Sprintf("degradation level %v → %v, %s", was, level, why)})
		l.level.Store(uint32(level))
	}

	for _, f := range l.features {
		if l.dryRun {
			f.Step(elapsed, f.config, degrade.None, false)
		} else {
			f.Step(elapsed, f.config, level, slices.ContainsFunc(f.config.DependsOn, func(name string) bool { return down[name] }))
		}
		if share := f.Share(); !f.off && share == 0 {
			f.off = true
			rt.events.add(slog.LevelInfo, Event{Kind: KindFeature, Cause: "off", Text: fmt.Sprintf("feature %q is off", f.name)})
		} else if f.off && share == 1 {
			f.off = false
			rt.events.add(slog.LevelInfo, Event{Kind: KindFeature, Cause: "on", Text: fmt.Sprintf("feature %q is back", f.name)})
		}
	}
}

// brokenDependencies names the guards that features depend on and whose breaker
// is open. Half open does not count: the feature's first calls are its probes.
func (l *levels) brokenDependencies(rt *Runtime) map[string]bool {
	var names []string
	l.mu.Lock()
	for _, f := range l.features {
		names = append(names, f.config.DependsOn...)
	}
	l.mu.Unlock()
	down := map[string]bool{}
	for _, name := range names {
		for _, direction := range []Direction{Outbound, Inbound} {
			if g := rt.find(name, direction); g != nil {
				p := g.plan.Load()
				down[name] = down[name] || p.breaker != nil && !p.DryRun && p.breaker.State() == breaker.Open
			}
		}
	}
	return down
}
