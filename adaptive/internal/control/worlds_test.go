package control

import (
	"fmt"
	"math"
	"math/rand/v2"
)

// storms are the bottlenecks that the benchmark measures on real servers.
func storms() []world {
	return []world{
		{name: "pool", calm: 400, storm: 2400, wait: 0.02, sigma: 0.25, pool: 16},
		{name: "slowdown", calm: 1120, storm: 1120, wait: 0.01, stormWait: 0.04, sigma: 0.25, pool: 16},
		{name: "thrash", calm: 200, storm: 1200, wait: 0.02, sigma: 0.25, thrash: 8},
		{name: "cold", calm: 200, storm: 1200, wait: 0.01, sigma: 0.25, pool: 4, cold: true},
	}
}

// lookalikes are healthy, and resemble storms.
func lookalikes() []world {
	return []world{
		{name: "ok-wide", calm: 450, storm: 1500, wait: 0.3, sigma: 0.25},
		{name: "ok-shift", calm: 800, storm: 800, wait: 0.02, stormWait: 0.12, sigma: 0.25},
		{name: "ok-bursty", calm: 480, storm: 480, wait: 0.02, sigma: 1, pool: 16, clump: 10},
	}
}

// vary returns the same kind of world with other numbers.
func (w world) vary(seed uint64) world {
	r := rand.New(rand.NewPCG(seed, uint64(len(w.name))))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	for {
		v := w
		v.wait = between(0.005, 0.06)
		if w.stormWait > 0 || w.clump > 0 {
			v.wait = between(0.004, 0.025)
		}
		v.pool, v.thrash = min(w.pool, 1)*int(between(2, 201)), min(w.thrash, 1)*int(between(2, 201))
		capacity := float64(v.pool+v.thrash) / v.wait
		switch {
		case w.name == "ok-wide":
			v.wait, v.storm = between(0.1, 0.35), between(300, 4000)
			v.calm = v.storm / between(1.5, 6)
		case w.name == "ok-shift":
			v.stormWait, v.storm = between(2*v.wait, min(15*v.wait, 0.35)), between(100, 3000)
			v.calm, v.sigma = v.storm, between(0.1, 0.35)
		case w.clump > 0:
			v.clump, v.storm = int(between(2, float64(min(v.pool, 30)+1))), capacity*between(0.42, 0.6)
			v.calm = v.storm
		case w.stormWait > 0:
			load := between(0.5, 0.8)
			v.storm, v.stormWait = capacity*load, v.wait*between(1.2, 10)/load
			v.calm = v.storm
		default:
			v.calm, v.storm = capacity*between(0.3, 0.7), capacity*between(1.2, 10)
		}
		if v.storm <= 8000 {
			v.name = fmt.Sprintf("%s/%d %.0f→%.0f/s %.1f→%.1fms n=%d clump=%d",
				w.name, seed, v.calm, v.storm, 1000*v.wait, 1000*v.stormWait, v.pool+v.thrash, v.clump)
			return v
		}
	}
}

// limitedTo fails what is over a rate, counted by a token bucket of a tenth of a second.
func limitedTo(rate float64) func(*rand.Rand, float64) bool {
	var tokens, last float64
	return func(_ *rand.Rand, now float64) bool {
		tokens, last = min(tokens+(now-last)*rate, rate/10), now
		if tokens < 1 {
			return true
		}
		tokens--
		return false
	}
}

// limitedEachSecond fails what is over a count in each whole second.
func limitedEachSecond(count float64) func(*rand.Rand, float64) bool {
	var used, second float64
	return func(_ *rand.Rand, now float64) bool {
		if math.Floor(now+0.37) != second {
			used, second = 0, math.Floor(now+0.37)
		}
		used++
		return used > count
	}
}

// failing fails a share of calls, whatever the load.
func failing(share float64) func(*rand.Rand, float64) bool {
	return func(r *rand.Rand, _ float64) bool { return r.Float64() < share }
}

// shiftingMix is two routes on one pool, the slow one's share moving over the storm.
func shiftingMix(fast, slow, from, to, load float64) world {
	mean := func(progress float64) float64 { return fast + (slow-fast)*(from+(to-from)*progress) }
	w := world{name: "mix", pool: 16, sigma: 0.25, calm: 8 / mean(max(0, math.Copysign(1, to-from)))}
	w.load = func(progress float64) float64 { return load * 16 / mean(progress) }
	w.work = func(r *rand.Rand, progress float64) (float64, bool) {
		if r.Float64() < from+(to-from)*progress {
			return slow, true
		}
		return fast, true
	}
	w.capacity = 16 * math.Log(mean(1)/mean(0)) / (mean(1) - mean(0))
	return w
}
