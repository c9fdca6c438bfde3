// Command cluster checks how closely four processes keep to one shared limit,
// also while the store is killed, paused or cut off, and prints a Markdown
// table. It starts redis-server and etcd from PATH, on loopback. A full run
// takes about three minutes, and exits with status 1 if a case fails.
//
//	go run ./cluster
//	go run ./cluster -modes leased,etcd -cases skewed,kill
//
// The package's benchmarks compare decisions per second with redis_rate.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

const (
	limit   = 10_000 // per second, with a burst of as many
	offered = 2 * limit
	// warmUp spends the burst, so that the measured span shows the rate.
	warmUp = 2 * time.Second
)

func main() {
	const allModes, allCases = "exact,leased,etcd", "even,skewed,kill,pause,cut"
	modes := flag.String("modes", allModes, "modes to run")
	cases := flag.String("cases", allCases, "cases to run; all but even have 90/10 demand")
	span := flag.Duration("span", 10*time.Second, "measured time of even and skewed")
	outage := flag.Duration("outage", 3*time.Second, "length of the outage in kill, pause and cut")
	worker := flag.Bool("worker", false, "be one of the four processes (used by the command itself)")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := errors.Join(among(*modes, allModes), among(*cases, allCases))
	switch {
	case err != nil:
	case min(*span, *outage) < time.Second || max(*span, *outage) > 10*time.Minute:
		err = errors.New("-span and -outage must be from 1s to 10m")
	case *worker:
		err = work(os.Stdin, os.Stdout)
	default:
		err = runAll(ctx, strings.Split(*modes, ","), strings.Split(*cases, ","), *span, *outage)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func among(chosen, known string) error {
	for name := range strings.SplitSeq(chosen, ",") {
		if !slices.Contains(strings.Split(known, ","), name) {
			return fmt.Errorf("%q is not one of %s", name, known)
		}
	}
	return nil
}

func runAll(ctx context.Context, modes, cases []string, span, outage time.Duration) error {
	fmt.Printf("Four processes share %d/s and are asked for %d/s.\n\n", limit, offered)
	fmt.Println("| Mode | Case | Asked/s | Admitted, against the limit | In the outage | Slowest decision | Back after | Fallbacks | Verdict |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|---|")
	failed := 0
	for _, mode := range modes {
		for _, name := range cases {
			t := trial{mode: mode, name: name, span: span}
			if name != "even" && name != "skewed" {
				t.outage, t.span = outage, beforeOutage+outage+afterOutage
			}
			o, err := t.run(ctx)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", mode, name, err)
			}
			row, ok := t.judge(o)
			if fmt.Println(row); !ok {
				failed++
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d cases missed their targets", failed)
	}
	return nil
}
