package control

import (
	"math"

	"github.com/spillway-go/spillway/sampler"
)

// FairShare returns the demand above which a tenant counts as heavy: the level
// at which equal shares, with the modest fully served, use up what can be
// served. With nothing refused it still sets the heaviest apart, so that they
// are known when a storm begins.
func FairShare(demands []float64, served float64) float64 {
	var total float64
	for _, d := range demands {
		total += d
	}
	capacity := min(0.9*served, 0.75*total)
	var level float64
	// Each round spreads what is left over those who want more; a few suffice.
	for range 8 {
		left, hungry := capacity, 0.0
		for _, d := range demands {
			left -= min(d, level)
			if d > level {
				hungry++
			}
		}
		if hungry == 0 || left <= capacity/1000 {
			break
		}
		level += left / hungry
	}
	return level
}

// Demand follows how much each class asks for, so that a threshold can keep
// room for the higher ones. The zero value is ready to use.
type Demand struct{ recent, lasting [sampler.Classes]average }

// Step takes the calls that each class offered in the given seconds.
func (d *Demand) Step(offered *[sampler.Classes]float64, seconds float64) {
	for class, n := range offered {
		d.recent[class].add(n, seconds, 0.1)
		d.lasting[class].add(n, seconds, 1)
	}
}

// Reserve returns how much of a window, of count calls in the given seconds,
// each class must leave to those above it.
func (d *Demand) Reserve(count int, seconds float64) (reserve [sampler.Classes]int) {
	var recent, lasting float64
	for class := sampler.Classes - 1; class >= 0; class-- {
		reserve[class] = int(min(cushion(recent, lasting, seconds), 0.6*float64(count)))
		recent += d.recent[class].rate
		lasting += d.lasting[class].rate
	}
	return reserve
}

// Overdraft is Reserve for a window that is too small to set room aside in. The
// window grows to the returned size instead. The class in which the threshold
// runs out may fill it only to count, those above it further, and those below
// it get in only when it is empty.
func (d *Demand) Overdraft(count int, seconds float64) (size int, reserve [sampler.Classes]int) {
	var recent, lasting float64
	size = count
	for class := sampler.Classes - 1; class >= 0; class-- {
		if recent*seconds > float64(count) {
			reserve[class] = size - 1
			continue
		}
		// A class without traffic makes no room for those above it.
		if d.lasting[class].rate > 0.01 {
			size = count + int(math.Ceil(cushion(recent, lasting, seconds)))
		}
		reserve[class] = size - count
		recent += d.recent[class].rate
		lasting += d.lasting[class].rate
	}
	return size, reserve
}

// cushion is the room that calls at these rates need in a window of the given
// seconds. Steady demand takes the room that its own old calls give up, so only
// its growth and its scatter, by four standard deviations, need any. With three,
// a long window refuses one in a hundred of them.
func cushion(recent, lasting, seconds float64) float64 {
	calls := max(recent, lasting) * seconds
	if max(recent, lasting) < 0.01 {
		return 0
	}
	return 4*math.Sqrt(calls) + max(recent-lasting, 0)*min(seconds, 1)
}
