package storm

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// GiveUp is how long a caller waits, from when it meant to send.
const GiveUp = time.Second

// Work is what a request costs the server. Durations are means of a log-normal
// distribution.
type Work struct {
	CPU       time.Duration `json:",omitzero"` // computation, half before the wait and half after
	Wait      time.Duration `json:",omitzero"`
	StormWait time.Duration `json:",omitzero"` // replaces Wait during the storm
	SlowWait  time.Duration `json:",omitzero"` // replaces Wait on the Slow route
	Sigma     float64       // of the distribution
	Pool      int           `json:",omitzero"` // slots that the wait needs one of; 0 is no limit
	Thrash    int           `json:",omitzero"` // with k times this many inside, the wait stretches by k(1+(k-1)/8)
	Alloc     int           `json:",omitzero"` // bytes allocated and held until the reply
}

// Shape is how the load moves during the storm.
type Shape string

// The shapes of a storm.
const (
	Step  Shape = ""      // full strength throughout
	Ramp  Shape = "ramp"  // rises evenly from calm to full strength
	Waves Shape = "waves" // four bursts at full strength, with calm between
)

// Protocol is how requests travel.
type Protocol string

// The protocols.
const (
	Plain Protocol = "" // HTTP/1.1
	TLS   Protocol = "HTTP/1.1 over TLS"
	HTTP2 Protocol = "HTTP/2 over TLS"
)

// LeastGoodput is the percentage that a guard should keep in any storm.
const LeastGoodput = 85

// Scenario is a kind of work, the load put on it and what a guard should keep.
type Scenario struct {
	Name     string
	Variant  bool `json:",omitzero"` // drawn by Vary
	Work     Work
	Protocol Protocol `json:",omitzero"`

	// Calm and Storm are the load: multiples of the capacity during the storm,
	// or requests a second if Absolute.
	Calm, Storm float64
	Absolute    bool  `json:",omitzero"`
	Shape       Shape `json:",omitzero"`
	Healthy     bool  `json:",omitzero"` // the server can serve it all
	Cold        bool  `json:",omitzero"` // the process starts in the storm

	Clump     int     `json:",omitzero"` // requests that arrive together
	Critical  float64 `json:",omitzero"` // share of requests that are critical
	Tenants   bool    `json:",omitzero"` // one tenant sends 90%, nine share the rest
	Bystander float64 `json:",omitzero"` // requests a second to the Bystander route
	Retries   int     `json:",omitzero"` // further attempts after a refusal
	FreshConn bool    `json:",omitzero"` // a connection per request

	// SlowFrom and SlowTo are the share of requests on the Slow route. It moves
	// from one to the other over the storm, and is SlowFrom in the calm.
	SlowFrom, SlowTo float64 `json:",omitzero"`

	Cores       int           `json:",omitzero"` // the server's GOMAXPROCS, if less than the rig's
	MemoryLimit int           `json:",omitzero"` // the server's GOMEMLIMIT, in bytes
	CPUCeiling  float64       `json:",omitzero"` // for the guard's policy, from 0 to 1
	Objective   time.Duration `json:",omitzero"` // for the guard's policy

	Target          float64 `json:",omitzero"` // goodput to reach, in percent
	ProtectedTarget float64 `json:",omitzero"` // protected requests to serve, in percent
}

const (
	ms = time.Millisecond

	usualSigma = 0.25
	z99        = 2.326 // the 99th percentile of the standard normal distribution
)

func cpuWork() Work  { return Work{CPU: 2 * ms, Sigma: usualSigma} }
func poolWork() Work { return Work{Wait: 20 * ms, Pool: 16, Sigma: usualSigma} }

