// Package metrics exports an [adaptive.Runtime] to Prometheus.
//
// A [Collector] reads the counters that the runtime keeps anyway, and only when
// it is scraped, so it adds nothing to the cost of a call:
//
//	registry.MustRegister(metrics.NewCollector(rt))
//
// Labels hold the names of guards, quotas and features, never a key, an address
// or a path. Two runtimes in one registry need a label that tells them apart;
// [prometheus.WrapRegistererWith] adds one.
//
// docs/metrics.md lists every metric, and deploy/ holds a Grafana dashboard and
// alert rules for them.
package metrics
