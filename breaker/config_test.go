package breaker_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

func TestBadConfigNamesTheField(t *testing.T) {
	for field, configs := range map[string][]breaker.Config{
		"FailureRatio": {{FailureRatio: 50}, {FailureRatio: -0.1}, {FailureRatio: math.NaN()}, {FailureRatio: math.Inf(1)}},
		"MinCalls":     {{MinCalls: -1}},
		"Window":       {{Window: -1}, {Window: 5}, {Window: math.MaxInt64}},
		"Streak":       {{Streak: -2}},
		"SlowCall":     {{SlowCall: -1}},
		"Backoff":      {{Backoff: math.MaxInt64}},
		"MaxBackoff":   {{MaxBackoff: -1}, {Backoff: time.Minute, MaxBackoff: time.Second}},
		"Probes":       {{Probes: -1}, {Probes: 1001}},
		"ProbeTimeout": {{ProbeTimeout: -1}},
	} {
		for _, c := range configs {
			if b, err := breaker.New(c); b != nil || err == nil || !strings.Contains(err.Error(), ": "+field+" is ") {
				t.Errorf("New(%+v) returned %v, want an error about %s", c, err, field)
			}
		}
	}
}

func TestBackoffDefaultsFollowEachOther(t *testing.T) {
	withRig(t, breaker.Config{Backoff: time.Minute}, func(r *rig) {
		r.Trip()
		r.wantBackoff(time.Minute)
	})
	withRig(t, breaker.Config{MaxBackoff: 100 * time.Millisecond}, func(r *rig) {
		r.Trip()
		r.wantBackoff(100 * time.Millisecond)
	})
}

func (r *rig) configure(c breaker.Config) {
	r.t.Helper()
	if err := r.Configure(c); err != nil {
		r.t.Fatal(err)
	}
}

func TestConfigureKeepsCountsAndTakesEffect(t *testing.T) {
	withRig(t, breaker.Config{}, func(r *rig) {
		r.repeat(20, succeed)
		r.repeat(5, fail)
		untimed := r.allow()
		if r.Configure(breaker.Config{FailureRatio: 0.1, Probes: -1}) == nil {
			r.t.Fatal("a bad configuration was accepted")
		}
		r.repeat(1, fail)
		r.configure(breaker.Config{Window: time.Minute, FailureRatio: 0.25, SlowCall: time.Second})
		time.Sleep(30 * time.Second)
		untimed.Done(breaker.Success)
		r.wantCounts(27, 6)
		r.want(breaker.Closed)
		r.repeat(1, after(time.Second, nil))
		r.want(breaker.Open)
	})
}

func TestConfigureWhileOpenAndHalfOpen(t *testing.T) {
	withRig(t, breaker.Config{Backoff: time.Hour}, func(r *rig) {
		r.Trip()
		wait := r.RetryAfter()
		r.configure(breaker.Config{Backoff: time.Hour})
		if r.RetryAfter() != wait {
			r.t.Fatalf("an unchanged configuration moved the back-off from %v to %v", wait, r.RetryAfter())
		}
		r.configure(breaker.Config{Probes: 1})
		r.wantBackoff(3 * time.Second)
		time.Sleep(r.RetryAfter())
		r.configure(breaker.Config{Probes: 1})
		r.allow()
		r.wantRefusal()
		r.configure(breaker.Config{Probes: 5, ProbeTimeout: time.Second})
		time.Sleep(time.Second)
		r.repeat(1, succeed)
		r.want(breaker.Closed)
	})
}
