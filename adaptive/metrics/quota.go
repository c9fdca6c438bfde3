package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
)

type quotaMetrics struct {
	rate, refused, wouldRefuse, keys, overflows           *prometheus.Desc
	storeHealthy, storeNodes, storeFallbacks, storeErrors *prometheus.Desc
}

func newQuotaMetrics(c *catalog) quotaMetrics {
	describe := c.group("guard", "quota")
	return quotaMetrics{
		rate:        describe("quota_rate_per_second", "The quota's rate for each key, tiers and overrides aside."),
		refused:     describe("quota_refused_total", "Calls that the quota refused."),
		wouldRefuse: describe("quota_would_refuse_total", "Calls that the quota would have refused but for a dry run."),
		keys:        describe("quota_keys", "Keys held in memory."),
		overflows:   describe("quota_overflows_total", "Calls with a new key that found the table full."),

		storeHealthy:   describe("store_healthy", "1 while the store decides, 0 while the failure policy does.", "store"),
		storeNodes:     describe("store_nodes", "Nodes last seen sharing the quota, this one included.", "store"),
		storeFallbacks: describe("store_fallbacks_total", "Decisions made by the failure policy.", "store"),
		storeErrors:    describe("store_errors_total", "Store operations that failed or timed out.", "store"),
	}
}

func (m *quotaMetrics) collect(out sink, q *adaptive.QuotaStats) {
	out.gauge(m.rate, q.Rate.PerSecond())
	out.counter(m.refused, q.Refused)
	if q.DryRun || q.WouldRefuse > 0 {
		out.counter(m.wouldRefuse, q.WouldRefuse)
	}
	if q.Store == "" {
		out.gauge(m.keys, float64(q.Keys))
		out.counter(m.overflows, q.Overflows)
		return
	}
	// A store's name is the one label that the runtime does not check.
	out = out.with(strings.ToValidUTF8(q.Store, "?"))
	out.flag(m.storeHealthy, q.StoreHealth.Healthy)
	out.gauge(m.storeNodes, float64(q.StoreHealth.Nodes))
	out.counter(m.storeFallbacks, q.StoreHealth.Fallbacks)
	out.counter(m.storeErrors, q.StoreHealth.Errors)
}
