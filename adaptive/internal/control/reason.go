package control

import (
	"fmt"
	"time"
)

// Cause is why a limit changed, as a word fit for a metric's label.
type Cause string

// The causes.
const (
	CauseCPU        Cause = "cpu"
	CauseMemory     Cause = "memory"
	CauseLatency    Cause = "latency"
	CauseErrors     Cause = "errors"
	CauseSaturation Cause = "saturation" // more calls inside bring no more out
	CauseBreaker    Cause = "breaker"
	CauseProbe      Cause = "probe" // a step in the search for the best limit
	CauseFutile     Cause = "futile"
	CauseCalm       Cause = "calm"
	CausePolicy     Cause = "policy"
)

// Reason is a cause with the reading behind it. Shares run from 0 to 1, times
// are in seconds, and rates are per second.
type Reason struct {
	Cause         Cause
	Value, Target float64
}

// String gives the reason in plain words.
func (r Reason) String() string {
	switch r.Cause {
	case CauseCPU:
		return fmt.Sprintf("CPU %.0f%% over the %.0f%% ceiling", 100*r.Value, 100*r.Target)
	case CauseMemory:
		return fmt.Sprintf("live heap at %.0f%% of the memory limit", 100*r.Value)
	case CauseLatency:
		return fmt.Sprintf("p99 %v over the %v objective", rounded(r.Value), rounded(r.Target))
	case CauseErrors:
		return fmt.Sprintf("%.0f%% of calls fail from overload", 100*r.Value)
	case CauseSaturation:
		return fmt.Sprintf("%.0f/s arrive and %.0f/s finish", r.Value, r.Target)
	case CauseBreaker:
		return "the breaker opened, so traffic will come back gradually"
	case CauseProbe:
		return fmt.Sprintf("looking for the best limit; %.0f/s finish with %.0f in flight", r.Value, r.Target)
	case CauseFutile:
		return "holding calls back did not help"
	case CauseCalm:
		return "pressure has eased"
	default:
		return "the policy changed"
	}
}

func rounded(seconds float64) time.Duration {
	return duration(seconds).Round(100 * time.Microsecond)
}
