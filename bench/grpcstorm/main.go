// Command grpcstorm runs the storms of the overload benchmark over gRPC, against
// an unguarded server and one behind grpcguard with default settings.
//
//	go run ./grpcstorm
//	go run ./grpcstorm -scenarios cpu -guards spillway -calm 1s -storm 5s -trace
//
// The method is that of ./overload, except that all calls share a few HTTP/2
// connections and tell the server their deadline.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

const spillway = "spillway"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "grpcstorm:", err)
		os.Exit(1)
	}
}

func run() error {
	if spec, ok := storm.ServerSpec(); ok {
		return serve(spec)
	}
	rig := storm.NewRig()
	scenarioList := flag.String("scenarios", "cpu,pool", "`names` of standard scenarios, with commas between")
	guardList := flag.String("guards", "none,spillway", "guard `names`, with commas between")
	runs := flag.Int("runs", 1, "take the median of `N` runs")
	conns := flag.Int("conns", 8, "connections that the calls share")
	flag.DurationVar(&rig.Calm, "calm", rig.Calm, "length of the calm before and after the storm")
	flag.DurationVar(&rig.Storm, "storm", rig.Storm, "length of the storm")
	flag.BoolVar(&rig.Trace, "trace", false, "print each run's timeline, with Spillway's decisions, to standard error")
	flag.Parse()

	guards := strings.Fields(strings.ToLower(strings.ReplaceAll(*guardList, ",", " ")))
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %.40q: name scenarios with -scenarios", flag.Arg(0))
	case len(guards) == 0 || slices.ContainsFunc(guards, func(g string) bool { return g != spillway && g != storm.Unguarded }):
		return errors.New("-guards must name none, spillway or both")
	case *runs < 1 || *runs > 1000 || *conns < 1 || *conns > 1000:
		return errors.New("-runs and -conns must be from 1 to 1000")
	case rig.Calm < 0 || rig.Storm < 100*time.Millisecond || max(rig.Calm, rig.Storm) > time.Hour:
		return errors.New("-calm must be from 0s to 1h, and -storm from 100ms to 1h")
	}
	var scenarios []storm.Scenario
	for name := range strings.SplitSeq(*scenarioList, ",") {
		s, err := storm.Find(name)
		if err != nil || !slices.Contains(storm.Standard(), s) {
			return fmt.Errorf("-scenarios: %.40q is not a standard scenario, such as cpu or pool", name)
		}
		scenarios = append(scenarios, s)
	}

	pool := &connections{size: *conns}
	rig.NewClient = pool.client
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	fmt.Println("| Scenario | Guard | Goodput % | Settled p99 ms | Storm p99 ms | After % | CPU % | Capacity /s | Lag ms | Verdict |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|---|")
	for _, s := range scenarios {
		results, err := measure(ctx, rig, s, guards, *runs)
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
		for _, guard := range guards {
			r := storm.Median(results[guard])
			fmt.Printf("| %s | %s | %s | %s | %s | %s | %s | %s → %s | %s | %s |\n", s.Name, guard,
				figure(r.Goodput), figure(r.SettledP99), figure(r.StormP99), figure(r.Recovered), figure(r.CPU),
				figure(r.CapacityBefore), figure(r.CapacityAfter), figure(r.LagP99), verdict(s, guard, r))
		}
	}
	return nil
}

// measure has the guards take turns, with capacity measured between the runs.
func measure(ctx context.Context, rig *storm.Rig, s storm.Scenario, guards []string, runs int) (map[string][]storm.Result, error) {
	capacity, err := rig.Capacity(ctx, s)
	if err != nil {
		return nil, err
	}
	results := map[string][]storm.Result{}
	for run := range uint64(runs) {
		for _, guard := range guards {
			recording, err := rig.Run(ctx, s, guard, capacity, run+1)
			if err == nil && s.CPUBound() {
				capacity, err = rig.Capacity(ctx, s)
			}
			if err != nil {
				return nil, err
			}
			if rig.Trace {
				trace(s.Name+" behind "+guard, recording.Timeline())
			}
			results[guard] = append(results[guard], recording.Result(capacity))
		}
	}
	return results, nil
}

func trace(title string, ticks []storm.Tick) {
	fmt.Fprintln(os.Stderr, title)
	for _, t := range ticks {
		fmt.Fprintf(os.Stderr, "%6v offered %5.0f, served %5.0f, refused %5.0f, late %5.0f, lost %4.0f, p99 %s ms, CPU %s%%\n",
			t.From, t.Offered, t.Served, t.Refused, t.Late, t.Lost, figure(t.P99), figure(t.CPU))
		for _, line := range t.Log {
			fmt.Fprintln(os.Stderr, "       |", line)
		}
	}
}

func verdict(s storm.Scenario, guard string, r storm.Result) string {
	switch {
	case r.Unsent > 0:
		return fmt.Sprintf("void: the generator left %.0f calls unsent", r.Unsent)
	case guard != spillway:
		return ""
	case r.Goodput < s.Target:
		return fmt.Sprintf("**MISSES** goodput ≥ %g%%", s.Target)
	case r.Protected < s.ProtectedTarget && s.ProtectedTarget > 0:
		return fmt.Sprintf("**MISSES** %s: %s%% < %g%%", s.Protected(), figure(r.Protected), s.ProtectedTarget)
	}
	return fmt.Sprintf("meets goodput ≥ %g%%", s.Target)
}

// figure rounds down, so that a miss never reads as its target.
func figure(v float64) string {
	if v == storm.None {
		return "–"
	}
	return fmt.Sprint(math.Floor(v*10) / 10)
}
