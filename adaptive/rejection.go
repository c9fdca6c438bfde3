package adaptive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

// ErrRejected matches every refusal by a guard, with [errors.Is].
var ErrRejected = errors.New("adaptive: call rejected")

// Reason says which check refused a call.
type Reason uint8

// The reasons, in the order of the checks.
const (
	ReasonCanceled    Reason = iota // the caller has gone
	ReasonDeadline                  // the deadline has passed, or even a fast call would miss it
	ReasonLevel                     // an operator has forced a degradation level
	ReasonBreaker                   // the circuit breaker is open
	ReasonBacklog                   // the CPU has more work waiting than this priority tolerates
	ReasonQuota                     // the caller has used up a quota
	ReasonThreshold                 // the sliding-window threshold is reached
	ReasonConcurrency               // no slot came free in time

	Reasons = int(ReasonConcurrency) + 1 // the number of reasons
)

// String returns the reason as one lower-case word.
func (r Reason) String() string {
	names := [Reasons]string{"canceled", "deadline", "level", "breaker", "backlog", "quota", "threshold", "concurrency"}
	if int(r) >= Reasons {
		return fmt.Sprintf("Reason(%d)", uint8(r))
	}
	return names[r]
}

// MarshalText implements [encoding.TextMarshaler].
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// Rejection is the error for a refused call. Besides [ErrRejected] it matches
// [breaker.ErrOpen], [context.Canceled] or [context.DeadlineExceeded] where
// that was the reason. Refusals share their Rejections: do not change one.
type Rejection struct {
	Guard  string
	Reason Reason
	Quota  string // the quota's name, for [ReasonQuota]
	// RetryAfter is when to come back, rounded up to a millisecond or by at most an eighth.
	RetryAfter time.Duration
}

func (r *Rejection) Error() string {
	reason := r.Reason.String()
	if r.Reason == ReasonQuota {
		reason = fmt.Sprintf("quota %q", r.Quota)
	}
	return fmt.Sprintf("adaptive: guard %q refused the call (%s); retry after %v", r.Guard, reason, r.RetryAfter)
}

// Is reports whether target is [ErrRejected] or the error behind the reason.
func (r *Rejection) Is(target error) bool {
	switch target {
	case breaker.ErrOpen:
		return r.Reason == ReasonBreaker
	case context.Canceled:
		return r.Reason == ReasonCanceled
	case context.DeadlineExceeded:
		return r.Reason == ReasonDeadline
	}
	return target == ErrRejected
}

// shedRetryAfter is when a shed caller should come back. Nobody knows when an
// overload will end, and a shorter time would only add retries to it.
const shedRetryAfter = time.Second

// rejections keeps each of a guard's errors once, so that refusing allocates nothing.
type rejections struct {
	plain              [Reasons]Rejection // those that say shedRetryAfter
	breaker, threshold waits
	mu                 sync.Mutex
	quotas             atomic.Pointer[map[string]*waits] // by name; copied on write
}

// waits holds the errors of one cause, one for each rounded wait.
type waits struct {
	table atomic.Pointer[waitTable]
}

// waitTable has eight steps to a doubling, and doublings enough for any Duration.
type waitTable [8 * 44]atomic.Pointer[Rejection]

func (w *waits) get(g *Guard, reason Reason, quota string, wait time.Duration) *Rejection {
	if w.table.Load() == nil {
		w.table.CompareAndSwap(nil, new(waitTable))
	}
	millis := uint64(max(min(wait, 1<<62)-1, 0)/time.Millisecond) + 1
	shift := max(bits.Len64(millis-1)-4, 0)
	steps := (millis-1)>>shift + 1
	slot := &w.table.Load()[uint64(shift)*8+steps]
	found := slot.Load()
	if found == nil {
		found = &Rejection{g.name, reason, quota, time.Duration(steps<<shift) * time.Millisecond}
		slot.Store(found)
	}
	return found
}

func (r *rejections) quota(name string) *waits {
	if known := r.quotas.Load(); known != nil {
		if w := (*known)[name]; w != nil {
			return w
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known := map[string]*waits{name: new(waits)}
	// Reloads may rename quotas without end; then the old names are dropped.
	if old := r.quotas.Load(); old != nil && len(*old) <= maxQuotas {
		maps.Copy(known, *old)
	}
	r.quotas.Store(&known)
	return known[name]
}
