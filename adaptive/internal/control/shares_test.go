package control

import (
	"math"
	"slices"
	"testing"

	"github.com/spillway-go/spillway/sampler"
)

func TestFairShareServesTheModestFully(t *testing.T) {
	demands := append(slices.Repeat([]float64{10}, 9), 810)
	// Nine tenths of 300 are shared out, and the nine modest tenants take 90.
	if fair := FairShare(demands, 300); math.Abs(fair-180) > 1 {
		t.Errorf("fair share %.1f, want 180", fair)
	}
	if fair := FairShare([]float64{0, 0}, 0); fair != 0 {
		t.Errorf("fair share of nothing is %v", fair)
	}
}

func steadyDemand(perSecond map[int]float64) *Demand {
	var d Demand
	var offered [sampler.Classes]float64
	for class, rate := range perSecond {
		offered[class] = rate / 10
	}
	for range 100 {
		d.Step(&offered, 0.1)
	}
	return &d
}

func TestOneClassAloneGetsTheWholeWindow(t *testing.T) {
	d := steadyDemand(map[int]float64{normalClass: 3000})
	if reserve := d.Reserve(1000, 1); reserve[normalClass] != 0 {
		t.Errorf("reserve %v", reserve)
	}
	if size, reserve := d.Overdraft(10, 0.01); size != 10 || reserve[normalClass] != 0 {
		t.Errorf("size %d, reserve %v", size, reserve)
	}
}

func TestHigherClassesKeepRoom(t *testing.T) {
	const lowClass = 3
	d := steadyDemand(map[int]float64{lowClass: 500, normalClass: 2400, criticalClass: 600})
	reserve := d.Reserve(1000, 1)
	if reserve[criticalClass] != 0 || reserve[normalClass] < 90 || reserve[normalClass] > 105 || reserve[lowClass] <= reserve[normalClass] {
		t.Errorf("reserve %v", reserve)
	}
	size, reserve := d.Overdraft(10, 0.01)
	if size-reserve[normalClass] != 10 || size-reserve[criticalClass] < 17 || size-reserve[lowClass] != 1 {
		t.Errorf("size %d, reserve %v", size, reserve)
	}
}
