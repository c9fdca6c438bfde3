// Proxy measures the real "spillway proxy" in front of an unguarded upstream, all
// on loopback: what callers get in storms and in healthy traffic, and its
// throughput beside a bare httputil.ReverseProxy. It needs nice, and wrk for the
// throughput. From the bench folder:
//
//	go run ./proxy
//	go run ./proxy -scenarios pool -calm 1s -storm 3s -rounds 0
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

type settings struct {
	scenarios           string
	calm, storm, load   time.Duration
	runs, rounds        int
	connections, nice   int
	seed                uint64
	spillway, reference string // the programs
	verbose             bool
}

func main() {
	log.SetFlags(0)
	if spec, ok := storm.ServerSpec(); ok {
		log.Fatal(serveWorkload(spec))
	}
	var s settings
	flag.StringVar(&s.scenarios, "scenarios", "pool,cpu,ok-wide,ok-shift,ok-bursty,ok-busy", "scenarios of the overload benchmark; empty for none")
	flag.DurationVar(&s.calm, "calm", 5*time.Second, "length of the calm before and after a storm")
	flag.DurationVar(&s.storm, "storm", 20*time.Second, "length of a storm")
	flag.IntVar(&s.runs, "runs", 1, "runs of each scenario; the median is reported")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the arrivals")
	flag.IntVar(&s.nice, "nice", 15, "the proxy's niceness in scenarios; the upstream's is 15")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds of the throughput comparison; 0 for none")
	flag.DurationVar(&s.load, "duration", 5*time.Second, "length of each wrk run, in whole seconds")
	flag.IntVar(&s.connections, "connections", 32, "wrk's connections")
	flag.BoolVar(&s.verbose, "v", false, "show the proxy's log")
	role := flag.String("role", "", "for the benchmark's own use: serve as a reference proxy")
	listen := flag.String("listen", "", "with -role: the address to serve on")
	upstream := flag.String("upstream", "", "with -role: the URL to forward to")
	flag.Parse()
	if *role != "" {
		log.Fatal(serveReference(*role, *listen, *upstream))
	}
	if err := s.run(); err != nil {
		log.Fatal(err)
	}
}

func (s *settings) run() (err error) {
	if s.runs < 1 || s.storm <= 0 || s.calm < 0 || s.load < time.Second || s.connections < 1 {
		return fmt.Errorf("-runs, -storm and -connections must be positive, and -duration at least 1s")
	}
	var scenarios []storm.Scenario
	for _, name := range strings.FieldsFunc(s.scenarios, func(r rune) bool { return r == ',' }) {
		scenario, err := storm.Find(name)
		if err != nil {
			return err
		}
		scenarios = append(scenarios, scenario)
	}
	if _, err := exec.LookPath("wrk"); err != nil && s.rounds > 0 {
		return fmt.Errorf("%w; install it, or give -rounds 0", err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "spillway-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if s.reference, err = os.Executable(); err != nil {
		return err
	}
	s.spillway = filepath.Join(dir, "spillway")
	if err := build(ctx, s.spillway); err != nil {
		return err
	}
	if len(scenarios) > 0 {
		if err := s.playScenarios(ctx, scenarios); err != nil {
			return err
		}
	}
	if s.rounds > 0 {
		return s.compareThroughput(ctx)
	}
	return nil
}

// build compiles the command in its own module, with the versions that users get.
func build(ctx context.Context, program string) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/spillway-go/spillway").Output()
	if err != nil {
		return fmt.Errorf("finding the checkout (run this from its bench folder): %w", err)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-o", program, "./cmd/spillway")
	cmd.Dir, cmd.Stderr = strings.TrimSpace(string(root)), os.Stderr
	return cmd.Run()
}
