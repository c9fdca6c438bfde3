package control

import "math"

const (
	// Overload failures are pressure from startShare above their usual share.
	// Once the threshold is down, keepShare is enough, which holds the failures
	// of a dependency at its limit to about half of that.
	startShare = 0.10
	keepShare  = 0.07

	// A second of steps: rate limits are often counted in whole seconds, and
	// any shorter look at one sees either no failures or nothing else.
	errorSteps = 5
)

// errorSignal follows a service that fails fast when it is over its capacity.
// What succeeds is the capacity, so it cuts straight to that. If the share of
// failures stays as it was at a lower rate, load is not their cause.
type errorSignal struct {
	steps [errorSteps]tally // the last second, oldest first
	fresh tally             // since the last cut, for thin traffic
	wary  float64           // seconds for which the last cut still slows the rise
	usual float64           // share of failures in calm
	// excused is a share that throttling failed to lower, or 0.
	excused float64

	// The rate and share against which the next cuts are judged.
	markRate, markShare float64
	lowered             tally // since the rate has been well under markRate
}

func judged(t *tally) float64 { return t.done() + t.overloaded }

func (e *errorSignal) advise(step *tally, throttling bool) advice {
	copy(e.steps[:], e.steps[1:])
	e.steps[errorSteps-1] = *step
	var second tally
	for i := errorSteps - 1; i >= 0 && second.seconds < 1; i-- {
		if judged(&e.steps[i]) > 0 || i == errorSteps-1 {
			second.add(&e.steps[i], 1)
		}
	}
	if e.markRate > 0 && e.futile(step) {
		e.fresh, e.wary = tally{}, 0
		return advice{room: math.Inf(1), reason: Reason{Cause: CauseFutile}}
	}
	e.fresh.add(step, 1)
	calls, failures := judged(&e.fresh), e.fresh.overloaded
	share := second.overloaded / max(judged(&second), 1)
	floor := max(e.usual, e.excused)

	limit, z := floor+startShare, 3.0
	if throttling {
		limit, z = floor+keepShare, 1
	}
	if calls >= 10 && exceeds(failures, calls, min(limit, 0.97), z) {
		reason := Reason{CauseErrors, failures / calls, limit}
		e.fresh, e.wary = tally{}, 2
		if e.markRate == 0 {
			e.markRate, e.markShare = judged(&second)/second.seconds, share
		}
		e.excused = 0 // load made it worse, so it is tested anew
		// Aim a little above what gets through, so that the limit stays in use.
		capacity := second.throughput() / (1 - floor) * 1.03
		return advice{min(max(capacity/max(step.arrived/step.seconds, 1e-9), 0.1), 0.98), reason}
	}
	if calls >= 100 || e.fresh.seconds >= 5 {
		e.learn(failures/max(calls, 1), calls, throttling)
	}
	if throttling && second.overloaded >= 2 && share > floor+0.01 {
		return advice{room: 1 + firstRise/2}
	}
	if e.wary -= step.seconds; e.wary > 0 {
		return advice{room: 1 + 2*firstRise}
	}
	return noAdvice
}

// futile judges the cuts so far, once they have taken away a quarter for a
// second. Where nothing succeeds, cutting costs nothing and goes on.
func (e *errorSignal) futile(step *tally) bool {
	if step.overloaded == 0 && judged(step)*e.markShare >= 6 {
		// Failures that have nothing to do with load would not pause.
		e.markRate, e.lowered = 0, tally{}
		return false
	}
	if judged(step) > 0.75*e.markRate*step.seconds {
		e.lowered = tally{}
		return false
	}
	if e.lowered.add(step, 1); e.lowered.seconds < 0.9 || judged(&e.lowered) < 30 {
		return false
	}
	share := e.lowered.overloaded / judged(&e.lowered)
	futile := share >= 0.7*e.markShare && share < 0.9 && share > keepShare/2 &&
		e.lowered.throughput() < 0.8*e.markRate*(1-e.markShare)
	if futile {
		e.excused = max(share, min(e.markShare, share+startShare))
	}
	e.markRate, e.lowered = 0, tally{}
	return futile
}

// learn takes in a span without pressure.
func (e *errorSignal) learn(share, calls float64, throttling bool) {
	weight := min(calls/1000, 0.5)
	if !throttling {
		e.usual += (min(share, startShare) - e.usual) * weight
		e.markRate = 0
	}
	if e.excused > 0 {
		// An excuse follows the failures down and never up, or it would learn
		// an overload that grows slowly.
		if calls == 0 || share < e.excused-startShare {
			e.excused += (share - e.excused) * max(weight, 0.2)
		}
		if e.excused < startShare+0.01 && share < startShare/2 {
			e.excused = 0
		}
	}
	e.fresh = tally{}
}
