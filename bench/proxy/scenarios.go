package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/spillway-go/spillway/internal/storm"
)

// serveWorkload is the unguarded upstream. The proxy has to start first, so a
// Spec's guard is the address at which it expects to find the upstream.
func serveWorkload(spec storm.Spec) error {
	server := &http.Server{Handler: storm.NewWorkload(spec), ErrorLog: log.New(io.Discard, "", 0)}
	if spec.Guard == storm.Unguarded {
		return storm.Serve(server.Serve)
	}
	expected, err := net.Listen("tcp", spec.Guard)
	if err != nil {
		return err
	}
	return storm.Serve(func(net.Listener) error { return server.Serve(expected) })
}

func (s *settings) playScenarios(ctx context.Context, scenarios []storm.Scenario) error {
	rig := storm.NewRig()
	rig.Calm, rig.Storm = s.calm, s.storm
	fmt.Printf("Median of %d runs: %v calm, %v storm. Capacity is the upstream's own, without a proxy beside it.\n\n", s.runs, s.calm, s.storm)
	fmt.Println("| Scenario | Goodput % | Settled p99 ms | Storm p99 ms | Late % | Failed % | Recovered % | Upstream CPU % | Capacity /s | Generator lag p99 ms | Unsent |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, scenario := range scenarios {
		results := make([]storm.Result, s.runs)
		for i := range results {
			var err error
			if results[i], err = s.play(ctx, rig, scenario, s.seed+uint64(i)); err != nil {
				return err
			}
		}
		r := storm.Median(results)
		fmt.Printf("| %s |", scenario.Name)
		for _, figure := range []float64{r.Goodput, r.SettledP99, r.StormP99, r.Late, r.Failed, r.Recovered, r.CPU, r.CapacityBefore, r.LagP99, r.Unsent} {
			if figure == storm.None {
				fmt.Print(" – |")
			} else {
				fmt.Printf(" %.1f |", figure)
			}
		}
		fmt.Println()
	}
	fmt.Println()
	return nil
}

func (s *settings) play(ctx context.Context, rig *storm.Rig, scenario storm.Scenario, seed uint64) (storm.Result, error) {
	before, err := rig.Capacity(ctx, scenario)
	if err != nil {
		return storm.Result{}, err
	}
	upstream, err := freeAddress()
	if err != nil {
		return storm.Result{}, err
	}
	proxy, stop, err := s.startProxy(ctx, s.nice, upstream, s.spillway, "proxy")
	if err != nil {
		return storm.Result{}, err
	}
	rig.NewClient = func(_ string, scenario storm.Scenario) storm.Client { return storm.NewHTTPClient(proxy, scenario) }
	recording, err := rig.Run(ctx, scenario, upstream, before, seed)
	rig.NewClient = storm.NewHTTPClient
	stop()
	if err != nil {
		return storm.Result{}, err
	}
	after, err := rig.Capacity(ctx, scenario)
	if err != nil {
		return storm.Result{}, err
	}
	return recording.Result(after), nil
}
