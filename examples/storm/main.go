// Command storm overloads a real HTTP server on loopback twice, first bare and
// then behind Spillway with no configuration, and draws what callers got.
//
//	go run ./examples/storm
//
// It takes about 25 seconds. The server is this program again, in a process of
// its own; protect shows all that Spillway adds to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/internal/storm"
)

const guarded = "spillway"

func protect(h http.Handler) (http.Handler, error) {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		return nil, err
	}
	return httpguard.Handler(rt.Inbound("api"), h, httpguard.Config{}), nil
}

func main() {
	var err error
	if spec, ok := storm.ServerSpec(); ok {
		err = serve(spec)
	} else {
		err = demonstrate()
	}
	if errors.Is(err, context.Canceled) {
		os.Exit(130) // as a shell reports Ctrl-C
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "storm:", err)
		os.Exit(1)
	}
}

func serve(spec storm.Spec) (err error) {
	var h http.Handler = storm.NewWorkload(spec)
	if spec.Guard == guarded {
		if h, err = protect(h); err != nil {
			return err
		}
	}
	return storm.ServeHTTP(h)
}

// scenario returns a CPU storm that needs no more than the given connections.
// Each caller holds one until it gives up, so where descriptors are scarce the
// requests are dearer and fewer.
func scenario(cores, connections int) storm.Scenario {
	const (
		load     = 3
		headroom = 1.25 // for the randomness of arrivals
	)
	fits := math.Ceil(load * headroom * float64(cores) * float64(storm.GiveUp.Milliseconds()) / float64(connections))
	cost := time.Duration(max(4, fits)) * time.Millisecond
	return storm.Scenario{Name: "cpu", Work: storm.Work{CPU: cost, Sigma: 0.25}, Calm: 0.5, Storm: load}
}

func demonstrate() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	rig := storm.NewRig()
	rig.Calm, rig.Storm = 2*time.Second, 7*time.Second
	s := scenario(rig.Cores, storm.MaxConnections())
	fmt.Printf("A net/http server on loopback spends %v of CPU on each request (GOMAXPROCS %d).\n", s.Work.CPU, rig.Cores)
	capacity, err := rig.Capacity(ctx, s)
	if err != nil {
		return errors.Join(err, ctx.Err())
	}
	fmt.Printf("It can answer %.0f a second. For %v it is sent %g times that.\nCallers give up after %v.\n", capacity, rig.Storm, s.Storm, storm.GiveUp)
	if s.Starved(capacity, rig.Cores) {
		fmt.Println("Other programs are using the CPU, so the figures below will be rough.")
	}

	screen := screen{out: os.Stdout, color: wantsColor(os.Stdout), peak: capacity * s.Storm}
	rig.OnTick = screen.tick
	var results []storm.Result
	for _, run := range []struct{ guard, title string }{{storm.Unguarded, "Without Spillway"}, {guarded, "With Spillway, no configuration"}} {
		screen.heading(run.title)
		recording, err := rig.Run(ctx, s, run.guard, capacity, 1)
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		results = append(results, recording.Result(capacity))
	}
	screen.comparison(results[0], results[1])
	return nil
}
