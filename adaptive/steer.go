package adaptive

import (
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/sampler"
)

// steering is the loop's memory of one guard.
type steering struct {
	law      control.Law
	decision control.Decision
	demand   control.Demand
	window   sampler.Window
	summary  sampler.Summary

	// As of the last sample.
	at      time.Duration
	totals  sampler.Totals
	refused [Reasons][sampler.Classes]uint64
	shed    uint64
	pace    float64 // successes a second

	summarized time.Duration
	admitted   float64 // since then
}

// steer samples the guard, steps its law and enforces the decision. It reports
// whether the guard needs further ticks.
func (g *Guard) steer(r *round) bool {
	g.expireForcedBreaker(r.now)
	// Asking the breaker may run the user's callback, so it is done outside the lock.
	b := g.plan.Load().breaker
	broken := b != nil && b.State() != breaker.Closed

	g.mu.Lock()
	plan := g.plan.Load()
	if g.steering == nil {
		g.steering = &steering{at: max(r.now-control.Tick, 0)}
		g.steering.window.Advance(g.steering.at, &g.steering.totals)
	}
	s := g.steering
	active, dead := g.live.active.Load(), false
	if active && (r.now-s.at >= r.turn || !g.quiet()) || r.now-s.at >= slowTick {
		var traffic sampler.Totals
		sample := g.sample(r, plan, &traffic)
		sample.BreakerOpen = broken
		s.decision = s.law.Step(plan.targets, sample)
		d := g.decide(plan)
		g.enforce(plan, d)
		g.summarize(r.now, plan, &traffic)
		// A breaker that was told to wait for more calls is left to count them.
		dead = d.Dead && (plan.Breaker == nil || plan.Breaker.MinCalls == 0)
		if r.now-time.Duration(g.lastCall.Load()) > slowTick && sample.Queued == 0 {
			g.live.active.Store(false)
		}
	}
	if g.direction == Inbound {
		r.pressure.add(plan, &s.decision)
	}
	// Calls that end long after the last one began must be sampled when they do.
	keep := active || !s.decision.AtRest || s.totals.InFlight() > 0 || s.summary != sampler.Summary{} || g.forcedUntil.Load() != 0
	g.mu.Unlock()

	if dead && b != nil {
		b.Trip()
	}
	return keep
}

// quiet reports whether a tick would most likely find no call, and nothing is
// piling up or being held back. The caller holds g.mu.
func (g *Guard) quiet() bool {
	d := &g.steering.decision
	return d.Offered*control.Tick.Seconds() < 1 && d.Limit == 0 && g.slots.Stats().InFlight < leastQueue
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
		Elapsed:    min(r.now-s.at, 2*slowTick),
		Paused:     r.paused,
		Traffic:    traffic,
		Shed:       int(shed - s.shed),
		InFlight:   inFlight,
		Queued:     slots.Queued,
		OldestWait: slots.OldestWait,
		CPU:        r.signals.cpu,
		Cores:      r.signals.cores,
		Memory:     r.signals.memory,
	}
	s.at, s.totals, s.shed = r.now, totals, shed

	var offered [sampler.Classes]float64
	var byReason [Reasons]int
	seen := traffic.Begun() > 0
	for class, admitted := range traffic.Admitted {
		offered[class] = float64(admitted)
		var backlogged float64
		for reason := range Reason(Reasons) {
			count := g.refused[reason][class].Load() + g.dryCounts[reason][class].Load()
			fresh := count - s.refused[reason][class]
			if fresh == 0 {
				continue
			}
			s.refused[reason][class], seen = count, true
			byReason[reason] += int(fresh)
			if !plan.DryRun && reason >= ReasonThreshold {
				offered[class] += float64(fresh)
			} else if !plan.DryRun && reason == ReasonBacklog {
				backlogged = float64(fresh)
			}
		}
		if plan.backlog != nil {
			r.backlog.Passed[class] += offered[class]
			r.backlog.Refused[class] += backlogged
		}
	}
	sample.Backlogged, sample.Throttled, sample.Tripped = byReason[ReasonBacklog], byReason[ReasonThreshold], byReason[ReasonBreaker]
	if seen {
		g.lastCall.Store(int64(r.now))
	}
	if seconds := sample.Elapsed.Seconds(); seconds > 0 {
		s.demand.Step(&offered, seconds)
		s.pace = float64(traffic.Ended[Success]) / max(seconds, control.Tick.Seconds())
		g.traffic.Expect(s.pace)
		if plan.backlog != nil {
			r.backlog.Ended += float64(traffic.Ended[Success] + traffic.Ended[Failure])
			r.backlog.InHandlers += max(traffic.Latency.Sum, float64(sample.InFlight)*seconds)
		}
	}
	return sample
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

	g.live.slowCall.Store(int64(s.summary.P99))
	// The fastest of a few calls says little about the next one.
	known := s.summary
	if known.Throughput < 50 || plan.Static {
		known = sampler.Summary{}
	}
	g.live.fastCall.Store(int64(known.P1))
	g.live.typicalCall.Store(int64(known.P50))
}
