package sharetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

// Load is evenly spaced calls to one node, for the key "".
type Load struct {
	Node      limiter.Shared
	PerSecond int
}

// Offer applies loads for d, and returns how many calls were admitted.
func Offer(d time.Duration, loads ...Load) (admitted int) {
	sent := make([]int, len(loads))
	for start := time.Now(); time.Since(start) < d; {
		time.Sleep(2 * time.Millisecond)
		for i, load := range loads {
			for ; sent[i] < int(time.Since(start).Seconds()*float64(load.PerSecond)); sent[i]++ {
				if d, _ := load.Node.Take(context.Background(), "", 1); d.Allowed {
					admitted++
				}
			}
		}
	}
	return admitted
}

// Within fails t unless got is from low to high times want.
func Within(t *testing.T, what string, got, want int, low, high float64) {
	t.Helper()
	if ratio := float64(got) / float64(want); ratio < low || ratio > high {
		t.Errorf("%s: admitted %d, want %.0f to %.0f", what, got, low*float64(want), high*float64(want))
	}
}

// Refusals tests that s refuses, by name, what is invalid or what b lacks.
func Refusals(t *testing.T, s limiter.Store, b Backend) {
	type config = limiter.SharedConfig
	valid := limiter.Rate{Count: 1, Per: time.Second}
	type refusal struct {
		config config
		names  string
	}
	cases := []refusal{
		{config{Rate: valid}, "Name"},
		{config{Name: strings.Repeat("n", 1<<20), Rate: valid}, "Name"},
		{config{Name: "n"}, "rate"},
		{config{Name: "n", Rate: limiter.Rate{Count: -1, Per: time.Second}}, "Count"},
		{config{Name: "n", Rate: limiter.Rate{Count: 1}}, "Per"},
		{config{Name: "n", Rate: valid, Burst: -1}, "Burst"},
		{config{Name: "n", Rate: valid, Burst: 1, Algorithm: limiter.AlgFixedWindow}, "Burst"},
		{config{Name: "n", Rate: valid, MaxKeys: -1}, "MaxKeys"},
		{config{Name: "n", Rate: valid, Algorithm: 99}, "Algorithm"},
		{config{Name: "n", Rate: valid, OnFailure: 99}, "OnFailure"},
	}
	for a := limiter.AlgTokenBucket; a <= limiter.AlgSlidingLog; a++ {
		if !slices.Contains(b.Algorithms, a) {
			cases = append(cases, refusal{config{Name: "n", Rate: valid, Algorithm: a}, a.String()})
		}
	}
	if !b.Keyed {
		cases = append(cases, refusal{config{Name: "n", Rate: valid, Keyed: true}, "each key"})
	}
	for _, c := range cases {
		l, err := s.Open(c.config)
		if l != nil || err == nil || !strings.Contains(err.Error(), c.names) || len(err.Error()) > 300 {
			t.Errorf("got the error %.300v, want a short one that names %q", err, c.names)
		}
	}
}

// Policies tests the failure policies on s, a store that has never answered.
// It runs in a synctest bubble.
func Policies(t *testing.T, s limiter.Store) {
	for policy, want := range map[limiter.FailurePolicy]int{limiter.FailFairShare: 25, limiter.FailAllow: 200, limiter.FailDeny: 0} {
		l := Open(t, s, limiter.SharedConfig{Name: policy.String(), Rate: limiter.Rate{Count: 100, Per: time.Hour}, OnFailure: policy})
		admitted, start := 0, time.Now()
		for range 200 {
			d, err := l.Take(t.Context(), "", 1)
			if !errors.Is(err, limiter.ErrStoreUnavailable) || !d.Allowed && d.RetryAfter <= 0 {
				t.Fatalf("%v: got %+v, %v", policy, d, err)
			}
			if d.Allowed {
				admitted++
			}
		}
		if waited := time.Since(start); admitted != want || waited > 50*time.Millisecond {
			t.Errorf("%v: admitted %d after waiting %v in all, want %d", policy, admitted, waited, want)
		}
		if h := l.Health(); h.Healthy || h.Fallbacks != 200 || h.Errors == 0 || h.LastError == "" {
			t.Errorf("%v: health %+v", policy, h)
		}
	}
}
