package degrade

import (
	"context"
	"sync"
)

// Tracker records whether a fallback answered under a context, so that a handler
// can label its response or keep it out of a cache. It is safe for concurrent use.
type Tracker struct {
	outer *Tracker

	mu    sync.Mutex
	cause error
}

type trackerKey struct{}

// Track returns a context, and a tracker that notices every fallback that answers
// under it or a context derived from it. Trackers nest: outer ones notice too.
func Track(ctx context.Context) (context.Context, *Tracker) {
	t := &Tracker{outer: trackerFrom(ctx)}
	return context.WithValue(ctx, trackerKey{}, t), t
}

func trackerFrom(ctx context.Context) *Tracker {
	t, _ := ctx.Value(trackerKey{}).(*Tracker)
	return t
}

// Degraded reports whether any fallback has answered.
func (t *Tracker) Degraded() bool { return t.Cause() != nil }

// Cause returns why the first fallback that answered was needed, or nil.
func (t *Tracker) Cause() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.cause
}

// mark records cause in t, which may be nil, and in the trackers around it.
func (t *Tracker) mark(cause error) {
	for ; t != nil; t = t.outer {
		t.mu.Lock()
		if t.cause == nil {
			t.cause = cause
		}
		t.mu.Unlock()
	}
}
