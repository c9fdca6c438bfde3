package breaker_test

import (
	"context"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

func (r *rig) wantBackoff(nominal time.Duration) {
	r.t.Helper()
	if got := r.RetryAfter(); got > nominal || got < nominal*8/10 {
		r.t.Fatalf("back-off is %v, want 80%% to 100%% of %v", got, nominal)
	}
}

func TestBackoffDoublesUpToItsCap(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.Trip()
		seen := map[time.Duration]bool{}
		for round := range 100 {
			r.wantBackoff(time.Duration(min(round+1, 3)) * time.Second)
			seen[r.RetryAfter()] = true
			time.Sleep(r.RetryAfter() - 1)
			r.wantRefusal()
			time.Sleep(time.Nanosecond)
			r.repeat(1, fail)
			r.wantOpenedBy(breaker.CauseProbe)
		}
		if len(seen) < 90 {
			r.t.Errorf("only %d different back-offs in 100", len(seen))
		}
		if trips := r.Stats().Trips; trips != 1 {
			r.t.Errorf("one outage counted as %d trips", trips)
		}
	})
}

func TestBackoffStartsOverOnlyAfterARecoveryThatHeld(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.halfOpen()
		r.repeat(3, succeed)
		r.Trip()
		r.wantBackoff(2 * time.Second)
		time.Sleep(r.RetryAfter())
		r.repeat(3, succeed)
		time.Sleep(6 * time.Second)
		r.Trip()
		r.wantBackoff(time.Second)
	})
}

func TestProbesAreBoundedAndClose(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(10, fail)
		time.Sleep(r.RetryAfter())
		for _, probe := range []*breaker.Ticket{r.allow(), r.allow(), r.allow()} {
			r.want(breaker.HalfOpen)
			r.wantRefusal()
			if !probe.Probe() || r.RetryAfter() != time.Second {
				r.t.Fatalf("Probe is %v, RetryAfter %v", probe.Probe(), r.RetryAfter())
			}
			twin := *probe
			probe.Done(breaker.Success)
			twin.Done(breaker.Success)
		}
		r.want(breaker.Closed)
		r.wantCounts(0, 0)
	})
}

func TestProbeSlotComesBack(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"cancelled":  func(r *rig) { r.repeat(1, after(0, context.Canceled)); r.want(breaker.HalfOpen) },
		"no verdict": func(r *rig) { r.allow().Done(breaker.NoVerdict); r.want(breaker.HalfOpen) },
		"hangs": func(r *rig) {
			r.allow()
			time.Sleep(3*time.Second - 1)
			r.wantRefusal()
			time.Sleep(time.Nanosecond)
		},
		"panics": func(r *rig) {
			mustPanic(r.t, func() { r.repeat(1, func() error { panic("bug") }) })
			r.wantOpenedBy(breaker.CauseProbe)
			time.Sleep(r.RetryAfter())
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, breaker.Config{Probes: 1}, func(r *rig) {
				r.halfOpen()
				for range 5 {
					end(r)
				}
				r.allow().Done(breaker.Success)
				r.want(breaker.Closed)
			})
		})
	}
}

func TestLateResultsAreDropped(t *testing.T) {
	for _, outcome := range []breaker.Outcome{breaker.Success, breaker.Failure} {
		withRig(t, breaker.Config{Probes: 1}, func(r *rig) {
			before, longBefore := r.allow(), r.allow()
			r.halfOpen()
			before.Done(outcome)
			r.want(breaker.HalfOpen)

			overdue := r.allow()
			time.Sleep(4 * time.Second)
			overdue.Done(outcome)
			r.want(breaker.HalfOpen)

			hung := r.allow()
			time.Sleep(time.Minute)
			r.repeat(1, succeed)
			hung.Done(outcome)
			longBefore.Done(outcome)
			r.want(breaker.Closed)
			r.wantCounts(0, 0)
		})
	}
}

func TestDependencySlowerThanProbeTimeoutRecovers(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.halfOpen()
		r.repeat(4, after(30*time.Second, nil))
		r.want(breaker.Closed)
	})
}

func TestForcingHoldsUntilReset(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.ForceOpen()
		r.ForceOpen()
		time.Sleep(time.Hour)
		r.wantRefusal()
		r.wantOpenedBy(breaker.CauseForced)
		if s := r.Stats(); !s.Forced || s.Trips != 0 || r.RetryAfter() != 3*time.Second || len(r.events) != 1 {
			r.t.Fatalf("forced open: %+v, RetryAfter %v, events %v", s, r.RetryAfter(), r.events)
		}

		r.ForceClose()
		r.repeat(100, fail)
		r.Trip()
		r.want(breaker.Closed)
		r.wantCounts(100, 100)

		r.Reset()
		if s := r.Stats(); s != (breaker.Stats{}) {
			r.t.Fatalf("after Reset: %+v", s)
		}
		r.repeat(10, fail)
		r.wantBackoff(time.Second)
	})
}

func TestResetInTheMiddleOfProbing(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.halfOpen()
		probe := r.allow()
		r.repeat(2, succeed)
		r.Reset()
		r.halfOpen()
		probe.Done(breaker.Failure)
		r.repeat(2, succeed)
		r.want(breaker.HalfOpen)
		r.repeat(1, succeed)
		r.want(breaker.Closed)
	})
}
