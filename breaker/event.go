package breaker

import (
	"fmt"
	"time"
)

// State says whether a breaker lets calls through.
type State uint8

// The states, from healthy to broken.
const (
	Closed   State = iota // every call passes
	HalfOpen              // a few probes pass
	Open                  // no call passes
)

// String returns "closed", "half-open" or "open".
func (s State) String() string {
	if s > Open {
		return fmt.Sprintf("State(%d)", uint8(s))
	}
	return [...]string{"closed", "half-open", "open"}[s]
}

// Cause says why a breaker changed state, in words fit for a log or a label.
type Cause string

// The causes of an [Event].
const (
	CauseRatio     Cause = "failure-ratio"   // FailureRatio was reached over the window
	CauseOutage    Cause = "outage"          // nearly all of the latest calls failed
	CauseStreak    Cause = "failure-streak"  // Streak calls in a row failed in thin traffic
	CauseTrip      Cause = "tripped"         // Trip was called
	CauseBackoff   Cause = "backoff-elapsed" // it is time to probe
	CauseProbe     Cause = "probe-failed"    // the dependency is still broken
	CauseRecovered Cause = "recovered"       // every probe succeeded
	CauseForced    Cause = "forced"          // ForceOpen or ForceClose was called
	CauseReset     Cause = "reset"           // Reset was called
)

// Event is a change of state. From equals To when a breaker is forced to stay as
// it is, or is reset after ForceClose.
type Event struct {
	From, To State
	Cause    Cause
	At       time.Time
}

// maxPending bounds the events that wait for a stuck OnChange.
const maxPending = 1024

// announce queues an event for unlock to deliver.
func (b *Breaker) announce(from, to State, cause Cause) {
	if len(b.pending) == maxPending {
		b.pending = b.pending[1:]
	}
	b.pending = append(b.pending, Event{From: from, To: to, Cause: cause, At: time.Now()})
}

// unlock releases b.mu and delivers pending events, unless another call, on this
// goroutine or another, is already doing so and will find them.
func (b *Breaker) unlock() {
	defer b.mu.Unlock()
	for !b.delivering && len(b.pending) > 0 {
		event := b.pending[0]
		b.pending = b.pending[1:]
		if onChange := b.config.Load().OnChange; onChange != nil {
			b.deliver(onChange, event)
		}
	}
}

// deliver calls onChange without b.mu, which it holds again afterwards even if
// onChange panics.
func (b *Breaker) deliver(onChange func(Event), event Event) {
	b.delivering = true
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.delivering = false
	}()
	onChange(event)
}
