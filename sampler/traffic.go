package sampler

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/internal/stripe"
)

// Outcome is how a call ended.
type Outcome uint8

// The outcomes. Only a success gives a latency sample.
const (
	NoVerdict Outcome = iota // says nothing about the service
	Success
	Failure   // failed in a way that less load would not mend
	Overload  // failed as overloaded services do: a timeout, 429, 503 or 504
	Abandoned // the caller left after a long wait

	Outcomes = int(Abandoned) + 1 // the number of outcomes
)

// Classes is the number of classes that [Traffic] counts admissions in.
const Classes = 10

// VeryBusy is the calls a second from which a clock reading for each call, or a
// cache line that all of them write, costs enough to be worth avoiding.
const VeryBusy = 16_000

// At least one success in 1<<maxSkipBits is timed.
const maxSkipBits = 6

// counts fills two cache lines, so that cores on different stripes share none.
type counts struct {
	admitted [Classes]atomic.Uint64
	ended    [Outcomes]atomic.Uint64
	_        [128 - 8*(Classes+Outcomes)]byte
}

// Traffic counts one guard's calls, their outcomes and their latency, without a
// lock. Counts are exact. Once [Traffic.Expect] says that it is [VeryBusy],
// writers seldom share a cache line, and the latency histogram is a weighted sample.
type Traffic struct {
	skipBits atomic.Uint32
	counts   stripe.Set[counts]
	latency  Recorder
}

// NewTraffic returns counters that stand at zero.
func NewTraffic() *Traffic { return new(Traffic) }

// Call is one call between [Traffic.Begin] and [Traffic.End].
type Call struct {
	stripe uint8
	weight uint8
}

// Timed reports whether [Traffic.End] will use this call's latency.
func (c Call) Timed() bool { return c.weight != 0 }

// Begin counts an admitted call. Class is below [Classes].
func (t *Traffic) Begin(class int) Call {
	const golden = 0x9E3779B97F4A7C15
	c := Call{stripe: stripe.Index()}
	n := t.counts.At(c.stripe).admitted[class].Add(1)
	// Multiples of the golden ratio fall in step with no periodic traffic.
	if skip := t.skipBits.Load(); n*golden>>(64-skip) == 0 {
		c.weight = 1 << skip
	}
	return c
}

// End counts the outcome of a call.
func (t *Traffic) End(c Call, outcome Outcome, latency time.Duration) {
	if outcome == Success && c.Timed() {
		t.latency.Record(latency, uint64(c.weight))
	}
	t.counts.At(c.stripe).ended[outcome].Add(1)
}

// Expect tells t how many successes a second it is seeing, which sets the
// share of calls that are timed.
func (t *Traffic) Expect(perSecond float64) {
	if perSecond >= VeryBusy {
		t.counts.Spread()
	}
	multiple := uint(min(perSecond/(VeryBusy/2), 1<<maxSkipBits))
	if skip := uint32(max(bits.Len(multiple)-1, 0)); skip != t.skipBits.Load() {
		t.skipBits.Store(skip)
	}
}

// Totals is what a [Traffic] has counted, since its start or over a span.
type Totals struct {
	Admitted [Classes]uint64
	Ended    [Outcomes]uint64
	Latency  Histogram
}

// Read fills totals with the counts so far. No call is seen to end without
// being seen to begin.
func (t *Traffic) Read(totals *Totals) {
	t.latency.Read(&totals.Latency)
	clear(totals.Ended[:])
	clear(totals.Admitted[:])
	for s := range t.counts.All {
		for i := range totals.Ended {
			totals.Ended[i] += s.ended[i].Load()
		}
	}
	for s := range t.counts.All {
		for i := range totals.Admitted {
			totals.Admitted[i] += s.admitted[i].Load()
		}
	}
}

// Subtract turns t into what was counted since earlier.
func (t *Totals) Subtract(earlier *Totals) {
	for i, n := range earlier.Admitted {
		t.Admitted[i] -= n
	}
	for i, n := range earlier.Ended {
		t.Ended[i] -= n
	}
	t.Latency.subtract(&earlier.Latency)
}

// Begun returns the admitted calls of all classes.
func (t *Totals) Begun() (n uint64) {
	for _, admitted := range t.Admitted {
		n += admitted
	}
	return n
}

// InFlight returns how many more calls began than ended.
func (t *Totals) InFlight() int {
	n := t.Begun()
	for _, ended := range t.Ended {
		n -= ended
	}
	return int(max(int64(n), 0))
}
