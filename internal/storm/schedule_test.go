package storm

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

const second = time.Second

func find(t *testing.T, name string) Scenario {
	t.Helper()
	s, err := Find(name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.4g, want %.4g ± %.2g", what, got, want, tolerance)
	}
}

func shareOf(calls []call, match func(call) bool) float64 {
	return 1 - float64(len(slices.DeleteFunc(slices.Clone(calls), match)))/float64(len(calls))
}

func TestScheduleFollowsTheLoad(t *testing.T) {
	for _, c := range []struct {
		scenario string
		from, to time.Duration
		want     float64 // a second, with a capacity of 1,000
	}{
		{"cpu", 0, 5 * second, 500},
		{"cpu", 5 * second, 26 * second, 3000},
		{"cpu", 26 * second, 31 * second, 500},
		{"cold", 0, 21 * second, 3000},
		{"cold", 21 * second, 26 * second, 500},
		{"ok-wide", 0, 5 * second, 450},
		{"ok-wide", 5 * second, 26 * second, 1500},
		{"ramp", 5 * second, 12 * second, 917},
		{"ramp", 19 * second, 26 * second, 2583},
		{"waves", 5 * second, 8 * second, 3000},
		{"waves", 8 * second, 11 * second, 500},
		{"waves", 23 * second, 26 * second, 3000},
		{"two-guards", 0, 31 * second, 10_400},
	} {
		calls := newPlan(find(t, c.scenario), 5*second, 21*second, 1000).schedule(1)
		want := c.want * (c.to - c.from).Seconds()
		near(t, c.scenario+" from "+c.from.String(), float64(len(between(calls, c.from, c.to))), want, 4*math.Sqrt(want))
	}
}

func TestScheduleIsSeededAndPoisson(t *testing.T) {
	p := newPlan(find(t, "pool"), 5*second, 20*second, 1000)
	calls := p.schedule(1)
	if !slices.Equal(calls, p.schedule(1)) || slices.Equal(calls, p.schedule(2)) {
		t.Error("a schedule must follow from its seed, and from nothing else")
	}
	for _, c := range calls {
		if c.Storm != (c.at >= 5*second && c.at < 25*second) {
			t.Fatalf("the call at %v has Storm = %v", c.at, c.Storm)
		}
	}
	// Of exponential gaps, a share of 1/e is longer than the mean.
	calm, long := between(calls, 0, 5*second), 0.0
	for i := 1; i < len(calm); i++ {
		if calm[i].at-calm[i-1].at > 2*ms {
			long++
		}
	}
	near(t, "gaps above the mean", long/float64(len(calm)), 1/math.E, 0.03)
}

func TestScheduleMarksRequests(t *testing.T) {
	calls := func(name string) []call { return newPlan(find(t, name), 0, 20*second, 1000).schedule(1) }
	protected := func(c call) bool { return c.protected() }
	near(t, "critical", shareOf(calls("priority"), protected), 0.2, 0.01)
	near(t, "small tenants", shareOf(calls("tenants-cpu"), protected), 0.1, 0.01)
	near(t, "protected in a plain storm", shareOf(calls("cpu"), protected), 0, 0)

	bursty := calls("ok-bursty")
	near(t, "bursty requests", float64(len(bursty)), 12_000, 1200)
	for clump := range slices.Chunk(bursty, 10) {
		if len(clump) != 10 || clump[0].at != clump[9].at {
			t.Fatalf("the clump at %v is not ten at once", clump[0].at)
		}
	}
}

func TestShiftingMixKeepsItsLoad(t *testing.T) {
	p := newPlan(find(t, "mix"), 0, 100*second, 1000)
	calls := p.schedule(1)
	for from, wantSlow := range map[time.Duration]float64{0: 0.072, 90 * second: 0.477} {
		part := between(calls, from, from+10*second)
		slow := shareOf(part, func(c call) bool { return c.Route == Slow })
		near(t, "slow share", slow, wantSlow, 0.015)
		// A request at the middle mix waits 29.25 ms.
		near(t, "load", float64(len(part))*(10+70*slow)/29.25/10_000, 3, 0.1)
	}
}

func TestFindNamesTheChoices(t *testing.T) {
	if s := find(t, " CPU-io "); s.Name != "cpu-io" {
		t.Errorf("found %q", s.Name)
	}
	if _, err := Find("gpu"); err == nil || !strings.Contains(err.Error(), "ok-busy") {
		t.Errorf("got %v, want an error that lists the scenarios", err)
	}
}
