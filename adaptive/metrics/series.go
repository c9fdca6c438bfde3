package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/sampler"
)

// catalog holds the description of every metric.
type catalog []*prometheus.Desc

// describer describes a metric, given the labels that it has beyond its group's.
type describer func(name, help string, labels ...string) *prometheus.Desc

// group returns a describer for metrics whose labels begin with shared.
func (c *catalog) group(shared ...string) describer {
	return func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc("spillway_"+name, help, slices.Concat(shared, labels), nil)
		*c = append(*c, desc)
		return desc
	}
}

// sink sends series whose label values begin with the same ones. The runtime
// keeps every name valid UTF-8, so making a series cannot fail.
type sink struct {
	ch     chan<- prometheus.Metric
	labels []string
}

func (s sink) with(labels ...string) sink { return sink{s.ch, slices.Concat(s.labels, labels)} }

func (s sink) counter(desc *prometheus.Desc, n uint64, labels ...string) {
	s.ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), s.with(labels...).labels...)
}

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, s.with(labels...).labels...)
}

// setting sends a gauge for which 0 means that there is none.
func (s sink) setting(desc *prometheus.Desc, value float64) {
	if value != 0 {
		s.gauge(desc, value)
	}
}

func (s sink) flag(desc *prometheus.Desc, set bool, labels ...string) {
	var value float64
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

// edges picks every step-th edge of a [sampler.Histogram] from least to most
// seconds. Merging whole buckets keeps the counts exact.
type edges struct {
	least, most float64
	step        int
}

var (
	latencyEdges = edges{least: 1.0 / 2048, most: 16, step: 4} // each twice the last
	waitEdges    = edges{least: 1.0 / 1024, most: 1, step: 8}  // each four times the last
)

func (s sink) histogram(desc *prometheus.Desc, h *sampler.Histogram, e edges) {
	buckets := map[float64]uint64{}
	var below uint64
	for i, n := range &h.Counts {
		if edge := sampler.BucketStart(i); (i-4)%e.step == 0 && e.least <= edge && edge <= e.most {
			buckets[edge] = below
		}
		below += n
	}
	s.ch <- prometheus.MustNewConstHistogram(desc, below, h.Sum, buckets, s.labels...)
}
