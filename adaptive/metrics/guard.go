package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/sampler"
)

type guardMetrics struct {
	admitted, refused, wouldRefuse, outcomes, fallbacks, retries *prometheus.Desc
	latency, queueWait, inFlight, queued, dryRun                 *prometheus.Desc
	threshold, available, limit, changes                         *prometheus.Desc
	baseRate, cpuCeiling, latencyObjective                       *prometheus.Desc
	breakerState, breakerTrips, breakerForced                    *prometheus.Desc
}

func newGuardMetrics(c *catalog) guardMetrics {
	describe := c.group("guard", "direction")
	return guardMetrics{
		admitted:    describe("admitted_total", "Calls let in.", "priority"),
		refused:     describe("refused_total", "Calls refused, by the check that refused them.", "reason", "priority"),
		wouldRefuse: describe("would_refuse_total", "Admitted calls that only a dry run let in.", "reason", "priority"),
		outcomes:    describe("outcomes_total", "Admitted calls that have ended.", "outcome"),
		fallbacks:   describe("fallbacks_total", "Calls that got a substitute answer."),
		retries:     describe("retries_total", "Attempts after the first."),

		latency:   describe("latency_seconds", "Time from admission to the end of successful calls."),
		queueWait: describe("queue_wait_seconds", "Wait for a slot, of admitted calls that had to wait."),
		inFlight:  describe("in_flight", "Calls under way."),
		queued:    describe("queued", "Calls waiting for a slot."),
		dryRun:    describe("dry_run", "1 if the guard only counts what it would refuse."),

		threshold: describe("threshold_per_second", "The sliding-window threshold; absent while it is open."),
		available: describe("available_permits", "Calls that the threshold would pass right now; absent while it is open."),
		limit:     describe("concurrency_limit", "The most calls in flight; absent while there is no limit."),
		changes:   describe("limit_changes_total", "Moves of the threshold and of the concurrency limit.", "limit", "change", "cause"),

		baseRate:         describe("base_rate_per_second", "The policy's rate, if it has one."),
		cpuCeiling:       describe("cpu_ceiling_ratio", "The share of its CPU that the guard keeps the process under, if any."),
		latencyObjective: describe("latency_objective_seconds", "The p99 that the guard keeps successful calls under, if any."),

		breakerState:  describe("breaker_state", "0 closed, 1 half open, 2 open; absent without a breaker."),
		breakerTrips:  describe("breaker_trips_total", "Times that the breaker went from closed to open, other than by force."),
		breakerForced: describe("breaker_forced_seconds", "Time left of an operator's override of the breaker."),
	}
}

var outcomeNames = [sampler.Outcomes]string{
	sampler.NoVerdict: "no_verdict",
	sampler.Success:   "success",
	sampler.Failure:   "failure",
	sampler.Overload:  "overload",
	sampler.Abandoned: "abandoned",
}

func (m *guardMetrics) collect(out sink, g *adaptive.GuardStats, detailed bool) {
	for p := degrade.Background; p <= degrade.Critical; p++ {
		m.collectCalls(out, g, p, detailed)
	}
	if g.Breaker != nil {
		out.gauge(m.breakerState, float64(g.Breaker.State))
	}
	if !detailed {
		return
	}
	for outcome, n := range g.Outcomes {
		out.counter(m.outcomes, n, outcomeNames[outcome])
	}
	out.counter(m.fallbacks, g.Fallbacks)
	out.counter(m.retries, g.Retries)
	out.histogram(m.latency, &g.Latency, latencyEdges)
	out.histogram(m.queueWait, &g.QueueWait, waitEdges)
	out.gauge(m.inFlight, float64(g.InFlight))
	out.gauge(m.queued, float64(g.Queued))
	out.flag(m.dryRun, g.DryRun)

	if !g.ThresholdOpen {
		out.gauge(m.threshold, g.Threshold)
		out.gauge(m.available, float64(g.Available))
	}
	out.setting(m.limit, float64(g.ConcurrencyLimit))
	m.collectChanges(out, g)
	out.setting(m.baseRate, g.BaseRate)
	out.setting(m.cpuCeiling, g.CPUCeiling)
	out.setting(m.latencyObjective, g.LatencyObjective.Seconds())
	if g.Breaker != nil {
		out.counter(m.breakerTrips, g.Breaker.Trips)
		out.gauge(m.breakerForced, g.BreakerForcedFor.Seconds())
	}
}

// collectCalls sends the counts of one priority. rate() misses whatever a
// counter had reached when it first appeared, so each refusal that can happen
// is sent as 0 beforehand, but only for priorities that are in use.
func (m *guardMetrics) collectCalls(out sink, g *adaptive.GuardStats, p degrade.Priority, detailed bool) {
	i, priority := p.Index(), p.String()
	inUse := p == degrade.Normal || g.Admitted[i] > 0
	for reason := range g.Refused {
		inUse = inUse || g.Refused[reason][i] > 0
	}
	if !inUse {
		return
	}
	out.counter(m.admitted, g.Admitted[i], priority)
	for reason := range adaptive.Reason(adaptive.Reasons) {
		expected := detailed && canRefuse(g, reason, p)
		if n := g.Refused[reason][i]; n > 0 || expected {
			out.counter(m.refused, n, reason.String(), priority)
		}
		if n := g.WouldRefuse[reason][i]; n > 0 || expected && g.DryRun {
			out.counter(m.wouldRefuse, n, reason.String(), priority)
		}
	}
}

func canRefuse(g *adaptive.GuardStats, reason adaptive.Reason, p degrade.Priority) bool {
	switch reason {
	case adaptive.ReasonLevel:
		return g.Direction == adaptive.Inbound && p < degrade.Normal
	case adaptive.ReasonBacklog:
		return g.Direction == adaptive.Inbound
	case adaptive.ReasonBreaker:
		return g.Breaker != nil
	}
	return true
}

// collectChanges sends the moves that have happened, and as 0 those with which
// an overload can begin.
func (m *guardMetrics) collectChanges(out sink, g *adaptive.GuardStats) {
	for c, n := range g.Changes {
		change := "down"
		if c.Up {
			change = "up"
		}
		out.counter(m.changes, n, string(c.Limit), change, c.Cause)
	}
	expect := func(possible bool, limit adaptive.Kind, cause control.Cause) {
		if _, sent := g.Changes[adaptive.Change{Limit: limit, Cause: string(cause)}]; possible && !sent {
			out.counter(m.changes, 0, string(limit), "down", string(cause))
		}
	}
	expect(true, adaptive.KindConcurrency, control.CauseSaturation)
	expect(true, adaptive.KindThreshold, control.CauseSaturation)
	expect(true, adaptive.KindThreshold, control.CauseErrors)
	expect(g.CPUCeiling > 0, adaptive.KindThreshold, control.CauseCPU)
	expect(g.Direction == adaptive.Inbound, adaptive.KindThreshold, control.CauseMemory)
	expect(g.LatencyObjective > 0, adaptive.KindThreshold, control.CauseLatency)
	expect(g.Breaker != nil, adaptive.KindThreshold, control.CauseBreaker)
}