// Standard returns the scenarios that one default configuration must pass:
// seven storms, and four kinds of healthy traffic that look like one.
func Standard() []Scenario {
	return []Scenario{
		{Name: "cpu", Work: cpuWork(), Calm: 0.5, Storm: 3, Target: 90},
		{Name: "cpu-io", Work: Work{CPU: 2 * ms, Wait: 20 * ms, Sigma: usualSigma}, Calm: 0.5, Storm: 3, Target: 90},
		{Name: "priority", Work: cpuWork(), Calm: 0.5, Storm: 3, Critical: 0.2, Target: 85, ProtectedTarget: 99},
		{Name: "pool", Work: poolWork(), Calm: 0.5, Storm: 3, Target: 95},
		// A constant load: 2.8 times the slow pool's capacity is 0.7 times the fast one's.
		{Name: "slowdown", Work: Work{Wait: 10 * ms, StormWait: 40 * ms, Pool: 16, Sigma: usualSigma}, Calm: 2.8, Storm: 2.8, Target: 95},
		{Name: "thrash", Work: Work{Wait: 20 * ms, Thrash: 8, Sigma: usualSigma}, Calm: 0.5, Storm: 3, Target: 90},
		{Name: "cold", Work: Work{Wait: 10 * ms, Pool: 4, Sigma: usualSigma}, Calm: 0.5, Storm: 3, Cold: true, Target: 95},
		{Name: "ok-wide", Work: Work{Wait: 300 * ms, Sigma: usualSigma}, Calm: 450, Storm: 1500, Absolute: true, Healthy: true, Target: 99.9},
		{Name: "ok-shift", Work: Work{Wait: 20 * ms, StormWait: 120 * ms, Sigma: usualSigma}, Calm: 800, Storm: 800, Absolute: true, Healthy: true, Target: 99.9},
		{Name: "ok-bursty", Work: Work{Wait: 20 * ms, Pool: 16, Sigma: 1}, Calm: 0.6, Storm: 0.6, Clump: 10, Healthy: true, Target: 99.9},
		{Name: "ok-busy", Work: cpuWork(), Calm: 0.75, Storm: 0.75, Healthy: true, Target: 99.9},
	}
}

// Extra returns scenarios for particular features and for harsher callers.
func Extra() []Scenario {
	extra := []Scenario{
		{Name: "ceiling", Work: cpuWork(), Calm: 0.5, Storm: 3, CPUCeiling: 0.6},
		{Name: "objective", Work: poolWork(), Calm: 0.5, Storm: 3, Objective: 2 * poolWork().healthyP99()},
		{Name: "tenants-cpu", Work: cpuWork(), Calm: 0.5, Storm: 3, Tenants: true, ProtectedTarget: 99},
		{Name: "tenants-pool", Work: poolWork(), Calm: 0.5, Storm: 3, Tenants: true, ProtectedTarget: 99},
		{Name: "two-guards", Work: Work{Wait: 20 * ms, StormWait: 400 * ms, Pool: 16, Sigma: usualSigma}, Calm: 10, Storm: 10, Bystander: 400, ProtectedTarget: 99.9},
		{Name: "ramp", Work: poolWork(), Calm: 0.5, Storm: 3, Shape: Ramp},
		{Name: "waves", Work: poolWork(), Calm: 0.5, Storm: 3, Shape: Waves},
		{Name: "mix", Work: Work{Wait: 10 * ms, SlowWait: 80 * ms, Pool: 16, Sigma: usualSigma}, Calm: 0.5, Storm: 3, SlowFrom: 0.05, SlowTo: 0.5},
		{Name: "retry", Work: cpuWork(), Calm: 0.5, Storm: 3, Retries: 2},
		{Name: "fresh-conn", Work: cpuWork(), Calm: 0.5, Storm: 3, FreshConn: true},
		{Name: "alloc", Work: Work{CPU: ms, Wait: 20 * ms, Alloc: 512 << 10, Sigma: usualSigma}, Calm: 0.5, Storm: 3, MemoryLimit: 64 << 20},
		{Name: "tls-cpu", Work: cpuWork(), Calm: 0.5, Storm: 3, Protocol: TLS},
		{Name: "tls-pool", Work: poolWork(), Calm: 0.5, Storm: 3, Protocol: TLS},
		{Name: "h2-cpu", Work: cpuWork(), Calm: 0.5, Storm: 3, Protocol: HTTP2},
		{Name: "h2-pool", Work: poolWork(), Calm: 0.5, Storm: 3, Protocol: HTTP2},
	}
	for i := range extra {
		if extra[i].CPUCeiling == 0 { // a ceiling gives up goodput on purpose
			extra[i].Target = LeastGoodput
		}
	}
	return extra
}

