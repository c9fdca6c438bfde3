package control

// evenSpread is the most spread at which a few latencies stand for all: a
// standard deviation of half the mean.
const evenSpread = 0.25

// stage measures the throughput under one limit.
type stage struct {
	tally
	unsettled float64 // calls from before the limit changed that are yet to end
}

// precision is the relative error that a stage's throughput may have.
type precision float64

const (
	coarse precision = 0.12 // for comparing limits that differ twofold
	fine   precision = 0.04 // for comparing limits a stride apart
)

// measure takes in a sample, and returns the stage's point once it is known well enough.
func (m *stage) measure(limit int, s Sample, now *tally, want precision) (point, bool) {
	if m.unsettled > 0 || s.InFlight > limit {
		m.unsettled -= now.ended()
		return point{}, false
	}
	m.add(now, 1)
	// A count is off by a call or so at either edge of the stage, and by more when
	// calls end in cohorts, so it takes up to three rounds of the limit.
	throughput, rough := m.throughput(), max(12, float64(limit))
	least := max(2/float64(want), float64(limit)*min(float64(coarse/want), 3))
	if m.seconds > 0.3 && m.timed >= 6 && m.succeeded >= 0.95*m.ended() && m.accounted() && m.spread() < evenSpread {
		// Slow calls would make that many seconds. Little's law needs one round.
		throughput, rough = m.inFlight()/m.meanLatency(), max(6, float64(limit))
		least = rough
	}
	need := max(least, min(m.spread(), 2)/float64(want*want))
	plain := m.seconds >= 1 && m.inFlight() < 0.5*float64(limit) || m.lost() > max(3*m.done(), 24)
	// Past a second and a half a rough answer is better than a late one.
	if m.ended() < need && !plain && (m.seconds < 1.5 || m.ended() < rough) {
		return point{}, false
	}
	return point{max(m.inFlight(), 1e-3), throughput}, true
}
