package storm

import (
	"math"
	"slices"
	"time"
)

// recovery is how long after a storm the server should be well again.
const recovery = time.Second

// Recording holds every call of a run, and what the server reported.
type Recording struct {
	plan  plan
	calls []call
	start time.Time
	step  time.Duration
	cores int
	cpu   []stamped[time.Duration]
	log   []stamped[string]
}

// Result is a run in figures. Shares are in percent and times in milliseconds.
// A figure is None when no call bears on it.
type Result struct {
	// Goodput is timely successes during the storm over capacity, or over the
	// offered load where that is less.
	Goodput    float64
	Protected  float64 // served, of the storm's requests that Scenario.Protected names
	SettledP99 float64 // of requests served in the storm's second half
	StormP99   float64 // of requests served in the whole storm
	Recovered  float64 // served, from one second after the storm
	Late       float64 // of the storm's requests, those whose caller gave up
	Failed     float64 // of the storm's requests, those that met an error

	CPU             float64 // the server's use of its cores during the storm
	CPULow, CPUHigh float64 // its least and most in any second of the second half

	CapacityBefore, CapacityAfter float64 // requests a second

	LagP99 float64 // how far the generator ran behind its schedule
	Unsent float64 // the number of requests that it could not send
}

// None marks a figure for which there is nothing to measure.
const None = -1.0

// Result sums the run up. Goodput is over the mean of the capacity that the run
// began with and the one given, measured after it.
func (r *Recording) Result(capacityAfter float64) Result {
	p := r.plan
	middle := (p.begin + p.end) / 2
	storm := between(r.calls, p.begin, p.end)
	protected := slices.DeleteFunc(slices.Clone(storm), func(c call) bool { return !c.protected() })
	res := Result{
		Goodput:        share(storm, Served),
		Protected:      share(protected, Served),
		SettledP99:     servedP99(between(r.calls, middle, p.end)),
		StormP99:       servedP99(storm),
		Recovered:      share(between(r.calls, p.end+recovery, p.total), Served),
		Late:           share(storm, Late),
		Failed:         share(storm, Failed),
		CPU:            r.cpuUse(p.begin, p.end),
		CapacityBefore: None,
		CapacityAfter:  None,
		Unsent:         float64(count(r.calls, Unsent)),
	}
	if !p.Absolute {
		res.CapacityBefore, res.CapacityAfter = p.unit, capacityAfter
	}
	if !p.Healthy {
		res.Goodput = 100 * r.servedInStorm() / p.servable((p.unit+capacityAfter)/2)
	}

	window := min(time.Second, p.end-middle)
	var uses []float64
	for to := p.end; to-window >= middle; to -= window {
		uses = append(uses, r.cpuUse(to-window, to))
	}
	res.CPULow, res.CPUHigh = slices.Min(uses), slices.Max(uses)

	lags := make([]time.Duration, len(r.calls))
	for i, c := range r.calls {
		lags[i] = c.lag
	}
	res.LagP99 = p99(lags)
	return res
}

// servedInStorm weighs the successes that arrived during the storm. Going by
// arrival gives no credit for a queue that is worked off afterwards.
func (r *Recording) servedInStorm() (sum float64) {
	for _, c := range r.calls {
		if c.outcome != Served || !r.plan.inStorm(c.at+c.latency) {
			continue
		}
		switch c.Route {
		case Main:
			sum += r.plan.weight(0)
		case Slow:
			sum += r.plan.weight(1)
		}
	}
	return sum
}

// servable is how many requests a perfect server would serve during the storm.
func (p plan) servable(capacity float64) (sum float64) {
	const parts = 7000
	part := (p.end - p.begin) / parts
	for t := p.begin + part/2; t < p.end; t += part {
		sum += min(p.load(t)*p.unit, capacity) * part.Seconds()
	}
	return sum
}