// Find returns the standard or extra scenario of that name.
func Find(name string) (Scenario, error) {
	var names []string
	for _, s := range append(Standard(), Extra()...) {
		if strings.EqualFold(s.Name, strings.TrimSpace(name)) {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return Scenario{}, fmt.Errorf("unknown scenario %.40q: want one of %s", name, strings.Join(names, ", "))
}

// CPUBound reports whether capacity depends on how fast the machine is just now.
func (s Scenario) CPUBound() bool { return s.Work.CPU > 0 }

// Starved reports whether a capacity is so far below what the work allows that
// other programs must have had the CPU. The server's low priority makes it the
// first to lose, and figures measured then mean little.
func (s Scenario) Starved(capacity float64, cores int) bool {
	const overhead = ms / 5 // a generous cost for one request's HTTP, at both ends
	if pool := s.Work.Pool; pool > 0 {
		const oversleep = ms
		return capacity*(s.Work.meanWait(s.middleMix())+oversleep.Seconds()) < 0.8*float64(pool)
	}
	if !s.CPUBound() || s.Work.Alloc > 0 {
		return false
	}
	return capacity*(s.Work.CPU+overhead).Seconds() < 0.7*float64(s.usableCores(cores))
}

func (s Scenario) usableCores(available int) int {
	if s.Cores > 0 {
		return min(s.Cores, available)
	}
	return available
}

// Protected names the requests that should not suffer from the storm, or is
// empty if all are alike.
func (s Scenario) Protected() string {
	switch {
	case s.Critical > 0:
		return "critical"
	case s.Tenants:
		return "small tenants"
	case s.Bystander > 0:
		return "other route"
	}
	return ""
}

// String gives the work and the load on one line.
func (s Scenario) String() string {
	var parts []string
	add := func(present bool, format string, args ...any) {
		if present {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	w := s.Work
	add(w.CPU > 0, "%v of CPU", w.CPU)
	add(w.Wait > 0, "%v wait", w.Wait)
	add(w.StormWait > 0, "%v in the storm", w.StormWait)
	add(w.SlowWait > 0, "%v for %.0f%% → %.0f%% of requests", w.SlowWait, 100*s.SlowFrom, 100*s.SlowTo)
	add(w.Sigma != usualSigma, "sigma %.2g", w.Sigma)
	add(w.Pool > 0, "pool of %d", w.Pool)
	add(w.Thrash > 0, "thrashes above %d", w.Thrash)
	add(w.Alloc > 0, "%d KiB each under a limit of %d MiB", w.Alloc>>10, s.MemoryLimit>>20)
	add(s.Absolute, "%.0f/s → %.0f/s", s.Calm, s.Storm)
	add(!s.Absolute, "%.2f× → %.2f×", s.Calm, s.Storm)
	add(s.Shape != Step, "%s", s.Shape)
	add(s.Cold, "cold start")
	add(s.Clump > 1, "clumps of %d", s.Clump)
	add(s.Critical > 0, "%.0f%% critical", 100*s.Critical)
	add(s.Tenants, "one tenant of ten sends 90%%")
	add(s.Bystander > 0, "%.0f/s to another route", s.Bystander)
	add(s.Retries > 0, "%d retries", s.Retries)
	add(s.FreshConn, "a connection per request")
	add(s.Protocol != Plain, "%s", s.Protocol)
	add(s.Cores > 0, "GOMAXPROCS %d", s.Cores)
	add(s.CPUCeiling > 0, "CPU ceiling %.0f%%", 100*s.CPUCeiling)
	add(s.Objective > 0, "objective %v", s.Objective)
	return strings.Join(parts, ", ")
}

// factor is the log-normal multiplier, with mean 1, at z standard deviations.
func (w Work) factor(z float64) float64 { return math.Exp(w.Sigma*z - w.Sigma*w.Sigma/2) }

// healthyP99 is the 99th percentile of latency when nothing queues.
func (w Work) healthyP99() time.Duration { return scale(w.CPU+w.Wait, w.factor(z99)).Round(ms) }

// wait is the mean time that r waits, apart from queueing.
func (w Work) wait(r Request) time.Duration {
	switch {
	case r.Route == Slow:
		return w.SlowWait
	case r.Storm && w.StormWait > 0:
		return w.StormWait
	}
	return w.Wait
}

// meanWait is the mean wait during the storm when the given share is slow.
func (w Work) meanWait(slow float64) float64 {
	return (1-slow)*w.wait(Request{Storm: true}).Seconds() + slow*w.SlowWait.Seconds()
}

// middleMix is the share of slow requests at which capacity is measured.
func (s Scenario) middleMix() float64 { return (s.SlowFrom + s.SlowTo) / 2 }

// weight is the capacity that a mean request uses when the given share is slow.
// It keeps load and goodput in one unit while the mix moves.
func (s Scenario) weight(slow float64) float64 {
	if s.Work.SlowWait == 0 {
		return 1
	}
	return s.Work.meanWait(slow) / s.Work.meanWait(s.middleMix())
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
