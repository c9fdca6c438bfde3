// Command overload puts Spillway and its peers in front of a real server, runs
// storms and healthy traffic against each, and judges Spillway by its targets.
//
//	go run ./overload                      # everything: prints the table, writes the chart
//	go run ./overload -out runs.jsonl -scenarios cpu,pool -guards spillway -runs 3
//	go run ./overload -out runs.jsonl -report
//	go run ./overload -guards spillway -variants 2 -seed 7
//	go run ./overload -scenarios thrash -guards spillway -calm 1s -storm 3s -trace -step 100ms
//	go run ./overload -scenarios all -guards spillway-full
//	go run ./overload -scenarios fresh-conn -guards spillway,fixed-all
//	go run ./overload -list
//
// The server is a net/http server in its own process, at low priority. Arrivals
// are Poisson over keep-alive loopback connections, with a new connection
// whenever none is idle. Callers give up one second after they meant to send,
// and latency counts from then too. Capacity is what the unguarded server
// completes in a closed loop.
//
// go-zero and aegis watch the CPU of the whole machine or container. On a
// larger machine than the server's -cores, run this in a container of that size
// or they will never see an overload.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/zeromicro/go-zero/core/logx"

	"github.com/spillway-go/spillway/internal/storm"
)

func main() {
	// go-zero logs every refusal, which would cost it goodput, and on import it
	// starts to log to standard output.
	logx.Disable()

	if err := run(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "overload:", err)
		os.Exit(1)
	}
}

func run() error {
	if spec, ok := storm.ServerSpec(); ok {
		return serve(spec)
	}
	rig := storm.NewRig()
	o, err := parseFlags(os.Args[1:], rig, os.Stderr)
	if err != nil {
		return err
	}
	if o.list {
		for _, s := range o.scenarios {
			fmt.Printf("%-18s %s\n", s.Name, s)
		}
		return nil
	}

	var records []record
	if o.report {
		records, err = loadRecords(o.out)
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		records, err = measure(ctx, rig, o)
	}
	// What was measured before an error or an interrupt is still shown.
	groups := summarize(records, o.runs)
	if len(groups) > 0 {
		fmt.Print(table(groups))
	}
	if err != nil || o.chart == "" {
		return err
	}
	return writeChart(o.chart, groups)
}

type options struct {
	scenarios    []storm.Scenario
	guards       []string
	runs         int
	seed         uint64
	out, chart   string
	report, list bool
}

// parseFlags reads the command line into options, and into rig.
func parseFlags(args []string, rig *storm.Rig, usage io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("overload", flag.ContinueOnError)
	flags.SetOutput(usage)
	scenarios := flags.String("scenarios", "standard", "scenario `names` with commas between, or standard, extra or all")
	guardList := flags.String("guards", "all", "guard `names` with commas between, or all (Spillway, none and peers), peers or fixed-all: "+strings.Join(guardNames(), ", "))
	variants := flags.Int("variants", 0, "run `N` seeded variants of each scenario in its place")
	flags.IntVar(&o.runs, "runs", 1, "take the median of `N` runs; with -report, of the last N saved, or else of all")
	flags.Uint64Var(&o.seed, "seed", 1, "seed of the arrivals and the variants")
	flags.DurationVar(&rig.Calm, "calm", rig.Calm, "length of the calm before and after the storm")
	flags.DurationVar(&rig.Storm, "storm", rig.Storm, "length of the storm")
	flags.DurationVar(&rig.Measure, "measure", rig.Measure, "length of a capacity measurement")
	flags.IntVar(&rig.Cores, "cores", rig.Cores, "the server's GOMAXPROCS")
	flags.BoolVar(&rig.Trace, "trace", false, "print each run's timeline, with Spillway's decisions, to standard error")
	flags.DurationVar(&rig.Step, "step", rig.Step, "resolution of -trace")
	flags.StringVar(&o.out, "out", "", "append each finished run to this `file` of JSON lines")
	flags.BoolVar(&o.report, "report", false, "run nothing: print the table and write the chart from the -out file")
	flags.StringVar(&o.chart, "chart", "../docs/storm.svg", "where to write the chart; unless given, only -report and a full run write it")
	flags.BoolVar(&o.list, "list", false, "run nothing: describe the scenarios")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	given := map[string]bool{}
	flags.Visit(func(f *flag.Flag) { given[f.Name] = true })

	for _, check := range []struct {
		ok   bool
		want string
	}{
		{flags.NArg() == 0, fmt.Sprintf("unexpected argument %.40q: name scenarios with -scenarios", flags.Arg(0))},
		{within(o.runs, 1, 1000), "-runs must be from 1 to 1000"},
		{within(*variants, 0, 1000), "-variants must be from 0 to 1000"},
		{within(rig.Cores, 1, 1024), "-cores must be from 1 to 1024"},
		{within(rig.Calm, 0, time.Hour), "-calm must be from 0s to 1h"},
		{within(rig.Storm, 100*time.Millisecond, time.Hour), "-storm must be from 100ms to 1h"},
		{within(rig.Measure, 100*time.Millisecond, time.Hour), "-measure must be from 100ms to 1h"},
		{within(rig.Step, 10*time.Millisecond, time.Hour), "-step must be from 10ms to 1h"},
		{!o.report || o.out != "", "-report needs -out to name the file of saved runs"},
	} {
		if !check.ok {
			return o, errors.New(check.want)
		}
	}

	partial := given["scenarios"] || given["guards"] || given["variants"] || given["calm"] || given["storm"] || given["cores"]
	if partial && !o.report && !given["chart"] {
		o.chart = ""
	}
	if o.report && !given["runs"] {
		o.runs = 0
	}
	if o.list && !given["scenarios"] && *variants == 0 {
		*scenarios = "all"
	}
	var err error
	if o.scenarios, err = pickScenarios(*scenarios, *variants, o.seed); err != nil {
		return o, fmt.Errorf("-scenarios: %w", err)
	}
	if o.guards, err = pickGuards(*guardList); err != nil {
		return o, fmt.Errorf("-guards: %w", err)
	}
	return o, nil
}

func within[T int | time.Duration](v, low, high T) bool { return low <= v && v <= high }

func splitNames(list string) []string {
	names := strings.Split(strings.ToLower(list), ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return names
}

func pickScenarios(list string, variants int, seed uint64) ([]storm.Scenario, error) {
	var picked []storm.Scenario
	for _, name := range splitNames(list) {
		switch name {
		case "standard":
			picked = append(picked, storm.Standard()...)
		case "extra":
			picked = append(picked, storm.Extra()...)
		case "all":
			picked = append(append(picked, storm.Standard()...), storm.Extra()...)
		default:
			s, err := storm.Find(name)
			if err != nil {
				return nil, err
			}
			picked = append(picked, s)
		}
	}
	if variants == 0 {
		return picked, nil
	}
	var varied []storm.Scenario
	for _, s := range picked {
		for n := range variants {
			varied = append(varied, s.Vary(seed, n+1))
		}
	}
	return varied, nil
}

func pickGuards(list string) ([]string, error) {
	var picked []string
	for _, name := range splitNames(list) {
		before := len(picked)
		for _, g := range guards() {
			if name == g.name || name == "all" && g.role.usual() || name == "peers" && g.role == rival || name == "fixed-all" && g.role == yardstick {
				picked = append(picked, g.name)
			}
		}
		if len(picked) == before {
			return nil, fmt.Errorf("unknown guard %.40q: want one of %s", name, strings.Join(guardNames(), ", "))
		}
	}
	return picked, nil
}
