package breaker

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/sony/gobreaker/v2"
)

// This file drives gobreaker, which decides every automatic transition, and
// mirrors its state into the status word. Everything here needs b.mu.

// What the machine is told of a call that did not succeed.
var (
	errFailure   = errors.New("failure")
	errNoVerdict = errors.New("no verdict")
)

// jitter is the most that is taken off a back-off, so that a fleet which saw an
// outage together does not probe together.
const jitter = 0.2

// newMachine returns a closed machine that opens on the first failure it hears of.
// Its timeout cannot vary, so it is the shortest possible, and the breaker does not
// consult an open machine until its own back-off is over.
func newMachine(probes int) *gobreaker.TwoStepCircuitBreaker[struct{}] {
	return gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		MaxRequests: uint32(probes),
		Timeout:     time.Nanosecond,
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNoVerdict) },
	})
}

// openMachine leaves the machine open, and built for the configured probes.
func (b *Breaker) openMachine() {
	if want := b.config.Load().Probes; b.machine == nil || b.slots != want {
		b.machine, b.slots = newMachine(want), want
	}
	if report, err := b.machine.Allow(); err == nil {
		report(errFailure)
	}
}

// trip opens a closed breaker that is not forced.
func (b *Breaker) trip(now time.Duration, cause Cause) {
	if b.status()&(stateMask|forced) != status(Closed) {
		return
	}
	if now-b.closedAt > b.config.Load().Window {
		b.backoff = 0 // the last recovery held, so this is a new outage
	}
	b.trips++
	b.open(now, cause)
}

// open starts the next back-off.
func (b *Breaker) open(now time.Duration, cause Cause) {
	c := b.config.Load()
	b.openMachine()
	b.backoff = min(max(2*b.backoff, c.Backoff), c.MaxBackoff)
	b.gate.Store(int64(now + b.backoff - time.Duration(rand.Float64()*jitter*float64(b.backoff))))
	b.publish(now, status(Open), cause)
}

// advance turns an open breaker half-open once its back-off is over.
func (b *Breaker) advance(now time.Duration) {
	if b.status()&(stateMask|forced) == status(Open) && b.wait(now) <= 0 && b.machine.State() == gobreaker.StateHalfOpen {
		b.publish(now, status(HalfOpen), CauseBackoff)
	}
}

// publish starts a new epoch, in which the results of earlier calls are late.
func (b *Breaker) publish(now time.Duration, to status, cause Cause) {
	b.probes = probes{}
	if to.state() == Closed {
		b.window.clear(now, b.successes.load())
		b.closedAt = now
	}
	from := b.status()
	b.word.Store(uint32((from+epochUnit)&^(stateMask|forced) | to))
	if from&(stateMask|forced) != to {
		b.announce(from.state(), to.state(), cause)
	}
}
