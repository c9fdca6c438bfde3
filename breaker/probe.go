package breaker

import (
	"slices"
	"time"

	"github.com/sony/gobreaker/v2"
)

// probes is one half-open round.
type probes struct {
	running   []probe // oldest first
	succeeded int
	lastID    uint32
	patience  time.Duration // learned from late successes; outlasts ProbeTimeout
}

type probe struct {
	id     uint32
	start  time.Duration
	report func(error) // to the machine, once
}

// allowProbe is Allow for a breaker that is not closed and whose gate is open.
func (b *Breaker) allowProbe() (Ticket, error) {
	b.mu.Lock()
	defer b.unlock()
	now := b.now()
	b.advance(now)
	s := b.status()
	switch s.state() {
	case Closed:
		return Ticket{breaker: b, status: s, start: now}, nil
	case Open:
		return Ticket{}, ErrOpen
	}
	defer b.gateProbes()
	b.expireProbes(now)
	report, err := b.machine.Allow()
	if err != nil {
		return Ticket{}, ErrOpen
	}
	p := &b.probes
	p.lastID++
	p.running = append(p.running, probe{id: p.lastID, start: now, report: report})
	return Ticket{breaker: b, status: s, probe: p.lastID, start: now}, nil
}

// finishProbe passes a probe's outcome to the machine and follows its decision.
func (b *Breaker) finishProbe(t *Ticket, outcome Outcome) {
	b.mu.Lock()
	defer b.unlock()
	if !b.status().sameEpoch(t.status) {
		return
	}
	now, p := b.now(), &b.probes
	b.expireProbes(now)
	i := slices.IndexFunc(p.running, func(r probe) bool { return r.id == t.probe })
	if i < 0 {
		if outcome == Success {
			// Without this, a dependency slower than ProbeTimeout could never recover.
			p.patience = max(p.patience, 2*(now-t.start))
		}
		b.gateProbes()
		return
	}
	report := p.running[i].report
	p.running = slices.Delete(p.running, i, i+1)
	switch outcome {
	case Failure:
		report(errFailure)
		b.open(now, CauseProbe)
		return
	case Success:
		report(nil)
		p.succeeded++
	default:
		report(errNoVerdict)
	}
	if b.machine.State() == gobreaker.StateClosed {
		b.publish(now, status(Closed), CauseRecovered)
		return
	}
	b.gateProbes()
}

// probeDeadline returns when the oldest running probe loses its slot.
func (b *Breaker) probeDeadline() time.Duration {
	return b.probes.running[0].start + max(b.config.Load().ProbeTimeout, b.probes.patience)
}

// expireProbes takes back the slots of overdue probes.
func (b *Breaker) expireProbes(now time.Duration) {
	for p := &b.probes; len(p.running) > 0 && now >= b.probeDeadline(); p.running = p.running[1:] {
		p.running[0].report(errNoVerdict)
	}
}

// gateProbes shuts the gate while no slot is free, so that refusals need no lock.
func (b *Breaker) gateProbes() {
	var until time.Duration
	if p := &b.probes; len(p.running)+p.succeeded >= b.slots {
		until = b.probeDeadline()
	}
	b.gate.Store(int64(until))
}
