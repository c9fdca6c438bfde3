package adaptive

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

// Stats is a snapshot of a [Runtime]. Its lists are sorted by name.
type Stats struct {
	Guards   []GuardStats
	Quotas   []QuotaStats
	Features []FeatureStats
	Signals  Signals
	Level    degrade.Level
	// LevelForcedFor is what is left of an override, or 0.
	LevelForcedFor time.Duration
	DryRun         bool
	Rules          RulesStats
}

// Signals are the readings that all inbound guards share.
type Signals struct {
	CPU     Signal // share of Cores in use; each guard has its own ceiling
	Memory  Signal // live heap over the memory limit; 0 without a limit
	Backlog Signal // seconds that work waits before a handler sees it
	Cores   float64
}

// Signal is one reading.
type Signal struct {
	Value float64
	// Target is the value above which calls of normal priority are refused, or
	// 0 while none applies.
	Target  float64
	Healthy bool
	Error   string // why the source is unavailable
}

// RulesStats describes reloads.
type RulesStats struct {
	Version         string // given to the last good [Runtime.Reload]
	LoadedAt        time.Time
	Reloads, Errors uint64
	LastError       string // empty once a reload has succeeded
}

// FeatureStats describes one feature.
type FeatureStats struct {
	Name  string
	Share float64 // of calls for which it is on, 0 to 1
}

// QuotaStats describes one quota, over all guards that share it.
type QuotaStats struct {
	Guard, Name          string
	Rate                 limiter.Rate
	DryRun               bool
	Refused, WouldRefuse uint64
	Keys                 int    // held in memory
	Overflows            uint64 // calls that found the table full
	Store                string
	StoreHealth          limiter.SharedHealth // zero without a Store
}

// ByPriority holds a count for each priority, at its [degrade.Priority.Index].
type ByPriority [degrade.Priorities]uint64

// Total returns the sum over all priorities.
func (b ByPriority) Total() (n uint64) {
	for _, count := range b {
		n += count
	}
	return n
}

// Change is one way in which a limit can move.
type Change struct {
	Limit Kind // [KindThreshold] or [KindConcurrency]
	Up    bool
	Cause string
}

// GuardStats is a snapshot of a [Guard]. Counts run from its first use. Every
// call that is not exempt is in either Admitted or Refused.
type GuardStats struct {
	Name      string
	Direction Direction
	DryRun    bool

	Admitted ByPriority
	Refused  [Reasons]ByPriority
	// WouldRefuse counts the admitted calls that only a dry run let in.
	WouldRefuse        [Reasons]ByPriority
	Outcomes           [sampler.Outcomes]uint64
	Fallbacks, Retries uint64
	// Latency is of successes; QueueWait is of admitted calls that had to wait.
	Latency, QueueWait sampler.Histogram
	// Recent describes the last two seconds.
	Recent sampler.Summary

	// Threshold is in calls a second. It and Available mean nothing while
	// ThresholdOpen is true.
	Threshold       float64
	ThresholdOpen   bool
	Available       int    // calls that the threshold would pass right now
	ThresholdReason string // for its last change, in plain words
	// ConcurrencyLimit is 0 while there is none.
	ConcurrencyLimit  int
	ConcurrencyReason string
	InFlight, Queued  int
	Changes           map[Change]uint64

	// The targets in force, 0 for none.
	BaseRate         float64 // calls a second
	CPUCeiling       float64
	LatencyObjective time.Duration

	Breaker *breaker.Stats // nil without a breaker
	// BreakerForcedFor is what is left of an override, or 0.
	BreakerForcedFor time.Duration
}

// Stats returns a snapshot of g.
func (g *Guard) Stats() GuardStats {
	p, now := g.plan.Load(), g.rt.now()
	var totals sampler.Totals
	g.traffic.Read(&totals)
	s := GuardStats{
		Name: g.name, Direction: g.direction, DryRun: p.DryRun,
		Outcomes: totals.Ended, Latency: totals.Latency,
		Fallbacks: g.fallbacks.Load(), Retries: g.retries.Load(),
		InFlight: totals.InFlight(), Queued: g.slots.Stats().Queued,
		BaseRate: p.targets.Rate, LatencyObjective: p.LatencyObjective,
		BreakerForcedFor: max(time.Duration(g.forcedUntil.Load())-now, 0),
	}
	if !p.Static {
		s.CPUCeiling = p.targets.Ceiling()
	}
	g.queueWait.Read(&s.QueueWait)
	s.Admitted, s.Refused, s.WouldRefuse = byPriority(&totals.Admitted), g.refused.byPriority(), g.wouldRefuse.byPriority()
	if p.breaker != nil {
		s.Breaker = new(p.breaker.Stats())
	}
	g.limitStats(&s, p, now)
	return s
}

