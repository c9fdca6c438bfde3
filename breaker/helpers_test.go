package breaker_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

var errDown = errors.New("dependency is down")

func succeed() error { return nil }
func fail() error    { return errDown }

// rig is a breaker in fake time, with the events it has sent.
type rig struct {
	*breaker.Breaker
	t      *testing.T
	events []breaker.Event
}

func withRig(t *testing.T, c breaker.Config, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		c.OnChange = func(e breaker.Event) { r.events = append(r.events, e) }
		r.Breaker = mustNew(t, c)
		test(r)
	})
}

func mustNew(t testing.TB, c breaker.Config) *breaker.Breaker {
	t.Helper()
	b, err := breaker.New(c)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func (r *rig) repeat(n int, fn func() error) {
	for range n {
		_ = r.Do(fn)
	}
}

func (r *rig) want(state breaker.State) {
	r.t.Helper()
	if got := r.State(); got != state {
		r.t.Fatalf("state is %v, want %v; %+v; events %v", got, state, r.Stats(), r.events)
	}
}

func (r *rig) wantOpenedBy(cause breaker.Cause) {
	r.t.Helper()
	r.want(breaker.Open)
	if got := r.events[len(r.events)-1].Cause; got != cause {
		r.t.Fatalf("opened by %q, want %q", got, cause)
	}
}

func (r *rig) wantCounts(calls, failures uint64) {
	r.t.Helper()
	if s := r.Stats(); s.Calls != calls || s.Failures != failures {
		r.t.Fatalf("window holds %d calls and %d failures, want %d and %d", s.Calls, s.Failures, calls, failures)
	}
}

func (r *rig) allow() *breaker.Ticket {
	r.t.Helper()
	ticket, err := r.Allow()
	if err != nil {
		r.t.Fatalf("Allow: %v", err)
	}
	return &ticket
}

func (r *rig) wantRefusal() {
	r.t.Helper()
	if err := r.Do(func() error { r.t.Error("a refused call ran"); return nil }); !errors.Is(err, breaker.ErrOpen) {
		r.t.Fatalf("Do returned %v, want ErrOpen", err)
	}
}

func (r *rig) halfOpen() {
	r.t.Helper()
	r.Trip()
	time.Sleep(r.RetryAfter())
	r.want(breaker.HalfOpen)
}

func mustPanic(t *testing.T, fn func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Error("the panic did not go on up")
		}
	}()
	fn()
}
