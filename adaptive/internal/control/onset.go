package control

import "math"

const (
	// Spans from 2×2 ticks to 2×512 ticks are watched at once: a tenfold storm
	// shows in the shortest, and one of a few percent only in the longest.
	scales = 9
	marks  = 5

	fewestCompletions = 6    // in each half of a span; fewer give no rate to speak of
	leastGrowth       = 1.25 // of calls in flight, from one half to the next
	leastDeficit      = 0.03 // share of arrivals that pile up; less is a drift in latency
	leastBacklog      = 0.06 // seconds of work inside; less hurts nobody yet
)

// onset watches, without touching traffic, for the mark of a bottleneck: calls
// pile up, no more of them finish for it, and those that do finish have waited
// longer in step with the pile. More traffic alone does not leave that mark,
// and slower answers leave it only in passing.
type onset struct {
	total tally
	ticks int
	// ladder[i] holds the totals at every 2^i-th tick, oldest first.
	ladder [scales]struct {
		at    [marks]tally
		count int
	}
}

// suspicion is what an onset saw.
type suspicion struct {
	arrivals, throughput float64 // per second
	completions          float64 // behind that throughput
	limit                float64 // a concurrency that should be no more than fills the bottleneck
	everyone             bool    // typical calls have slowed, not just some slow kind
	timingOut            bool    // the only sign is that callers give up
}

func (o *onset) reset() {
	o.total, o.ticks = tally{}, 0
	for i := range o.ladder {
		o.ladder[i].count = 0
	}
}

func (o *onset) step(now *tally, inFlight float64) (found suspicion, ok bool) {
	for i := 0; i < scales && o.ticks == 0; i++ {
		o.ladder[i].at[marks-1], o.ladder[i].count = tally{}, 1
	}
	o.total.add(now, 1)
	o.ticks++
	for i := 0; i < scales && o.ticks%(1<<i) == 0; i++ {
		rung := &o.ladder[i]
		copy(rung.at[:], rung.at[1:])
		rung.at[marks-1] = o.total
		rung.count++
		if rung.count <= marks/2 || ok {
			continue
		}
		late := rung.at[4].since(&rung.at[2])
		if found, ok = timingOut(&late, inFlight); !ok && rung.count >= marks {
			early := rung.at[2].since(&rung.at[0])
			found, ok = pilingUp(&early, &late, inFlight)
		}
	}
	return found, ok
}

func pilingUp(early, late *tally, inFlight float64) (suspicion, bool) {
	// A span much shorter than a call cannot show what the pile does to calls.
	if min(early.done(), late.done(), early.timed, late.timed) < fewestCompletions || late.seconds < 0.4*late.meanLatency() {
		return suspicion{}, false
	}
	before, after := max(early.inFlight(), 1), late.inFlight()
	growth := after / before
	// Calls in flight scatter by about their square root with no cause at all.
	piling := growth >= leastGrowth && after-before > 2*math.Sqrt(before) &&
		early.admitted-early.ended() > leastDeficit*early.admitted &&
		late.admitted-late.ended() > leastDeficit*late.admitted &&
		inFlight > leastBacklog*late.throughput()
	// Free capacity would raise throughput by the whole growth.
	flat := late.throughput() <= early.throughput()*math.Pow(growth, 0.25)
	// Behind a first-come bottleneck, latency rises by growth in flight over the
	// arrival rate. Less than half is allowed for other orders of service.
	arrivals := late.arrived / late.seconds
	rise := 0.4 * (after - before) / arrivals
	noise := math.Sqrt(early.latencyError() + late.latencyError())
	if !piling || !flat || late.meanLatency()-early.meanLatency() < max(rise, 3*noise) {
		return suspicion{}, false
	}
	return suspicion{
		arrivals:    arrivals,
		throughput:  late.throughput(),
		completions: late.done(),
		limit:       0.7 * late.throughput() * late.meanLatency(), // some of that latency is queueing
		everyone:    late.throughput() < arrivals/3 || late.typicalLatency() > 0.7*late.meanLatency(),
	}, true
}

// timingOut finds the overload that has stopped growing because callers give
// up as fast as they arrive. Calls that stay for many seconds and then leave
// are long polls, and calls that fail at once are the threshold's to handle.
func timingOut(span *tally, inFlight float64) (suspicion, bool) {
	if span.lost() < 8 || span.lost() < span.done() || inFlight < 8 {
		return suspicion{}, false
	}
	if stay := span.area / span.ended(); stay < 0.2 || stay > 2.5 || span.seconds < max(stay/3, 0.5) {
		return suspicion{}, false
	}
	// Behind a bottleneck some calls end just in time. If all that succeed are
	// quick, the others wait for something else, which a limit would not mend.
	if patience := (span.area - span.latency) / span.lost(); span.timed > 0 && span.squares < 0.4*patience*span.latency {
		return suspicion{}, false
	}
	return suspicion{
		arrivals:    span.arrived / span.seconds,
		throughput:  span.ended() / span.seconds,
		completions: span.ended(),
		limit:       inFlight / 12, // low enough for a tenfold storm
		everyone:    true,
		timingOut:   true,
	}, true
}
