package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/spillway-go/spillway/internal/teststore"
)

const (
	launch       = 500 * time.Millisecond // for the workers to start
	beforeOutage = time.Second
	afterOutage  = 4 * time.Second // longer than the target for recovery
)

// trial is one mode in one case, on a server of its own.
type trial struct {
	mode, name   string
	span, outage time.Duration
}

// outcome is a trial's tally, and when its store went down and was up again.
type outcome struct {
	tally
	down, up time.Duration
}

func (t trial) run(ctx context.Context) (o outcome, err error) {
	dir, err := os.MkdirTemp("", "spillway-cluster")
	if err != nil {
		return o, err
	}
	defer os.RemoveAll(dir)
	startServer := teststore.StartRedis
	if t.mode == "etcd" {
		startServer = teststore.StartEtcd
	}
	server, err := startServer(dir)
	if err != nil {
		return o, err
	}
	defer server.Stop()
	addr, setDown := server.Addr, server.Pause
	switch t.name {
	case "kill":
		setDown = func(down bool) error {
			if server.Stop(); down {
				return nil
			}
			return server.Restart()
		}
	case "cut":
		proxy, err := teststore.NewProxy(server)
		if err != nil {
			return o, err
		}
		defer proxy.Close()
		addr, setDown = proxy.Addr, func(down bool) error { proxy.Cut(down); return nil }
	}

	parts := []float64{0.9, 0.1 / 3, 0.1 / 3, 0.1 / 3}
	if t.name == "even" {
		parts = []float64{0.25, 0.25, 0.25, 0.25}
	}
	start, length := time.Now().Add(launch), warmUp+t.span
	tallies, errs := make([]tally, len(parts)), make([]error, len(parts))
	var workers sync.WaitGroup
	for i, part := range parts {
		workers.Go(func() { tallies[i], errs[i] = spawn(ctx, order{t.mode, addr, part * offered, start, length}) })
	}
	if t.outage > 0 {
		time.Sleep(time.Until(start.Add(warmUp + beforeOutage)))
		err, o.down = setDown(true), time.Since(start)
		time.Sleep(t.outage)
		err, o.up = errors.Join(err, setDown(false)), time.Since(start)
	}
	workers.Wait()
	if err := errors.Join(append(errs, err)...); err != nil {
		return o, err
	}
	o.tally = newTally(length)
	for _, one := range tallies {
		o.add(one)
	}
	return o, nil
}

func spawn(ctx context.Context, o order) (t tally, err error) {
	self, selfErr := os.Executable()
	input, inputErr := json.Marshal(o)
	if err := errors.Join(selfErr, inputErr); err != nil {
		return t, err
	}
	cmd := exec.CommandContext(ctx, self, "-worker")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return t, err
	}
	err = json.Unmarshal(output, &t)
	return t, err
}

// rate returns the mean of counts, per second, from one time to another.
func rate(counts []int, from, to time.Duration) float64 {
	counts = counts[from/slot : min(int(to/slot), len(counts))]
	sum := 0
	for _, n := range counts {
		sum += n
	}
	return float64(sum) / (time.Duration(len(counts)) * slot).Seconds()
}

// withinBound reports whether the token bucket's bound held from the start to
// the end of every slot.
func (o outcome) withinBound() bool {
	sum := 0
	for i, n := range o.Admitted {
		if sum += n; float64(sum) > limit+limit*(time.Duration(i+1)*slot).Seconds() {
			return false
		}
	}
	return true
}

// judge returns the trial's row of the table, and whether it met its targets.
func (t trial) judge(o outcome) (row string, ok bool) {
	var missed []string
	require := func(met bool, miss string) {
		if !met {
			missed = append(missed, miss)
		}
	}
	end := warmUp + t.span
	off := rate(o.Admitted, warmUp, end)/limit - 1
	inOutage, back := "", ""
	switch {
	case t.outage > 0:
		offInOutage, took := rate(o.Admitted, o.down, o.up)/limit-1, max(0, o.LastFallback-o.up)
		inOutage, back = fmt.Sprintf("%+.1f%%", 100*offInOutage), fmt.Sprintf("%.2f s", took.Seconds())
		require(o.Fallbacks > 0, "the outage was not noticed")
		require(math.Abs(off) <= 0.2 && math.Abs(offInOutage) <= 0.2, "not within 20%")
		require(o.Slowest <= 100*time.Millisecond, "a decision took over 100 ms")
		require(took <= 3*time.Second && end-o.up > 3*time.Second, "not seen back within 3 s")
	case t.mode == "exact":
		require(o.withinBound(), "above burst + rate × time")
		require(off >= -0.05, "more than 5% under")
	default:
		require(off >= -0.05 && off <= 0.02, "not within +2% and −5%")
	}
	verdict := "pass"
	if len(missed) > 0 {
		verdict = "FAIL: " + strings.Join(missed, "; ")
	}
	return fmt.Sprintf("| %s | %s | %.0f | %+.2f%% | %s | %.1f ms | %s | %d | %s |", t.mode, t.name,
		rate(o.Asked, warmUp, end), 100*off, inOutage, o.Slowest.Seconds()*1000, back, o.Fallbacks, verdict), len(missed) == 0
}
