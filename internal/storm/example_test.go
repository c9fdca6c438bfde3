package storm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spillway-go/spillway/internal/storm"
)

func Example() {
	if spec, ok := storm.ServerSpec(); ok {
		// Wrap the workload in whatever spec.Guard names.
		if err := storm.ServeHTTP(storm.NewWorkload(spec)); err != nil {
			log.Fatal(err)
		}
		return
	}

	ctx, rig, scenario := context.Background(), storm.NewRig(), storm.Standard()[0]
	capacity, err := rig.Capacity(ctx, scenario)
	if err != nil {
		log.Fatal(err)
	}
	recording, err := rig.Run(ctx, scenario, storm.Unguarded, capacity, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("goodput %.0f%%\n", recording.Result(capacity).Goodput)
}

func ExampleFind() {
	scenario, err := storm.Find("slowdown")
	fmt.Println(scenario, err)
	// Output: 10ms wait, 40ms in the storm, pool of 16, 2.80× → 2.80× <nil>
}
