package storm

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestVariantsAreSeeded(t *testing.T) {
	s := find(t, "pool")
	a, again := s.Vary(1, 1), s.Vary(1, 1)
	if a != again || a.Work == s.Vary(1, 2).Work || a.Work == s.Vary(2, 1).Work {
		t.Error("a variant must follow from its seed and number")
	}
}

func TestVariantsSpanTheirRanges(t *testing.T) {
	var cpu, pool, load []float64
	mixes, single := 0, 0
	for _, s := range append(Standard(), Extra()...) {
		for n := range 300 {
			v := s.Vary(1, n)
			capacity := 1.0
			if !v.Absolute {
				capacity = idealCapacity(v)
			}
			if rate := v.Storm * capacity; rate > maxRate+1 || v.Critical*v.Storm > 0.61 {
				t.Fatalf("%s asks too much, at %.0f/s: %v", v.Name, rate, v)
			}
			if v.CPUBound() {
				cpu = append(cpu, v.Work.CPU.Seconds()*1000)
			}
			if v.Work.Pool > 0 {
				pool = append(pool, float64(v.Work.Pool))
			}
			if !v.Healthy {
				load = append(load, v.Storm)
			}
			if v.Work.SlowWait > 0 && s.Work.SlowWait == 0 {
				mixes++
			}
			if v.Cores == 1 {
				single++
			}
		}
	}
	for _, c := range []struct {
		name      string
		values    []float64
		low, high float64
	}{{"CPU", cpu, 0.3, 30}, {"pool", pool, 2, 200}, {"storm", load, 1.2, 10}} {
		near(t, "least "+c.name, slices.Min(c.values), c.low*1.049, c.low*0.05)
		near(t, "greatest "+c.name, slices.Max(c.values), c.high*0.951, c.high*0.05)
	}
	if mixes == 0 || single == 0 {
		t.Errorf("%d variants shift their mix and %d run on one core", mixes, single)
	}
}

// servers is how many requests a model of the server works on at once.
func servers(s Scenario) int {
	if s.CPUBound() {
		return s.Cores
	}
	return s.Work.Pool + s.Work.Thrash
}

func idealCapacity(s Scenario) float64 {
	if s.CPUBound() {
		return float64(servers(s)) / s.Work.CPU.Seconds()
	}
	return float64(servers(s)) / s.Work.meanWait(s.middleMix())
}

// timelyShare plays s, unguarded, against a model: one queue, in order of arrival.
func timelyShare(s Scenario) float64 {
	rng := rand.New(rand.NewPCG(1, 1))
	calls := newPlan(s, second, 10*second, idealCapacity(s)).schedule(1)
	free := make([]time.Duration, servers(s))
	for i, c := range calls {
		end := c.at + scale(s.Work.CPU+s.Work.wait(c.Request), s.Work.factor(rng.NormFloat64()))
		if len(free) > 0 {
			first := slices.Index(free, slices.Min(free))
			end += max(free[first]-c.at, 0)
			free[first] = end
		}
		if end-c.at <= GiveUp {
			calls[i].outcome = Served
		}
	}
	return share(calls, Served)
}

func TestHealthyVariantsNeedNoGuard(t *testing.T) {
	for _, s := range Standard() {
		for n := 0; s.Healthy && n < 15; n++ {
			if v := s.Vary(1, n); timelyShare(v) < 99.9 {
				t.Errorf("%s serves %.2f%%: %v", v.Name, timelyShare(v), v)
			}
		}
	}
	if got := timelyShare(find(t, "pool")); got > 20 {
		t.Errorf("the model serves %.0f%% of a real storm, so it cannot tell the two apart", got)
	}
}