func (g *Guard) limitStats(s *GuardStats, p *plan, now time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e := &g.enforced
	if g.steering != nil {
		s.Recent = g.steering.summary
	}
	s.Changes = maps.Clone(e.changes)
	s.ThresholdReason, s.ConcurrencyReason = e.threshold.why(), e.limit.why()
	if !math.IsInf(e.limit.value, 1) {
		s.ConcurrencyLimit = int(min(e.limit.value, math.MaxInt32))
	}
	if s.ThresholdOpen = math.IsInf(e.threshold.value, 1); s.ThresholdOpen {
		return
	}
	s.Threshold, s.Available = e.threshold.value, math.MaxInt32
	if p.base != nil {
		s.Available = p.base.Remaining(int64(now))
	}
	if g.live.throttled.Load() {
		s.Available = min(s.Available, g.live.throttle.Remaining(int64(now)))
	}
}

func (t *tracked) why() string {
	if t.reason.Cause == "" {
		return ""
	}
	return t.reason.String()
}

// Stats returns a snapshot of the runtime and all its guards.
func (rt *Runtime) Stats() Stats {
	rt.mu.Lock()
	s, compiled := Stats{DryRun: rt.config.DryRun, Rules: rt.reloads}, rt.rules
	rt.mu.Unlock()

	guards := slices.SortedFunc(rt.allGuards, func(a, b *Guard) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.direction, b.direction))
	})
	s.Guards = make([]GuardStats, len(guards))
	for i, g := range guards {
		s.Guards[i] = g.Stats()
	}
	for _, name := range slices.Sorted(maps.Keys(compiled)) {
		for _, q := range slices.SortedFunc(slices.Values(compiled[name].quotas), func(a, b *quota) int { return cmp.Compare(a.name, b.name) }) {
			s.Quotas = append(s.Quotas, q.stats(name, s.DryRun || compiled[name].DryRun))
		}
	}

	rt.process.mu.Lock()
	s.Signals = rt.process.signals
	rt.process.mu.Unlock()
	s.Signals.Memory.Target = control.MemoryCeiling
	if tolerance := rt.tolerance[classOf(degrade.Normal, false)].Load(); tolerance != math.MaxInt64 {
		s.Signals.Backlog.Target = time.Duration(tolerance).Seconds()
	}

	l := &rt.levels
	l.mu.Lock()
	defer l.mu.Unlock()
	s.Level, s.LevelForcedFor = rt.Level(), max(l.forcedUntil-rt.now(), 0)
	for _, name := range slices.Sorted(maps.Keys(l.features)) {
		s.Features = append(s.Features, FeatureStats{name, l.features[name].Share()})
	}
	return s
}

func (q *quota) stats(guard string, dryRun bool) QuotaStats {
	s := QuotaStats{
		Guard: guard, Name: q.name, Rate: q.standard.rate, DryRun: dryRun || q.dryRun, Store: q.standard.store,
		Refused: q.counts.refused.Load(), WouldRefuse: q.counts.wouldRefuse.Load(),
	}
	sum := &s.StoreHealth
	sum.Healthy = s.Store != ""
	for _, a := range q.all {
		if a.local != nil {
			table := a.local.Stats()
			s.Keys += table.Keys
			s.Overflows += table.Evicted + table.Refused
		} else if a.shared != nil {
			h := a.shared.Health()
			sum.Healthy, sum.Nodes = sum.Healthy && h.Healthy, max(sum.Nodes, h.Nodes)
			sum.Fallbacks += h.Fallbacks
			sum.Errors += h.Errors
			sum.LastError = cmp.Or(sum.LastError, h.LastError)
		}
	}
	return s
}
