package adaptive

import (
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/sampler"
)

// Permit is the right to make one call. The first [Permit.Done] or
// [Permit.Release] ends it; further ones, and those of the zero Permit, do
// nothing. It is a value for one goroutine at a time: if you copy it, end only
// one of the copies.
type Permit struct {
	guard  *Guard
	start  time.Duration
	ticket breaker.Ticket
	call   sampler.Call
	slot   bool // whether it holds one
}

// Done ends the permit with the call's error, which the policy's classifier
// judges. A refusal by another guard is no verdict.
func (p *Permit) Done(err error) { p.done(err) }

// Release ends the permit with no verdict. Defer it, so that a panic loses no slot.
func (p *Permit) Release() {
	if p.guard != nil {
		p.end(NoVerdict, 0)
	}
}

func (p *Permit) done(err error) Outcome {
	g := p.guard
	if g == nil {
		return NoVerdict
	}
	outcome, elapsed := Success, time.Duration(0)
	if err != nil || p.call.Timed() {
		elapsed = g.rt.now() - p.start
	}
	if err != nil {
		outcome = g.judge(g.plan.Load(), err, elapsed)
	}
	p.end(outcome, elapsed)
	return outcome
}

func (p *Permit) end(outcome Outcome, elapsed time.Duration) {
	g := p.guard
	p.guard = nil
	g.traffic.End(p.call, outcome, elapsed)
	g.slots.leave(p.slot)
	switch outcome {
	case Success:
		if !g.live.answering.Load() {
			g.live.answering.Store(true)
		}
		if plan := g.plan.Load(); plan.Retry.Attempts > 1 {
			g.earnRetry(&plan.Retry)
		}
		p.ticket.Done(breaker.Success)
	case Failure:
		p.ticket.Done(breaker.Failure)
	case Overload:
		p.ticket.Done(g.overloadVerdict(p.ticket.Probe()))
	default:
		p.ticket.Done(breaker.NoVerdict)
	}
}

// overloadVerdict keeps an overload failure from the breaker while throttling
// may still mend it. It cannot when the loop has found so, or when calls fail
// one at a time and none has succeeded lately.
func (g *Guard) overloadVerdict(probe bool) breaker.Outcome {
	if probe || g.live.blame.Load() || !g.live.answering.Load() && g.slots.Stats().InFlight == 0 {
		return breaker.Failure
	}
	return breaker.NoVerdict
}
