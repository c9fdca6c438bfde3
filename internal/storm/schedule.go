package storm

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// Route is a part of the server.
type Route uint8

// The server's routes.
const (
	Main      Route = iota // does the scenario's work
	Slow                   // as Main, with a longer wait in the same pool
	Bystander              // a short wait that shares nothing with the others
)

// Request is all that the server learns about a call.
type Request struct {
	Route    Route
	Tenant   uint8 // 0 is none, 1 the heavy tenant, 2 to 10 the small ones
	Critical bool
	Storm    bool // sent during the storm
}

func (r Request) protected() bool { return r.Critical || r.Tenant > 1 || r.Route == Bystander }

// A call is a request, when it is due, and what came of it.
type call struct {
	Request
	outcome Outcome
	at      time.Duration // since the start of the run
	lag     time.Duration // from at until the generator got to it
	latency time.Duration // from at until the outcome
}

// A plan is a scenario with its durations and capacity filled in.
type plan struct {
	Scenario
	begin, end time.Duration // of the storm
	total      time.Duration
	unit       float64 // requests a second at a load of 1
}

func newPlan(s Scenario, calm, storm time.Duration, capacity float64) plan {
	p := plan{Scenario: s, begin: calm, unit: capacity}
	if s.Cold {
		p.begin = 0
	}
	if s.Absolute {
		p.unit = 1
	}
	p.end = p.begin + storm
	p.total = p.end + calm
	return p
}

func (p plan) inStorm(t time.Duration) bool { return p.begin <= t && t < p.end }

// progress runs from 0 to 1 over the storm, and is 0 outside it.
func (p plan) progress(t time.Duration) float64 {
	if !p.inStorm(t) {
		return 0
	}
	return float64(t-p.begin) / float64(p.end-p.begin)
}

func (p plan) load(t time.Duration) float64 {
	const spells = 7 // four waves and the three lulls between them
	switch {
	case !p.inStorm(t), p.Shape == Waves && int(p.progress(t)*spells)%2 == 1:
		return p.Calm
	case p.Shape == Ramp:
		return p.Calm + (p.Storm-p.Calm)*p.progress(t)
	}
	return p.Storm
}

func (p plan) slowShare(t time.Duration) float64 {
	return p.SlowFrom + (p.SlowTo-p.SlowFrom)*p.progress(t)
}

// schedule draws every call of a run, in order of time.
func (p plan) schedule(seed uint64) []call {
	rng := rand.New(rand.NewPCG(seed, 0))
	clump := max(p.Clump, 1)
	peak := max(p.Calm, p.Storm) / p.weight(min(p.SlowFrom, p.SlowTo))

	// Arrivals are drawn at the peak rate and thinned to the rate of the moment,
	// which keeps them Poisson however that rate moves.
	var calls []call
	for _, t := range poisson(rng, peak*p.unit/float64(clump), p.total) {
		if rng.Float64()*peak >= p.load(t)/p.weight(p.slowShare(t)) {
			continue
		}
		for range clump {
			calls = append(calls, call{at: t, Request: p.request(rng, t)})
		}
	}
	if p.Bystander == 0 {
		return calls
	}
	for _, t := range poisson(rng, p.Bystander, p.total) {
		calls = append(calls, call{at: t, Request: Request{Route: Bystander}})
	}
	slices.SortStableFunc(calls, func(a, b call) int { return cmp.Compare(a.at, b.at) })
	return calls
}

func (p plan) request(rng *rand.Rand, t time.Duration) Request {
	r := Request{Storm: p.inStorm(t), Critical: rng.Float64() < p.Critical}
	if rng.Float64() < p.slowShare(t) {
		r.Route = Slow
	}
	if p.Tenants {
		r.Tenant = 1
		if rng.IntN(10) == 0 {
			r.Tenant = uint8(2 + rng.IntN(9))
		}
	}
	return r
}

func poisson(rng *rand.Rand, rate float64, span time.Duration) []time.Duration {
	var times []time.Duration
	for t := rng.ExpFloat64() / rate; t < span.Seconds(); t += rng.ExpFloat64() / rate {
		times = append(times, scale(time.Second, t))
	}
	return times
}

// between returns the calls due from one time up to another.
func between(calls []call, from, to time.Duration) []call {
	index := func(t time.Duration) int {
		i, _ := slices.BinarySearchFunc(calls, t, func(c call, t time.Duration) int { return cmp.Compare(c.at, t) })
		return i
	}
	return calls[index(min(from, to)):index(to)]
}
