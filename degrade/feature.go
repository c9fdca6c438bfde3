package degrade

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"
)

// FeatureConfig says when a [Feature] is off. A zero field means its default.
type FeatureConfig struct {
	// OffAt is the lowest level at which the feature is off. Default [Light], which
	// is also what [None] means here; [Never] leaves only DependsOn.
	OffAt Level

	// DependsOn names the guards whose open breaker switches the feature off.
	DependsOn []string

	// Recovery is how long the feature takes to go from off to fully on. Default 5 s.
	Recovery time.Duration
}

// Validate returns an error that names every field with a bad value.
func (c FeatureConfig) Validate() error {
	var errs []error
	if c.OffAt > Never {
		errs = append(errs, fmt.Errorf("degrade: OffAt is %d: want Light, Heavy, Severe or Never", uint8(c.OffAt)))
	}
	for i, name := range c.DependsOn {
		if strings.TrimSpace(name) == "" {
			errs = append(errs, fmt.Errorf("degrade: DependsOn[%d] is blank: want a guard's name", i))
			break
		}
	}
	return errors.Join(append(errs, checkDuration("Recovery", c.Recovery))...)
}

// allOff is the whole of the calls in Feature.withheld's fixed point: as fine as a
// float64 can hold exactly.
const allOff = 1 << 53

// Feature is a switch for optional work. It goes off at once and comes back
// gradually, so that its return is not a storm of its own. It is safe for
// concurrent use, with one goroutine calling [Feature.Step].
type Feature struct {
	withheld atomic.Uint64 // the share of calls that are told no, out of allOff
}

// NewFeature returns a feature that is fully on.
func NewFeature() *Feature { return new(Feature) }

// Enabled reports whether to do the optional work this time. While the feature is
// coming back the answer is random, so ask once for each request.
func (f *Feature) Enabled() bool {
	withheld := f.withheld.Load()
	return withheld == 0 || withheld != allOff && rand.Uint64N(allOff) >= withheld
}

// Share returns the share of calls for which Enabled is true, from 0 to 1.
func (f *Feature) Share() float64 { return 1 - float64(f.withheld.Load())/allOff }

// Step switches the feature off if level has reached cfg.OffAt or a dependency is
// down, and otherwise brings it back by elapsed's part of cfg.Recovery.
func (f *Feature) Step(elapsed time.Duration, cfg FeatureConfig, level Level, dependencyDown bool) {
	var next uint64
	withheld := f.withheld.Load()
	if dependencyDown || min(level, Severe) >= cmp.Or(cfg.OffAt, Light) {
		next = allOff
	} else {
		recovery := cmp.Or(max(cfg.Recovery, 0), 5*time.Second)
		part := float64(min(max(elapsed, 0), recovery)) / float64(recovery)
		// Rounding up makes steps that add up to Recovery end at exactly zero.
		next = withheld - min(uint64(math.Ceil(part*allOff)), withheld)
	}
	if next != withheld { // a needless store would cost every reader a cache miss
		f.withheld.Store(next)
	}
}
