package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
)

type runtimeMetrics struct {
	cpu, cores, memory, memoryTarget, backlog, backlogTarget, healthy *prometheus.Desc
	guards, level, levelForced, feature                               *prometheus.Desc
	rules, rulesLoaded, rulesHealthy, reloads, reloadErrors           *prometheus.Desc
}

func newRuntimeMetrics(c *catalog) runtimeMetrics {
	describe := c.group()
	return runtimeMetrics{
		cpu:           describe("cpu_ratio", "The share of its cores that the process uses."),
		cores:         describe("cpu_cores", "The cores that the process may use."),
		memory:        describe("memory_ratio", "The live heap over the memory limit; 0 without a limit."),
		memoryTarget:  describe("memory_ceiling_ratio", "The memory ratio above which inbound thresholds are lowered."),
		backlog:       describe("backlog_seconds", "How long work waits for the CPU before a handler sees it."),
		backlogTarget: describe("backlog_tolerance_seconds", "The backlog beyond which calls of normal priority are refused; absent while none are."),
		healthy:       describe("signal_healthy", "1 if the signal's source can be read.", "signal"),

		guards:      describe("guards", "Guards in the runtime."),
		level:       describe("degradation_level", "0 none, 1 light, 2 heavy, 3 severe."),
		levelForced: describe("degradation_forced_seconds", "Time left of an operator's override of the level."),
		feature:     describe("feature_enabled_ratio", "The share of calls for which the feature is on.", "feature"),

		rules:        describe("rules_info", "Always 1, with the version of the rules in force.", "version"),
		rulesLoaded:  describe("rules_loaded_timestamp_seconds", "When rules were last loaded; absent before the first load."),
		rulesHealthy: describe("rules_last_reload_successful", "0 while the latest rules are refused and older ones stay in force."),
		reloads:      describe("rules_reloads_total", "Loads of rules that took effect."),
		reloadErrors: describe("rules_reload_errors_total", "Loads of rules that failed."),
	}
}

func (m *runtimeMetrics) collect(out sink, s *adaptive.Stats) {
	// A reading that failed is left out, since 0 would look like calm.
	signal := func(name string, desc *prometheus.Desc, s adaptive.Signal) {
		if out.flag(m.healthy, s.Healthy, name); s.Healthy {
			out.gauge(desc, s.Value)
		}
	}
	signal("cpu", m.cpu, s.Signals.CPU)
	signal("memory", m.memory, s.Signals.Memory)
	signal("backlog", m.backlog, s.Signals.Backlog)
	out.setting(m.cores, s.Signals.Cores)
	out.setting(m.memoryTarget, s.Signals.Memory.Target)
	out.setting(m.backlogTarget, s.Signals.Backlog.Target)

	out.gauge(m.guards, float64(len(s.Guards)))
	out.gauge(m.level, float64(s.Level))
	out.gauge(m.levelForced, s.LevelForcedFor.Seconds())
	for _, f := range s.Features {
		out.gauge(m.feature, f.Share, f.Name)
	}

	out.gauge(m.rules, 1, s.Rules.Version)
	if !s.Rules.LoadedAt.IsZero() {
		out.gauge(m.rulesLoaded, float64(s.Rules.LoadedAt.UnixMilli())/1000)
	}
	out.flag(m.rulesHealthy, s.Rules.LastError == "")
	out.counter(m.reloads, s.Rules.Reloads)
	out.counter(m.reloadErrors, s.Rules.Errors)
}
