// Command soak mistreats one long-lived runtime, and checks that nothing leaks
// and that no call goes uncounted.
//
//	go run ./soak -for 20m
//	go run ./soak -for 48s -round 12s   # a quick look
//
// One process holds a guarded server, its flaky dependency and the callers, all
// on loopback. Metrics are scraped and the status page is polled throughout.
// Every round plays the same phases: storms, panics, cancellations, streams,
// one-time quota keys, reloads, outages of the dependency and of both stores,
// and calm. The process is measured at rest after each round, so that like is
// compared with like. It needs redis-server and etcd on the PATH.
//
// Progress goes to standard error and a Markdown summary to standard output.
// The exit status is 1 if a check fails.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"
)

// minRounds is one to fill the bounded tables and two to compare.
const minRounds = 3

func main() {
	length := flag.Duration("for", 20*time.Minute, "how long to run, in whole rounds")
	round := flag.Duration("round", time.Minute, "length of one round of all the phases")
	verbose := flag.Bool("v", false, "log the runtime's state changes and each phase's replies")
	flag.Parse()
	if err := run(*length, *round, *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(length, round time.Duration, verbose bool) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %.40q: give the length with -for", flag.Arg(0))
	case round < 10*time.Second || round > time.Hour:
		return errors.New("-round must be from 10s to 1h")
	case length < minRounds*round:
		return fmt.Errorf("-for must be at least %d rounds, %v", minRounds, minRounds*round)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "spillway-soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	log := slog.New(slog.DiscardHandler)
	if verbose {
		log = slog.Default()
	}

	var r report
	if r.before, err = measure(); err != nil {
		return err
	}
	if err := soak(ctx, &r, dir, int(length/round), round, log); err != nil {
		return err
	}
	eventually(func() bool {
		r.after, err = measure()
		return err != nil || r.leftNothing()
	})
	if err != nil {
		return err
	}
	if !r.leftNothing() {
		_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
	}
	return r.write(os.Stdout)
}

// soak fills r with all that is learned between starting and closing the service.
func soak(ctx context.Context, r *report, dir string, rounds int, round time.Duration, log *slog.Logger) (err error) {
	s, err := startService(dir, log)
	defer func() { err = errors.Join(err, s.close()) }()
	if err != nil {
		return err
	}
	c, began := newCallers(s.front.URL), time.Now()
	for n := range rounds {
		calm, err := playRound(ctx, s, c, n, round, log)
		if err != nil {
			return err
		}
		u, err := rest(s, c)
		if err != nil {
			return err
		}
		r.rounds, r.calm = append(r.rounds, u), calm
		fmt.Fprintf(os.Stderr, "%7v  live heap %d KiB, %d goroutines, %d descriptors; %d sent, %.1f%% served in the calm\n",
			time.Since(began).Round(time.Second), u.heapKiB, u.goroutines, u.descriptors, c.sent, 100*calm.share(served))
	}
	r.length, r.sent = time.Since(began), c.sent
	r.audit(s)
	return nil
}

// rest measures the process with no request under way and no HTTP connection open.
func rest(s *service, c *callers) (usage, error) {
	s.polling.Lock()
	defer s.polling.Unlock()
	eventually(func() bool {
		c.client.CloseIdleConnections()
		s.poller.CloseIdleConnections()
		s.outbound.CloseIdleConnections()
		return s.connections.Load() == 0
	})
	time.Sleep(100 * time.Millisecond) // for the connections' goroutines to return
	return measure()
}

// eventually waits a while for done. What it waited for is checked elsewhere.
func eventually(done func() bool) {
	for deadline := time.Now().Add(10 * time.Second); !done() && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
}
