package share

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

const (
	// longOutage is an outage after which the store may have forgotten nodes.
	longOutage = time.Second
	// settleTime is how long the other nodes are then given to report back.
	settleTime = 2 * time.Second
)

var errClosed = fmt.Errorf("%w: the limit is closed", limiter.ErrStoreUnavailable)

// Status tracks whether a store works. The zero value is healthy, and all
// methods are safe for concurrent use.
type Status struct {
	outage    atomic.Pointer[error] // nil while healthy
	nodes     atomic.Int64
	fallbacks atomic.Uint64

	mu        sync.Mutex
	errors    uint64
	lastError string
	since     time.Time // when the outage began
	settled   time.Time
	closed    bool
}

// Err returns nil while the store is healthy, and else the reason why not.
func (s *Status) Err() error {
	if err := s.outage.Load(); err != nil {
		return *err
	}
	return nil
}

// Fail records a failed operation and begins an outage. It returns the error
// to give to callers, which holds no credentials.
func (s *Status) Fail(cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.errors++
	s.lastError = Scrub(cause)
	err := fmt.Errorf("%w: %s", limiter.ErrStoreUnavailable, s.lastError)
	if s.outage.Swap(&err) == nil {
		s.since = time.Now()
	}
	return err
}

// Recover ends an outage, if there is one.
func (s *Status) Recover() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.outage.Swap(nil) == nil {
		return
	}
	if time.Since(s.since) >= longOutage {
		s.settled = time.Now().Add(settleTime)
	}
}

// Settling reports whether the store may still be missing nodes that an outage
// kept away. A node must not enlarge its share meanwhile.
func (s *Status) Settling() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outage.Load() != nil && time.Since(s.since) >= longOutage {
		return true
	}
	return time.Now().Before(s.settled)
}

// Close begins an outage that never ends.
func (s *Status) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.outage.Store(&errClosed)
}

// SetNodes records the size of the cluster.
func (s *Status) SetNodes(n int) { s.nodes.Store(int64(n)) }

// Nodes returns the size of the cluster, which is at least 1.
func (s *Status) Nodes() int { return int(max(1, s.nodes.Load())) }

// Health returns a snapshot.
func (s *Status) Health() limiter.SharedHealth {
	s.mu.Lock()
	defer s.mu.Unlock()
	return limiter.SharedHealth{
		Healthy:   s.Err() == nil,
		Nodes:     s.Nodes(),
		Fallbacks: s.fallbacks.Load(),
		Errors:    s.errors,
		LastError: s.lastError,
	}
}

// Fallback counts a decision left to the failure policy, and makes it, unless
// the policy is the fair share: that is the caller's to apply.
func (s *Status) Fallback(p limiter.FailurePolicy) (d limiter.Decision, ok bool) {
	s.fallbacks.Add(1)
	switch p {
	case limiter.FailAllow:
		return limiter.Decision{Allowed: true}, true
	case limiter.FailDeny:
		return limiter.Decision{RetryAfter: time.Second}, true
	}
	return d, false
}

// Timeout returns the error for a store that did not answer within d.
func Timeout(d time.Duration) error { return errors.New("no answer within " + d.String()) }

// Scrub returns a client's error as text without credentials. A URL given where
// a host was expected is quoted whole or in pieces, and a password may contain
// anything, so all text up to the end of the last such address goes.
func Scrub(err error) string {
	text, _, _ := strings.Cut(err.Error(), " script: ") // Redis appends "on @user_script:N"
	if i := max(strings.LastIndex(text, "@"), strings.LastIndex(text, "://")); i >= 0 {
		_, rest, _ := strings.Cut(text[i:], " ")
		text = strings.TrimSpace("(address withheld) " + rest)
	}
	return strings.ToValidUTF8(text[:min(len(text), 300)], "?")
}
