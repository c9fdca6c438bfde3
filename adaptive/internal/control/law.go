// Package control is Spillway's control law as pure code: a sample goes in,
// and a decision with its reason comes out. It has no clock, I/O or goroutine,
// so an hour of traffic can be simulated in a moment.
//
// A [Law] steers one guard's threshold and concurrency limit. A [Backlog]
// steers the scheduler-backlog tolerance that all inbound guards share.
package control

import (
	"time"

	"github.com/spillway-go/spillway/sampler"
)

// Tick is how often a busy guard is sampled. In a threefold storm a pool's
// queue grows by twice this much waiting from one sample to the next.
const Tick = 20 * time.Millisecond

// Targets is what the user asked of one guard. Rates are per second, and zero
// means that nothing was asked.
type Targets struct {
	Rate, MinRate, MaxRate float64
	CPU                    float64 // ceiling, 0 to 1
	Latency                time.Duration
	MinConcurrency         int
	Inbound                bool // the process's CPU and memory are this guard's concern
	DryRun                 bool // limits have no effect, so no experiment can be run
}

// Sample is what happened at one guard since the sample before.
type Sample struct {
	Elapsed time.Duration
	Paused  bool // the process stood still, so latencies and timeouts mean nothing

	Traffic    *sampler.Totals
	Backlogged int // refused for scheduler backlog
	Throttled  int // refused by the threshold
	Shed       int // refused by, or gone from, the queue for a slot
	Tripped    int // refused by the breaker

	InFlight, Queued int
	OldestWait       time.Duration
	BreakerOpen      bool // open or half open

	CPU     float64 // share of Cores in use, NaN when unknown
	Cores   float64
	Memory  float64       // live heap over its limit, 0 when unknown
	Backlog time.Duration // the longest wait in the scheduler, 0 when unknown
}

// Queue says how calls wait for a slot.
type Queue struct {
	Size        int
	MaxWait     time.Duration
	NewestFirst bool
}

// Decision is how a guard is to behave until the next sample.
type Decision struct {
	Threshold       float64 // calls a second; +Inf is open
	ThresholdReason Reason  // of the last change
	// Burst is the size of the window that spreads a lowered threshold evenly.
	Burst int

	Limit       int // calls in flight; 0 is none
	LimitReason Reason
	Queue       Queue   // meant only under a Limit
	DryShare    float64 // in a dry run, the share of calls that a Limit would refuse

	// Overload failures are the threshold's to mend, not the breaker's, unless
	// one of these says otherwise.
	Futile bool // throttling did not make them rarer
	Silent bool // calls go in and no success has come out for a while
	Dead   bool // Silent, with failures enough to be sure

	Offered, Refused float64 // recent calls a second, and those refused for overload
	Strained         bool    // some adaptive limit is holding calls back
	AtRest           bool    // without traffic, further samples would change nothing
}

// Law is the state of one guard's control. The zero value is ready to use.
type Law struct {
	threshold      threshold
	concurrency    concurrency
	silence        silence
	queued         int
	deaf           time.Duration
	offered        average
	asked, refused average
}

// afterPause is how long samples are ignored once a paused process runs again:
// long enough for the calls that sat through the pause to finish.
const afterPause = 300 * time.Millisecond

// Step advances the law by one sample.
func (l *Law) Step(t Targets, s Sample) Decision {
	now := tallyOf(s, l.queued)
	l.queued = s.Queued
	if s.Paused {
		l.deaf = s.Elapsed + afterPause
		l.concurrency.forgetMeasurements()
	}
	if l.deaf > 0 {
		l.deaf -= s.Elapsed
	} else if s.Elapsed > 0 {
		l.concurrency.step(t, s, now)
		l.threshold.step(t, s, now, &l.concurrency)
		l.silence.step(s, now)
		l.offered.add(now.offered(), now.seconds, 0.5)
		// A window of a second refuses in bunches, so the share needs a longer look.
		l.asked.add(now.offered(), now.seconds, 1.5)
		l.refused.add(now.backlogged+now.throttled+now.shed, now.seconds, 1.5)
	}
	return l.Decide(t)
}

// Decide returns the present decision under targets that may have changed.
func (l *Law) Decide(t Targets) Decision {
	l.threshold.retarget(t)
	return Decision{
		Threshold:       l.threshold.value(),
		ThresholdReason: l.threshold.reason,
		Burst:           l.threshold.burst(),
		Limit:           l.concurrency.limit,
		LimitReason:     l.concurrency.reason,
		Queue:           l.concurrency.queue(t),
		DryShare:        l.concurrency.dryShare,
		Futile:          l.threshold.errors.excused > 0,
		Silent:          l.silence.silent(),
		Dead:            l.silence.dead(),
		Offered:         l.offered.rate,
		Refused:         l.offered.rate * l.refused.rate / max(l.asked.rate, 1e-9),
		Strained:        l.concurrency.shedding || l.threshold.pressed(),
		AtRest:          l.concurrency.phase == open && !l.threshold.engaged && l.offered.rate < 0.01,
	}
}
