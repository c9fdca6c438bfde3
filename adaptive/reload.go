package adaptive

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"
)

var errClosed = errors.New("adaptive: the runtime is closed")

// Config returns a copy of the configuration in force, which the caller may
// change and give to [Runtime.Reload].
func (rt *Runtime) Config() Config {
	rt.mu.Lock()
	c := rt.config
	rt.mu.Unlock()
	return c.clone()
}

// clone returns a configuration that shares no slice, map or struct with c.
func (c Config) clone() Config {
	c.Guards, c.Features, c.Stores = maps.Clone(c.Guards), maps.Clone(c.Features), maps.Clone(c.Stores)
	for name, p := range c.Guards {
		p.Routes, p.Quotas = slices.Clone(p.Routes), slices.Clone(p.Quotas)
		for i := range p.Quotas {
			q := &p.Quotas[i]
			q.Routes, q.Tiers, q.Overrides = slices.Clone(q.Routes), maps.Clone(q.Tiers), maps.Clone(q.Overrides)
		}
		if p.Breaker != nil {
			p.Breaker = new(*p.Breaker)
		}
		c.Guards[name] = p
	}
	for name, f := range c.Features {
		f.DependsOn = slices.Clone(f.DependsOn)
		c.Features[name] = f
	}
	return c
}

// Reload replaces the runtime's guard policies, features and dry-run switch with
// those of config, all or nothing. The version is any short text that tells one
// set of rules from another; it shows in [Stats].
//
// Thresholds, concurrency limits and breakers keep what they have learned. A
// quota keeps what was spent unless its name, key, algorithm, store or MaxKeys
// changes. An error is also logged and counted, as by [Runtime.ReloadFailed].
func (rt *Runtime) Reload(config Config, version string) error {
	version = cleanName(version)
	err := rt.apply(config, func() {
		rt.reloads = RulesStats{Version: version, LoadedAt: time.Now(), Reloads: rt.reloads.Reloads + 1, Errors: rt.reloads.Errors}
		rt.events.add(slog.LevelInfo, Event{Kind: KindRules, Cause: "reload", Text: fmt.Sprintf("rules %q are in force", version)})
	})
	if err != nil {
		rt.ReloadFailed(err)
	}
	return err
}

// ReloadFailed logs and counts an attempt to load rules that did not get as far
// as [Runtime.Reload]. It is for sources of rules.
func (rt *Runtime) ReloadFailed(err error) {
	text := fmt.Sprintf("%.2000v", err)
	rt.mu.Lock()
	rt.reloads.Errors++
	rt.reloads.LastError = text
	rt.mu.Unlock()
	rt.events.add(slog.LevelError, Event{Kind: KindRules, Cause: "error", Text: "keeping the last good rules: " + text})
}

// apply checks first and commits second. It calls committed under the same
// lock, so that racing reloads are recorded in the order they took effect.
func (rt *Runtime) apply(config Config, committed func()) error {
	if err := config.Validate(); err != nil {
		return err
	}
	config = config.clone()
	rt.mu.Lock()
	if rt.closed.Load() {
		rt.mu.Unlock()
		return errClosed
	}
	c, old := compiler{stores: rt.config.Stores}, rt.rules
	compiled, err := c.compile(config.Guards, old)
	if err != nil {
		rt.mu.Unlock()
		for _, shared := range c.opened {
			_ = shared.Close() // it was never used
		}
		return err
	}
	c.commit()
	rt.rules = compiled
	rt.config.Guards, rt.config.Features, rt.config.DryRun = config.Guards, config.Features, config.DryRun
	guards := rt.followRules()
	rt.levels.configure(rt.config)
	committed()
	rt.mu.Unlock()

	for _, g := range guards {
		g.configureBreaker()
	}
	// Leaving a cluster may wait for its store. A failure only means that this
	// node's share lapses by itself a little later.
	_ = closeShared(old, c.kept)
	return nil
}

// followRules puts every guard under the present rules, and returns them.
// The caller holds rt.mu.
func (rt *Runtime) followRules() []*Guard {
	guards := slices.Collect(rt.allGuards)
	for _, g := range guards {
		g.follow(rt.rulesFor(g))
	}
	return guards
}
