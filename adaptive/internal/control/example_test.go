package control_test

import (
	"fmt"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/sampler"
)

// A dependency is sent 1,000 calls a second, and answers 503 to half of them.
func ExampleLaw() {
	var (
		law     control.Law
		traffic sampler.Totals
		d       control.Decision
	)
	traffic.Admitted[0], traffic.Ended[sampler.Success], traffic.Ended[sampler.Overload] = 20, 10, 10
	for range 10 {
		d = law.Step(control.Targets{}, control.Sample{Elapsed: control.Tick, Traffic: &traffic})
	}
	fmt.Printf("%.0f/s, for %s\n", d.Threshold, d.ThresholdReason.Cause)
	// Output: 515/s, for errors
}
