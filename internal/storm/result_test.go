package storm

import (
	"slices"
	"testing"
	"time"
)

// story is 2 s of calm, 4 s of storm and 2 s of calm, with a call every 10 ms.
// In the storm one in four is served: in 80 ms at first and then in 5 ms. The
// server uses one core of two in the storm, and recovers half a second late.
func story() *Recording {
	r := &Recording{
		plan:  newPlan(Scenario{Calm: 1, Storm: 4}, 2*second, 4*second, 40),
		calls: evenly(800, 10*ms), start: time.Unix(0, 0), step: second, cores: 2,
	}
	for i := range r.calls {
		c := &r.calls[i]
		c.outcome, c.latency, c.Critical = Served, 5*ms, i%2 == 0
		switch {
		case c.at >= 2*second && c.at < 6*second && i%4 != 0:
			c.outcome = Refused
		case c.at >= 2*second && c.at < 3*second:
			c.latency = 80 * ms
		case c.at >= 6*second && c.at < 7500*ms:
			c.outcome = Late
		}
	}
	for at, used := range []int{0, 0, 0, 1000, 2000, 2800, 4000, 4000, 4000} {
		r.cpu = append(r.cpu, stamped[time.Duration]{time.Unix(int64(at), 0), time.Duration(used) * ms})
	}
	r.log = []stamped[string]{{time.Unix(2, 5e8), "limit set"}, {time.Unix(9, 0), "limit lifted"}}
	return r
}

func TestResult(t *testing.T) {
	got := story().Result(60)
	near(t, "goodput, 25/s over the mean of 40 and 60", got.Goodput, 50, 0.01)
	got.Goodput = 0
	want := Result{Protected: 50, SettledP99: 5, StormP99: 80, Recovered: 50, CPU: 50, CPULow: 40, CPUHigh: 60, CapacityBefore: 40, CapacityAfter: 60}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestGoodputIsOverOfferedLoadWhereThatIsLess(t *testing.T) {
	r := story()
	r.plan.Healthy = true
	near(t, "healthy", r.Result(40).Goodput, 25, 0)

	r = story()
	r.plan.Calm, r.plan.Shape = 0.5, Waves
	near(t, "waves", r.Result(40).Goodput, 100*25/(40*(4+3*0.5)/7), 0.05)
}

func TestRepliesAfterTheStormAreNoGoodput(t *testing.T) {
	r := story()
	for i := range r.calls {
		if r.calls[i].at >= 5*second {
			r.calls[i].latency = second
		}
	}
	near(t, "goodput", r.Result(60).Goodput, 37.5, 0.01)
}

func TestTimeline(t *testing.T) {
	ticks := story().Timeline()
	if len(ticks) != 8 {
		t.Fatalf("%d ticks", len(ticks))
	}
	if k := ticks[2]; !k.Storm || k.Offered != 100 || k.Served != 25 || k.Refused != 75 || k.P99 != 80 || k.CPU != 50 || !slices.Equal(k.Log, []string{"2.5s limit set"}) {
		t.Errorf("the storm's first second is %+v", k)
	}
	if k := ticks[6]; k.Storm || k.Late != 100 || k.P99 != None {
		t.Errorf("the second after the storm is %+v", k)
	}
	if len(ticks[7].Log) != 1 {
		t.Error("a line logged after the last tick is lost")
	}
}

func TestP99IsByNearestRank(t *testing.T) {
	for n, want := range map[int]float64{0: None, 1: 1, 99: 99, 100: 99, 101: 100, 1000: 990} {
		var times []time.Duration
		for i := n; i > 0; i-- {
			times = append(times, time.Duration(i)*ms)
		}
		near(t, "p99", p99(times), want, 0)
	}
}

func TestMedian(t *testing.T) {
	got := Median([]Result{
		{Goodput: 90, SettledP99: None, Protected: None, Unsent: 7},
		{Goodput: 10, SettledP99: 20, Protected: None},
		{Goodput: 95, SettledP99: 30, Protected: None},
	})
	if want := (Result{Goodput: 90, SettledP99: 25, Protected: None, Unsent: 7}); got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
