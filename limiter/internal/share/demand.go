package share

import (
	"math"
	"sync"
	"sync/atomic"
)

// FullLoad is the load of a node that asks for exactly the whole limit. Loads
// are whole numbers so that every node sums them to the same total.
const FullLoad = 1_000_000

// MaxLoad keeps the loads of thousands of nodes summable in a float64.
const MaxLoad = 1_000_000 * FullLoad

// Demand estimates a node's load: the permits that it is asked for, granted or
// not, as a fraction of the limit. The estimate follows a step within one or
// two updates, and holds still under steady, randomly spaced calls, so that it
// rarely needs to be published.
type Demand struct {
	permits, calls atomic.Int64 // since the last update

	load   int64
	recent sample // since the estimate last moved, fading with age
}

// sample is the demand in a span of time. Time is measured in the permits that
// the limit earns, so one set of thresholds serves fast and slow limits.
type sample struct{ permits, calls, earned float64 }

// Add counts calls that ask for so many permits in all. It is safe for
// concurrent use; the other methods are not.
func (d *Demand) Add(calls, permits int64) {
	d.calls.Add(calls)
	d.permits.Add(permits)
}

// Load returns the estimate, in units of FullLoad.
func (d *Demand) Load() int64 { return d.load }

// Seed sets the estimate that holds until calls contradict it.
func (d *Demand) Seed(load int64) { d.load = load }

// Update folds in the calls since the last update, a span in which the limit
// earned so many permits.
func (d *Demand) Update(earned float64) {
	last := sample{max(0, float64(d.permits.Swap(0))), float64(d.calls.Swap(0)), earned}
	if earned <= 0 {
		return
	}
	// Remember about 40 updates, or the time that 200 permits take if longer.
	keep := 1 - min(1.0/40, earned/200)
	d.recent = sample{d.recent.permits*keep + last.permits, d.recent.calls*keep + last.calls, d.recent.earned*keep + earned}
	switch {
	case d.contradicted(last, 0.3): // a step
		d.adopt(last)
	case d.contradicted(d.recent, 0.08): // a drift
		d.adopt(d.recent)
	}
}

// contradicted reports whether s is further from the estimate than the
// tolerance and chance together explain.
func (d *Demand) contradicted(s sample, tolerance float64) bool {
	expected := float64(d.load) / FullLoad * s.earned
	cost := 1.0
	if d.recent.calls > 0 {
		cost = max(1, d.recent.permits/d.recent.calls)
	}
	// Five standard deviations of a Poisson count, and a few calls more for
	// the long tail of small counts.
	chance := 5*math.Sqrt(expected*cost) + 4*cost
	return math.Abs(s.permits-expected) > tolerance*expected+chance
}

func (d *Demand) adopt(s sample) {
	d.load = int64(min(s.permits/s.earned*FullLoad, MaxLoad))
	d.recent = sample{}
}

// Portion returns the fraction of the limit due to a node, given its load and
// the total load of all nodes. The portions of all nodes add up to 1.
//
// While the limit is enough for everyone, a node gets its load and an equal
// part of what is left. Beyond that the limit is divided in proportion to
// load, except for the fraction reserve, which is divided equally so that an
// idle node can serve its first calls.
func Portion(load, total int64, nodes int, reserve float64) float64 {
	if total <= 0 {
		return 1 / float64(nodes)
	}
	equal := max(reserve, 1-float64(total)/FullLoad)
	return min(1, (1-equal)*float64(load)/float64(total)+equal/float64(nodes))
}

// Standing is a node's place in the cluster of one limit.
type Standing struct {
	Share float64 // its fraction of the limit
	Nodes int
	Load  int64
}

// Memory keeps the last Standing under each name, so that a limit which is
// reopened keeps its share, even during an outage. The zero value is ready.
type Memory struct {
	mu     sync.Mutex
	byName map[string]Standing
}

// maxRemembered is far more limits than a process has open at once.
const maxRemembered = 1 << 14

// Note records s.
func (m *Memory) Note(name string, s Standing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName == nil || len(m.byName) > maxRemembered {
		m.byName = map[string]Standing{} // open limits soon note theirs again
	}
	m.byName[name] = s
}

// Recall returns the last Standing noted for c, or else an equal share among
// the nodes that c assumes.
func (m *Memory) Recall(c *Config) Standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, ok := m.byName[c.Name]; ok {
		return s
	}
	return Standing{Share: 1 / float64(c.Nodes), Nodes: c.Nodes}
}
