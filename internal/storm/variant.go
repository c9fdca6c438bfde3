package storm

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// maxRate is about what the generator can offer while it shares two cores
	// with the server.
	maxRate = 8000
	// maxTLSRate is the same when any call may need a handshake. Above it the
	// generator falls behind, opens yet more connections, and never catches up.
	maxTLSRate = 2500

	// maxHealthyWait leaves under one request in 10,000 to outlast its caller.
	maxHealthyWait = 350 * ms
)

// Vary returns the nth variant of s for a seed: the same kind of trouble with
// other numbers. It draws 0.3 to 30 ms of CPU on one core or two, pools of 2 to
// 200, storms of 1.2 to 10 times capacity and shifting route mixes. A variant
// of healthy traffic stays healthy.
func (s Scenario) Vary(seed uint64, n int) Scenario {
	name := fmt.Sprintf("%s/%d.%d", s.Name, seed, n)
	hash := fnv.New64a()
	hash.Write([]byte(name))
	d := draw{rand.New(rand.NewPCG(seed, hash.Sum64()))}
	for {
		v := s
		v.Name, v.Variant = name, true
		d.work(&v)
		d.load(&v)
		if rate := v.peakRate(); rate <= maxRate && (v.Protocol != TLS || rate <= maxTLSRate) {
			return v
		}
	}
}

// peakRate estimates the most requests a second that a variant offers.
func (s Scenario) peakRate() float64 {
	w := s.Work
	switch {
	case s.Absolute:
		return s.Storm
	case s.CPUBound():
		return s.Storm * float64(s.Cores) / w.CPU.Seconds() * float64(1+s.Retries)
	}
	return s.Storm*float64(w.Pool+w.Thrash)/w.meanWait(min(s.SlowFrom, s.SlowTo)) + s.Bystander
}

type draw struct{ *rand.Rand }

// between is uniform in the logarithm, so that each doubling is as likely as the next.
func (d draw) between(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

func (d draw) count(low, high int) int { return int(d.between(float64(low), float64(high+1))) }

func (d draw) duration(low, high time.Duration) time.Duration {
	return time.Duration(d.between(float64(low), float64(high))).Round(ms / 10)
}

func (d draw) work(s *Scenario) {
	w := &s.Work
	if w.CPU > 0 {
		w.CPU = d.duration(3*ms/10, 30*ms)
		s.Cores = 1 + d.IntN(2)
	}
	switch {
	case w.Wait == 0:
	case s.Absolute && w.StormWait == 0:
		w.Wait = d.duration(100*ms, maxHealthyWait)
	case w.Sigma > usualSigma: // with a long tail, a longer mean would outlast callers
		w.Wait = d.duration(5*ms, 25*ms)
	case w.StormWait > 0:
		w.Wait = d.duration(4*ms, 25*ms)
	default:
		w.Wait = d.duration(5*ms, 60*ms)
	}
	if w.Thrash > 0 {
		w.Thrash = d.count(2, 200)
	}
	if w.Pool > 0 {
		w.Pool = d.count(2, 200)
	}
	if s.Clump > 0 {
		// A clump much larger than the pool would be a storm of its own.
		s.Clump = d.count(2, min(w.Pool, 30))
	}
	if s.Objective > 0 {
		s.Objective = 2 * w.healthyP99()
	}
	mixable := w.Pool > 0 && w.StormWait == 0 && !s.Healthy && s.Objective == 0
	if w.SlowWait > 0 || mixable && d.IntN(3) == 0 {
		w.Wait = d.duration(4*ms, 15*ms)
		w.SlowWait = d.duration(3*w.Wait, 8*w.Wait)
		s.SlowFrom, s.SlowTo = d.between(0.05, 0.6), d.between(0.05, 0.6)
	}
}

func (d draw) load(s *Scenario) {
	w := &s.Work
	switch {
	case s.Absolute && w.StormWait > 0:
		w.StormWait = d.duration(2*w.Wait, min(12*w.Wait, maxHealthyWait))
		s.Storm = d.between(100, 3000)
		s.Calm = s.Storm
	case s.Absolute:
		s.Storm = d.between(300, 4000)
		s.Calm = s.Storm / d.between(1.5, 6)
	case s.Healthy:
		s.Storm = s.Storm * d.between(0.7, 1)
		s.Calm = s.Storm
	case w.StormWait > 0: // the load stays, and the capacity falls under it
		s.Storm = d.between(1.2, 10)
		s.Calm = s.Storm
		w.StormWait = scale(w.Wait, s.Storm/d.between(0.5, 0.8)).Round(ms / 10)
	default:
		s.Calm, s.Storm = d.between(0.3, 0.7), d.between(1.2, 10)
	}
	if s.Critical > 0 { // critical requests alone must fit
		s.Critical = min(d.between(0.3, 0.6)/s.Storm, 0.3)
	}
}
