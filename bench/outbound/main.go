// Command outbound calls troubled dependencies through Spillway and through four
// circuit breakers, all with default settings, and judges each by the same targets.
//
//	go run ./outbound
//	go run ./outbound -guards spillway -scenarios rate,hang -trace
//	go run ./outbound -list
//
// Dependencies are net/http servers on loopback, in this process. Arrivals are
// open-loop Poisson, and callers give up one second after they meant to call.
// The peers count every error and every status but 200 as a failure.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/zeromicro/go-zero/core/logx"
)

func main() {
	logx.Disable() // go-zero would log to standard output
	if err := run(os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "outbound:", err)
		os.Exit(1)
	}
}

type options struct {
	scenarios      []scenario
	guards         []guard
	runs, parallel int
	seed           uint64
	trace, list    bool
}

func parseFlags(args []string, usage io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("outbound", flag.ContinueOnError)
	flags.SetOutput(usage)
	scenarioList := flags.String("scenarios", "all", "scenario `names`, or their first words such as rate, with commas between")
	guardList := flags.String("guards", "all", "guard `names` with commas between: spillway, gobreaker, failsafe-go, go-zero, aegis")
	flags.IntVar(&o.runs, "runs", 1, "show the median of `N` runs")
	flags.IntVar(&o.parallel, "parallel", 2, "runs at a time; the chain always runs alone")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the arrivals")
	flags.BoolVar(&o.trace, "trace", false, "print each run's timeline, with Spillway's decisions, to standard error")
	flags.BoolVar(&o.list, "list", false, "run nothing: describe the scenarios")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %.40q: name scenarios with -scenarios", flags.Arg(0))
	case o.runs < 1 || o.runs > 100:
		return o, errors.New("-runs must be from 1 to 100")
	case o.parallel < 1 || o.parallel > 8:
		return o, errors.New("-parallel must be from 1 to 8")
	}
	if o.scenarios, err = pick("-scenarios", *scenarioList, scenarios(), func(s scenario) string { return s.name }); err != nil {
		return o, err
	}
	o.guards, err = pick("-guards", *guardList, guards(), func(g guard) string { return g.name })
	return o, err
}

// pick returns the items that list names, in their own order.
func pick[T any](flagName, list string, items []T, nameOf func(T) string) (picked []T, err error) {
	chosen := make([]bool, len(items))
	for word := range strings.SplitSeq(strings.ToLower(list), ",") {
		word = strings.TrimSpace(word)
		var others []string
		for i, item := range items {
			if name := nameOf(item); word == "all" || strings.HasPrefix(name+"-", word+"-") {
				chosen[i] = true
			} else {
				others = append(others, name)
			}
		}
		if len(others) == len(items) {
			return nil, fmt.Errorf("%s: %.40q is not one of %s", flagName, word, strings.Join(others, ", "))
		}
	}
	for i, item := range items {
		if chosen[i] {
			picked = append(picked, item)
		}
	}
	return picked, nil
}

func run(args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range o.scenarios {
			fmt.Fprintf(stdout, "%-13s %s\n", s.name, s.about)
		}
		return nil
	}
	rows, err := measure(o, stderr)
	writeTables(stdout, rows)
	return err
}

// measure returns a row for each scenario and guard, with the runs that finished.
func measure(o options, progress io.Writer) ([]*row, error) {
	var (
		rows    []*row
		errs    []error
		mu      sync.Mutex
		running sync.WaitGroup
		turns   = make(chan struct{}, o.parallel)
	)
	for _, s := range o.scenarios {
		for _, g := range o.guards {
			r := &row{scenario: s, guard: g.name}
			rows = append(rows, r)
			for n := range uint64(o.runs) {
				if s.alone {
					running.Wait()
				}
				turns <- struct{}{}
				running.Go(func() {
					defer func() { <-turns }()
					t := newTrial(g, o.seed+n)
					figures, err := s.run(t)
					t.close()
					mu.Lock()
					defer mu.Unlock()
					if err != nil {
						errs = append(errs, fmt.Errorf("%s with %s: %w", s.name, g.name, err))
						return
					}
					figures = append(figures, figure{name: "Lag ms", value: t.calls.lagP99()})
					r.runs = append(r.runs, figures)
					fmt.Fprintf(progress, "%s with %s: %s\n", s.name, g.name, verdict([][]figure{figures}))
					if o.trace {
						t.writeTimeline(progress)
					}
				})
			}
		}
	}
	running.Wait()
	return rows, errors.Join(errs...)
}
