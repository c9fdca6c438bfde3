package control

import (
	"math"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

// tally is a sample, or a span of samples, as sums.
type tally struct {
	seconds float64

	backlogged, throttled, shed, tripped float64
	arrived                              float64 // asked for a slot
	admitted                             float64

	succeeded, failed, overloaded, abandoned, unjudged float64

	area                          float64 // calls in flight × seconds
	timed, latency, squares, logs float64 // count and sums of latency samples
}

func tallyOf(s Sample, queuedBefore int) tally {
	ended := &s.Traffic.Ended
	t := tally{
		seconds:    s.Elapsed.Seconds(),
		backlogged: float64(s.Backlogged),
		throttled:  float64(s.Throttled),
		shed:       float64(s.Shed),
		tripped:    float64(s.Tripped),
		admitted:   float64(s.Traffic.Begun()),
		succeeded:  float64(ended[sampler.Success]),
		failed:     float64(ended[sampler.Failure]),
		overloaded: float64(ended[sampler.Overload]),
		abandoned:  float64(ended[sampler.Abandoned]),
		unjudged:   float64(ended[sampler.NoVerdict]),
		timed:      float64(s.Traffic.Latency.Count()),
		latency:    s.Traffic.Latency.Sum,
	}
	t.arrived = t.admitted + t.shed + float64(s.Queued-queuedBefore)
	t.area = (float64(s.InFlight) - (t.admitted-t.ended())/2) * t.seconds
	t.squares, t.logs = s.Traffic.Latency.Moments()
	return t
}

// add adds other to t, or takes it away when sign is -1.
func (t *tally) add(other *tally, sign float64) {
	t.seconds += sign * other.seconds
	t.backlogged += sign * other.backlogged
	t.throttled += sign * other.throttled
	t.shed += sign * other.shed
	t.tripped += sign * other.tripped
	t.arrived += sign * other.arrived
	t.admitted += sign * other.admitted
	t.succeeded += sign * other.succeeded
	t.failed += sign * other.failed
	t.overloaded += sign * other.overloaded
	t.abandoned += sign * other.abandoned
	t.unjudged += sign * other.unjudged
	t.area += sign * other.area
	t.timed += sign * other.timed
	t.latency += sign * other.latency
	t.squares += sign * other.squares
	t.logs += sign * other.logs
}

func (t tally) since(earlier *tally) tally {
	t.add(earlier, -1)
	return t
}

func (t *tally) offered() float64 { return t.arrived + t.backlogged + t.throttled + t.tripped }

// done counts the calls that ran to an answer, good or bad.
func (t *tally) done() float64 { return t.succeeded + t.failed }

// lost counts the calls whose work was wasted.
func (t *tally) lost() float64  { return t.overloaded + t.abandoned }
func (t *tally) ended() float64 { return t.done() + t.lost() + t.unjudged }

func (t *tally) lostShare() float64 { return t.lost() / max(t.ended(), 1) }

// timingOut reports whether over a tenth of the calls are lost, and not by failing fast.
func (t *tally) timingOut() bool {
	return t.lost() > max(t.ended()/10, 4) && t.area > t.meanLatency()*t.ended()
}

// accounted reports whether the successes explain most of the time spent inside.
// The rest may be calls that have not ended yet.
func (t *tally) accounted() bool { return t.latency > 0.6*t.area }

func (t *tally) throughput() float64 { return t.done() / t.seconds }
func (t *tally) inFlight() float64   { return t.area / t.seconds }
func (t *tally) meanLatency() float64 {
	return t.latency / max(t.timed, 1)
}
func (t *tally) typicalLatency() float64 { return math.Exp(t.logs / max(t.timed, 1)) }

// spread returns the latency's variance over its mean squared.
func (t *tally) spread() float64 {
	if t.latency <= 0 {
		return 0
	}
	return max(t.squares*t.timed/(t.latency*t.latency)-1, 0)
}

// latencyError returns the variance of the mean latency.
func (t *tally) latencyError() float64 {
	mean := t.meanLatency()
	return t.spread() * mean * mean / max(t.timed, 1)
}

// average is an exponentially weighted rate per second.
type average struct{ rate float64 }

func (a *average) add(count, seconds, memory float64) {
	if count != 0 || a.rate != 0 { // most classes never have traffic
		a.rate += (count/seconds - a.rate) * (1 - math.Exp(-seconds/memory))
	}
}

func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second))
}
