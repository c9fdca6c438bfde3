package adaptive

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"
)

// Config returns the configuration in force. Its maps are copies; do not change
// the slices and maps inside a policy.
func (rt *Runtime) Config() Config {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	c := rt.config
	c.Guards, c.Features, c.Stores = maps.Clone(c.Guards), maps.Clone(c.Features), maps.Clone(c.Stores)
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
	if err := rt.apply(config); err != nil {
		rt.ReloadFailed(err)
		return err
	}
	version = cleanName(version)
	rt.mu.Lock()
	rt.reloads = RulesStats{Version: version, LoadedAt: time.Now(), Reloads: rt.reloads.Reloads + 1, Errors: rt.reloads.Errors}
	rt.mu.Unlock()
	rt.events.add(slog.LevelInfo, Event{Kind: KindRules, Cause: "reload", Text: fmt.Sprintf("rules %q are in force", version)})
	return nil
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

// apply checks first and commits second.
func (rt *Runtime) apply(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	rt.mu.Lock()
	if rt.closed.Load() {
		rt.mu.Unlock()
		return errors.New("adaptive: the runtime is closed")
	}
	c, old := compiler{stores: rt.config.Stores}, rt.rules
	compiled, err := c.compile(config.Guards, old)
	if err != nil {
		rt.mu.Unlock()
		return err
	}
	c.commit()
	rt.rules = compiled
	rt.config.Guards, rt.config.Features, rt.config.DryRun = maps.Clone(config.Guards), maps.Clone(config.Features), config.DryRun
	for g := range rt.allGuards {
		g.follow(rt.rulesFor(g))
	}
	rt.levels.configure(rt.config)
	rt.mu.Unlock()

	// Leaving a cluster may wait for its store. A failure only means that this
	// node's share lapses by itself a little later.
	_ = closeShared(old, c.kept)
	return nil
}
