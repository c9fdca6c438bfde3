package stripe_test

import (
	"fmt"
	"sync/atomic"

	"github.com/spillway-go/spillway/internal/stripe"
)

func ExampleSet() {
	type line struct {
		calls atomic.Int64
		_     [56]byte
	}
	var set stripe.Set[line]
	set.At(stripe.Index()).calls.Add(1)
	set.Spread()
	set.At(stripe.Index()).calls.Add(1)

	var total int64
	for l := range set.All {
		total += l.calls.Load()
	}
	fmt.Println(total)
	// Output: 2
}
