package share

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPortionsAddUpAndCoverDemand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		loads := rapid.SliceOfN(rapid.Int64Range(0, 3*FullLoad), 1, 50).Draw(t, "loads")
		var total int64
		for _, load := range loads {
			total += load
		}
		var sum float64
		for _, load := range loads {
			p := Portion(load, total, len(loads), 0.02)
			sum += p
			if p <= 0 || total <= 0.98*FullLoad && p*FullLoad < float64(load)-1e-3 {
				t.Fatalf("load %d of %d gets %v", load, total, p)
			}
		}
		if math.Abs(sum-1) > 1e-9 {
			t.Fatalf("the portions add up to %v", sum)
		}
	})
}

// poisson feeds d a quarter of a second of randomly spaced calls, against a
// limit of so many a second.
func poisson(d *Demand, r *rand.Rand, perSecond, limit float64) {
	for at := r.ExpFloat64() / perSecond; at < 0.25; at += r.ExpFloat64() / perSecond {
		d.Add(1, 1)
	}
	d.Update(limit / 4)
}

func TestDemandHoldsStillWhenSteady(t *testing.T) {
	for _, perSecond := range []float64{2, 50, 5000} {
		var d Demand
		r := rand.New(rand.NewPCG(1, 2))
		for range 4 * 300 {
			poisson(&d, r, perSecond, 2*perSecond)
		}
		settled := d.Load()
		if math.Abs(float64(settled)/FullLoad-0.5) > 0.25 {
			t.Errorf("%v/s: load %d, want about half", perSecond, settled)
		}
		for range 4 * 600 {
			if poisson(&d, r, perSecond, 2*perSecond); d.Load() != settled {
				t.Fatalf("%v/s: the load moved from %d to %d", perSecond, settled, d.Load())
			}
		}
	}
}

func TestDemandFollowsAStepAtOnce(t *testing.T) {
	var d Demand
	r := rand.New(rand.NewPCG(3, 4))
	for _, perSecond := range []float64{2000, 18000, 700} {
		poisson(&d, r, perSecond, 10000)
		if got := float64(d.Load()) / FullLoad * 10000; math.Abs(got/perSecond-1) > 0.2 {
			t.Errorf("estimated %v/s, want about %v", got, perSecond)
		}
	}
}

func TestScrub(t *testing.T) {
	for text, keeps := range map[string]string{
		"dial tcp: address redis://app:hunter2@cache:6379: too many colons in address": "too many colons",
		"dial tcp: lookup tcp/hunter2 and more@cache: unknown port":                    "unknown port",
		"dial rediss://cache:6379?password=hunter2 failed":                             "failed",
		"dial tcp 127.0.0.1:6379: connect: connection refused":                         "127.0.0.1:6379",
		"OOM command not allowed script: 5f3a, on @user_script:12.":                    "OOM command not allowed",
	} {
		if got := Scrub(errors.New(text)); strings.Contains(got, "hunter2") || !strings.Contains(got, keeps) {
			t.Errorf("%q became %q", text, got)
		}
	}
}
