package adaptive

import (
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/sampler"
)

// steering is the loop's memory of one guard.
type steering struct {
	law     control.Law
	demand  control.Demand
	window  sampler.Window
	summary sampler.Summary

	// As of the last sample.
	totals         sampler.Totals
	refused        *refusalCounts // nil before the first refusal
	shed           uint64
	shedForBacklog uint64
	pace           float64 // successes a second
	offered        float64 // calls a second, smoothed

	summarized time.Duration
	admitted   float64 // since then
}

// steer samples the guard, steps its law and enforces the decision. It reports
// whether the guard needs further ticks.
func (g *Guard) steer(r *round) bool {
	// Asking the breaker may run the user's callback, so it is done outside the lock.
	b := g.plan.Load().breaker
	broken := b != nil && b.State() != breaker.Closed

	g.mu.Lock()
	plan, w := g.plan.Load(), &g.watch
	if g.steering == nil {
		g.steering = new(steering)
		g.steering.window.Advance(w.sampled, &g.steering.totals)
	}
	s := g.steering
	var traffic sampler.Totals
	sample := g.sample(r, plan, &traffic)
	sample.BreakerOpen = broken
	d := s.law.Step(plan.targets, sample)
	s.offered, w.need, w.pressure = d.Offered, needOf(plan, &d), pressureOf(plan, &d)
	atRest := d.AtRest
	if !g.adapts(plan) {
		d = g.decide(plan)
	}
	g.enforce(plan, &d)
	g.summarize(r.now, plan, &traffic)
	if w.active && r.now-time.Duration(g.lastCall.Load()) > slowTick && sample.Queued == 0 {
		w.active = false
		g.live.active.Store(false)
	}
	// Calls that end long after the last one began must be sampled when they do.
	keep := w.active || !atRest || s.totals.InFlight() > 0 || s.summary != sampler.Summary{} || g.forcedUntil.Load() != 0
	g.mu.Unlock()

	// A breaker that was told to wait for more calls is left to count them.
	if d.Dead && b != nil && (plan.Breaker == nil || plan.Breaker.MinCalls == 0) {
		b.Trip()
	}
	return keep
}

// sample gathers what has happened since the last one, into traffic and the result.
func (g *Guard) sample(r *round, plan *plan, traffic *sampler.Totals) control.Sample {
	s := g.steering
	g.traffic.Read(traffic)
	totals := *traffic
	traffic.Subtract(&s.totals)
	g.slots.settle(totals.InFlight())
	slots, shed := g.slots.Stats(), g.shed.Load()
	// A slot that was just handed over is in use before its call is seen to begin.
	inFlight := max(totals.InFlight(), slots.InFlight)
	sample := control.Sample{
		// A guard at rest is not sampled, and the gap is no part of its traffic.
		Elapsed:    min(r.now-g.watch.sampled, 2*slowTick),
		Paused:     r.paused,
		Traffic:    traffic,
		Shed:       int(shed - s.shed),
		InFlight:   inFlight,
		Queued:     slots.Queued,
		OldestWait: slots.OldestWait,
		CPU:        r.signals.cpu,
		Cores:      r.signals.cores,
		Memory:     r.signals.memory,
		Backlog:    max(r.signals.backlog.Max, r.signals.backlog.Outstanding),
	}
	g.watch.sampled, s.totals, s.shed = r.now, totals, shed

	var offered [sampler.Classes]float64
	for class, admitted := range traffic.Admitted {
		offered[class] = float64(admitted)
	}
	refused := g.sampleRefusals(r, plan, &sample, &offered)
	if plan.backlog != nil {
		for class, n := range offered {
			r.backlog.Passed[class] += n
		}
	}
	if refused > 0 || traffic.Begun() > 0 {
		g.lastCall.Store(int64(r.now))
	}
	if seconds := sample.Elapsed.Seconds(); seconds > 0 {
		s.demand.Step(&offered, seconds)
		s.pace = float64(traffic.Ended[Success]) / max(seconds, control.Tick.Seconds())
		g.traffic.Expect(s.pace)
		if float64(refused)/max(seconds, control.Tick.Seconds()) >= sampler.VeryBusy {
			g.refused.spread()
			g.wouldRefuse.spread()
		}
		if plan.backlog != nil {
			r.backlog.Ended += float64(traffic.Ended[Success] + traffic.Ended[Failure])
			r.backlog.InHandlers += max(traffic.Latency.Sum, float64(sample.InFlight)*seconds)
		}
	}
	return sample
}

// sampleRefusals enters the refusals since the last sample, and returns their
// number. Those that got as far as the threshold are added to offered.
func (g *Guard) sampleRefusals(r *round, plan *plan, sample *control.Sample, offered *[sampler.Classes]float64) (total int) {
	if !g.refused.any() && !g.wouldRefuse.any() {
		return 0
	}
	s := g.steering
	if s.refused == nil {
		s.refused = new(refusalCounts)
	}
	var counts refusalCounts
	g.refused.addTo(&counts)
	g.wouldRefuse.addTo(&counts)
	var byReason [Reasons]int
	for reason := range Reason(Reasons) {
		for class, count := range &counts[reason] {
			fresh := int(count - s.refused[reason][class])
			byReason[reason] += fresh
			switch {
			case fresh == 0 || plan.DryRun: // a dry run has counted them as admitted
			case reason >= ReasonThreshold:
				offered[class] += float64(fresh)
			case reason == ReasonBacklog && plan.backlog != nil:
				r.backlog.Refused[class] += float64(fresh)
			}
		}
		total += byReason[reason]
	}
	*s.refused = counts
	// Waiters are in sample.Shed, and may be counted there before they are here.
	waiters := min(int(g.shedForBacklog.Load()-s.shedForBacklog), byReason[ReasonBacklog])
	s.shedForBacklog += uint64(waiters)
	sample.Backlogged, sample.Throttled, sample.Tripped = byReason[ReasonBacklog]-waiters, byReason[ReasonThreshold], byReason[ReasonBreaker]
	return total
}

// summarize updates, ten times a second, what follows from the sliding window.
func (g *Guard) summarize(now time.Duration, plan *plan, traffic *sampler.Totals) {
	s := g.steering
	s.admitted += float64(traffic.Begun())
	if now-s.summarized < signalTick {
		return
	}
	if t := g.tenants.Load(); t != nil {
		t.step(s.admitted, (now - s.summarized).Seconds())
	}
	s.summarized, s.admitted = now, 0
	s.summary = s.window.Advance(now, &s.totals)

	update(&g.live.slowCall, int64(s.summary.P99))
	// The fastest of a few calls says little about the next one.
	known := s.summary
	if known.Throughput < 50 || plan.Static {
		known = sampler.Summary{}
	}
	update(&g.live.fastCall, int64(known.P1))
	update(&g.live.typicalCall, int64(known.P50))
}
