package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/metrics"
)

func ExampleNewCollector() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(rt)) // serve it with promhttp.HandlerFor

	if p, err := rt.Outbound("inventory").Acquire(context.Background()); err == nil {
		p.Done(nil)
	}
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(families[0].GetName(), families[0].GetMetric()[0].GetCounter().GetValue())
	// Output: spillway_admitted_total 1
}

// Each runtime in a registry needs its own value of one more label.
func ExampleNewCollector_twoRuntimes() {
	registry := prometheus.NewRegistry()
	for _, name := range []string{"shop", "billing"} {
		rt, err := adaptive.New(adaptive.Config{})
		if err != nil {
			log.Fatal(err)
		}
		defer rt.Close()
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"runtime": name}, registry)
		fmt.Println(labelled.Register(metrics.NewCollector(rt)))
	}
	// Output:
	// <nil>
	// <nil>
}