// cpuUse is the share of its cores that the server used between two times.
func (r *Recording) cpuUse(from, to time.Duration) float64 {
	var used, covered time.Duration
	for i := 1; i < len(r.cpu); i++ {
		a, b := r.cpu[i-1], r.cpu[i]
		if inside := min(b.at.Sub(r.start), to) - max(a.at.Sub(r.start), from); inside > 0 {
			used += scale(b.value-a.value, float64(inside)/float64(b.at.Sub(a.at)))
			covered += inside
		}
	}
	if covered == 0 {
		return None
	}
	return 100 * float64(used) / float64(covered) / float64(r.cores)
}

// Tick is what became of the requests that were due in one step of a run.
type Tick struct {
	From, To time.Duration
	Storm    bool

	// Requests a second. Lost ones met an error or were never sent.
	Offered, Served, Refused, Late, Lost float64

	P99 float64  // of served requests, in milliseconds, or None
	CPU float64  // the server's use of its cores, in percent, or None
	Log []string // what the server wrote to standard error, each line with its time
}

func (p plan) tick(calls []call, from, to time.Duration) Tick {
	rate := func(n int) float64 { return float64(n) / (to - from).Seconds() }
	return Tick{
		From: from, To: to, Storm: p.inStorm(from),
		Offered: rate(len(calls)),
		Served:  rate(count(calls, Served)),
		Refused: rate(count(calls, Refused)),
		Late:    rate(count(calls, Late)),
		Lost:    rate(count(calls, Failed) + count(calls, Unsent)),
		P99:     servedP99(calls),
		CPU:     None,
	}
}

// Timeline returns the run step by step.
func (r *Recording) Timeline() []Tick {
	var ticks []Tick
	for from := time.Duration(0); from < r.plan.total; from += r.step {
		to := min(from+r.step, r.plan.total)
		t := r.plan.tick(between(r.calls, from, to), from, to)
		t.CPU = r.cpuUse(from, to)
		ticks = append(ticks, t)
	}
	for _, line := range r.log {
		at := max(line.at.Sub(r.start), 0)
		t := &ticks[min(int(at/r.step), len(ticks)-1)]
		t.Log = append(t.Log, at.Round(ms).String()+" "+line.value)
	}
	return ticks
}

// Median returns the median of each figure over one or more runs, except that
// Unsent is their sum: a fault of the generator should never be outvoted.
func Median(runs []Result) Result {
	figures := func(r *Result) []*float64 {
		return []*float64{
			&r.Goodput, &r.Protected, &r.SettledP99, &r.StormP99, &r.Recovered, &r.Late, &r.Failed,
			&r.CPU, &r.CPULow, &r.CPUHigh, &r.CapacityBefore, &r.CapacityAfter, &r.LagP99,
		}
	}
	var median Result
	for i, figure := range figures(&median) {
		var values []float64
		for _, run := range runs {
			if v := *figures(&run)[i]; v != None {
				values = append(values, v)
			}
		}
		slices.Sort(values)
		*figure = None
		if n := len(values); n > 0 {
			*figure = (values[(n-1)/2] + values[n/2]) / 2
		}
	}
	for _, run := range runs {
		median.Unsent += run.Unsent
	}
	return median
}

func count(calls []call, o Outcome) (n int) {
	for _, c := range calls {
		if c.outcome == o {
			n++
		}
	}
	return n
}

func share(calls []call, o Outcome) float64 {
	if len(calls) == 0 {
		return None
	}
	return 100 * float64(count(calls, o)) / float64(len(calls))
}

// servedP99 leaves out the Bystander route, which is no part of the storm.
func servedP99(calls []call) float64 {
	var latencies []time.Duration
	for _, c := range calls {
		if c.outcome == Served && c.Route != Bystander {
			latencies = append(latencies, c.latency)
		}
	}
	return p99(latencies)
}

// p99 sorts times and returns the 99th percentile by nearest rank, in milliseconds.
func p99(times []time.Duration) float64 {
	if len(times) == 0 {
		return None
	}
	slices.Sort(times)
	rank := int(math.Ceil(float64(len(times)) * 99 / 100))
	return float64(times[rank-1]) / float64(ms)
}
