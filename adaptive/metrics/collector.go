package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
)

// detailedGuards keeps a scrape of very many guards to a size that Prometheus
// can take: a guard in detail has some fifty series, one in brief a handful.
const detailedGuards = 1000

// Collector is a [prometheus.Collector] for one runtime. It is safe for
// concurrent use.
//
// The 1,000 guards that have had the most calls are exported in detail. Of any
// others it exports the calls admitted and refused, and the breaker's state.
type Collector struct {
	stats   func() adaptive.Stats
	all     catalog
	guard   guardMetrics
	quota   quotaMetrics
	runtime runtimeMetrics
}

// NewCollector returns a collector for rt, ready to be registered.
func NewCollector(rt *adaptive.Runtime) *Collector {
	c := &Collector{stats: rt.Stats}
	c.guard, c.quota, c.runtime = newGuardMetrics(&c.all), newQuotaMetrics(&c.all), newRuntimeMetrics(&c.all)
	return c
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(ch chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		ch <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(ch chan<- prometheus.Metric) {
	stats, out := c.stats(), sink{ch: ch}
	c.runtime.collect(out, &stats)
	for rank, g := range busiestFirst(stats.Guards) {
		c.guard.collect(out.with(g.Name, string(g.Direction)), g.GuardStats, rank < detailedGuards)
	}
	for i := range stats.Quotas {
		q := &stats.Quotas[i]
		c.quota.collect(out.with(q.Guard, q.Name), q)
	}
}

type rankedGuard struct {
	*adaptive.GuardStats
	calls uint64
}

func busiestFirst(guards []adaptive.GuardStats) []rankedGuard {
	ranked := make([]rankedGuard, len(guards))
	for i := range guards {
		g := &guards[i]
		ranked[i] = rankedGuard{g, g.Admitted.Total()}
		for _, refused := range &g.Refused {
			ranked[i].calls += refused.Total()
		}
	}
	slices.SortStableFunc(ranked, func(a, b rankedGuard) int { return cmp.Compare(b.calls, a.calls) })
	return ranked
}
