package adaptive

import (
	"sync/atomic"

	"github.com/spillway-go/spillway/internal/stripe"
	"github.com/spillway-go/spillway/sampler"
)

// refusalCounts is by reason and class.
type refusalCounts [Reasons][sampler.Classes]uint64

type refusalStripes = stripe.Set[[Reasons][sampler.Classes]atomic.Uint64]

// refusals counts a guard's refused calls. It takes no memory before the first.
type refusals struct {
	stripes atomic.Pointer[refusalStripes]
}

func (r *refusals) count(reason Reason, class int) {
	if !r.any() {
		r.stripes.CompareAndSwap(nil, new(refusalStripes))
	}
	r.stripes.Load().At(stripe.Index())[reason][class].Add(1)
}

func (r *refusals) any() bool { return r.stripes.Load() != nil }

// spread keeps the cores that refuse a storm off each other's cache lines.
func (r *refusals) spread() {
	if r.any() {
		r.stripes.Load().Spread()
	}
}

func (r *refusals) addTo(counts *refusalCounts) {
	if !r.any() {
		return
	}
	for s := range r.stripes.Load().All {
		for reason := range s {
			for class := range s[reason] {
				counts[reason][class] += s[reason][class].Load()
			}
		}
	}
}

func (r *refusals) byPriority() (sums [Reasons]ByPriority) {
	var counts refusalCounts
	r.addTo(&counts)
	for reason := range counts {
		sums[reason] = byPriority(&counts[reason])
	}
	return sums
}
