package control

import (
	"math"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

const (
	// looseTolerance, in seconds, lets the bursts of a busy, healthy service
	// pass, and a garbage collection or a stolen time slice too.
	looseTolerance = 0.1
	// tightTolerance still keeps every core fed between two network polls.
	tightTolerance = 0.008
	// Tolerance falls from loose to tight as the refused share reaches
	// fullShare. A mild storm needs the deeper queue, or cores would idle
	// whenever arrivals pause.
	fullShare = 0.3

	// Handlers keep at least this share of the cores: if they have less, the
	// backlog is someone else's, or refusing costs as much as serving.
	leastBusy = 0.15
)

// calmFactor scales the loose tolerance by class: two to a priority, with a
// heavy tenant's calls below the others.
var calmFactor = [sampler.Classes]float64{0.4, 0.5, 0.6, 0.7, 0.8, 1, 1.6, 2, 2.6, 3}

// BacklogSample is what all inbound guards saw since the sample before.
type BacklogSample struct {
	Elapsed time.Duration
	Paused  bool

	Passed, Refused [sampler.Classes]float64 // by the backlog check
	Ended           float64
	InHandlers      float64 // seconds that calls spent inside, summed

	Probes   int           // that returned
	Min, Max time.Duration // of their delays

	Cores float64
}

// Tolerance is the probe age beyond which each class is refused.
type Tolerance [sampler.Classes]time.Duration

// Backlog steers the reflex against CPU overload, in which calls wait in the
// kernel and the scheduler before any handler sees them. The zero value is
// ready to use.
type Backlog struct {
	passed, refused [sampler.Classes]average
	busy, ended     average
	idle            bool // handlers have been seen to use next to no CPU

	// foreign is a delay, in seconds, that refusing does not shorten.
	foreign  float64
	stubborn struct{ seconds, most float64 }
	deaf     time.Duration
}

// Step advances the reflex by one sample.
func (b *Backlog) Step(s BacklogSample) Tolerance {
	seconds := s.Elapsed.Seconds()
	if s.Paused {
		b.deaf = s.Elapsed + afterPause
	}
	if b.deaf > 0 {
		b.deaf -= s.Elapsed
	} else if seconds > 0 {
		for class := range b.passed {
			b.passed[class].add(s.Passed[class], seconds, 0.25)
			b.refused[class].add(s.Refused[class], seconds, 0.25)
		}
		b.busy.add(s.InHandlers, seconds, 0.1)
		b.ended.add(s.Ended, seconds, 0.1)
		b.idle = b.busy.rate < leastBusy*s.Cores
	}

	marginal, share, served := b.margin()
	// Each core must be able to finish a call or two within the tolerance.
	cost := min(s.Cores/max(served, 1), b.busy.rate/max(b.ended.rate, 1))
	tight := max(tightTolerance, 1.5*cost)
	loose := max(looseTolerance, 8*cost)
	sliding := loose * math.Pow(tight/loose, math.Sqrt(min(share/fullShare, 1)))
	if b.deaf <= 0 {
		b.watchForeign(s, sliding, share, marginal)
	}

	var t Tolerance
	for class := range t {
		wait := loose * calmFactor[class]
		switch {
		case b.idle:
			t[class] = math.MaxInt64
			continue
		case share < 0.001:
		case class > marginal:
			// The marginal class drains the backlog for those above it, given time.
			wait = max(wait, 2*loose)
		case class == marginal:
			wait = sliding * min(calmFactor[class], 1)
		default:
			wait = sliding * calmFactor[class] / calmFactor[marginal] * (1 - 0.9*min(share/0.05, 1))
		}
		t[class] = duration(wait + b.foreign*calmFactor[class])
	}
	return t
}

// margin finds the class that capacity runs out in, when higher ones are served
// first, and the share of the calls from that class up that must be refused.
func (b *Backlog) margin() (class int, share, served float64) {
	for i := range b.passed {
		served += b.passed[i].rate
	}
	var demand float64
	for class = sampler.Classes - 1; class >= 0; class-- {
		demand += b.passed[class].rate + b.refused[class].rate
		if demand > served*1.0001 {
			return class, (demand - served) / (demand + 10), served
		}
	}
	return 0, 0, served
}

// watchForeign notices a backlog that other goroutines or processes cause.
// Refusing drains a backlog of calls to about the tolerance; theirs stays.
func (b *Backlog) watchForeign(s BacklogSample, tolerance, share float64, marginal int) {
	seconds := s.Elapsed.Seconds()
	var offered, served, above, refusedNow float64
	for class := range b.passed {
		offered += b.passed[class].rate + b.refused[class].rate
		served += b.passed[class].rate
		refusedNow += s.Refused[class]
		if class > marginal {
			above += b.passed[class].rate
		}
	}
	// Higher classes are let in beyond the tolerance, and lengthen the backlog.
	above = min(above/max(served, 1), 0.9)
	drained := (3*tolerance + 2*b.foreign + 0.02) / (1 - above)
	// At a thousand calls a second and core, refusals themselves take CPU.
	if share < 0.02 || s.Probes > 0 && s.Min.Seconds() < drained || offered > 1000*s.Cores {
		b.stubborn.seconds, b.stubborn.most = 0, 0
	} else {
		b.stubborn.seconds += seconds
		b.stubborn.most = max(b.stubborn.most, s.Max.Seconds())
	}
	// Calls that were let in earlier must have had time to end.
	if b.stubborn.seconds > max(0.7/(1-above), 2*b.busy.rate/max(b.ended.rate, 1)) && b.stubborn.most > 0 {
		b.foreign = max(b.foreign, 2*b.stubborn.most)
		b.stubborn.seconds, b.stubborn.most = 0, 0
	} else if refusedNow > 0 || s.Probes > 0 && s.Max.Seconds() < b.foreign/8 {
		// Either calls now make a backlog of their own, or the others have gone.
		b.foreign *= math.Exp(-2 * seconds)
	}
}
