package control

import (
	"math"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

const (
	// DefaultCPU is the ceiling of a guard that has a base rate and names no
	// other. Without a base rate there is none: the backlog reflex lets a
	// service use all of its CPU.
	DefaultCPU = 0.9

	// MemoryCeiling is the share of its limit that the live heap may take.
	// Above it the collector has so little room that it runs without a break.
	MemoryCeiling = 0.9
)

// Ceiling returns the CPU ceiling in force, or 0 for none.
func (t Targets) Ceiling() float64 {
	if t.CPU == 0 && t.Rate > 0 && t.Inbound {
		return DefaultCPU
	}
	return t.CPU
}

// cpuAdvice takes CPU use to be in proportion to the admitted rate, and aims a
// little under the ceiling so that noise does not cross it at every step.
func cpuAdvice(t Targets, used float64, bystander bool) advice {
	ceiling := t.Ceiling()
	if ceiling == 0 || math.IsNaN(used) || bystander && t.Rate == 0 {
		return noAdvice
	}
	a := advice{room: 0.97 * ceiling / max(used, 0.01), reason: Reason{CauseCPU, used, ceiling}}
	switch {
	case used <= ceiling:
		a.room = 1 + max(a.room-1, 0)/2
	case used > 0.97:
		a.room = min(a.room, 0.8) // a full CPU hides how much more is wanted
	}
	a.room = max(a.room, 0.5)
	return a
}

// memoryAdvice cuts gently, because the reading moves only at a collection.
func memoryAdvice(pressure float64) advice {
	a := advice{room: math.Inf(1), reason: Reason{CauseMemory, pressure, MemoryCeiling}}
	if pressure > MemoryCeiling {
		a.room = 0.85
	} else if pressure > MemoryCeiling-0.05 {
		a.room = 1 + firstRise
	}
	return a
}

// latencySignal compares the p99 with the objective, over the calls since its
// last cut, and for at most a few seconds.
type latencySignal struct {
	calls   sampler.Histogram
	seconds float64
	echo    float64 // seconds until calls admitted before the last cut have ended
}

func (l *latencySignal) observe(s Sample, seconds float64) {
	if l.echo -= seconds; l.echo < 0 {
		l.calls.Add(&s.Traffic.Latency)
		l.seconds += seconds
	}
}

func (l *latencySignal) advise(objective time.Duration, disturbed bool) advice {
	if objective == 0 {
		return noAdvice
	}
	if disturbed || l.echo >= 0 {
		*l = latencySignal{echo: l.echo}
		return advice{room: 1}
	}
	count, p99 := float64(l.calls.Count()), l.calls.Quantile(0.99).Seconds()
	a := advice{
		room:   objective.Seconds() / max(p99, 1e-9),
		reason: Reason{CauseLatency, p99, objective.Seconds()},
	}
	if exceeds(l.calls.Above(objective)-1, count, 0.01, 3) {
		*l = latencySignal{echo: min(p99, 2)}
		a.room = min(max(a.room, 0.7), 0.9)
		return a
	}
	if l.seconds >= 1 && count >= 200 || l.seconds >= 5 {
		*l = latencySignal{}
	}
	// Latency climbs far faster than load near capacity, so use little of the room.
	a.room = 1 + max(a.room-1, 0)/4
	return a
}

// exceeds reports whether k of n is more than the given share by z standard errors.
func exceeds(k, n, share, z float64) bool {
	return k > n*share+z*math.Sqrt(n*share*(1-share)) && k >= 2
}

// excuseAfter is how many seconds of cutting a signal may ignore before it is
// put down to some other cause, such as a batch job or a cache that is just big.
const excuseAfter = 10

// excuse keeps a signal that load does not move from throttling for ever.
type excuse struct {
	from    float64 // the reading when the pressure began or last eased
	seconds float64
	level   float64 // readings up to this are excused
}

func (e *excuse) apply(a advice, seconds float64) advice {
	value := a.reason.Value
	switch {
	case a.reason.Cause == "":
		if a.room == 1 && e.level > 0 {
			return noAdvice // no reading this time
		}
		if e.seconds > 0 {
			e.seconds += seconds
		}
		return a
	case value <= a.reason.Target:
		*e = excuse{}
		return a
	case value <= e.level:
		return advice{room: math.Inf(1), reason: Reason{Cause: CauseFutile}}
	case e.seconds == 0 || value < 0.9*e.from:
		*e = excuse{from: value}
	}
	if e.seconds += seconds; e.seconds >= excuseAfter {
		// A fifth of the way to full, or a fifth more latency, is new pressure.
		margin := value / 5
		if a.reason.Cause != CauseLatency {
			margin = max(1-value, 0)/5 + 0.02
		}
		*e = excuse{level: max(value, e.from) + margin}
	}
	return a
}
