package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

// A setup is what runs must have in common to be compared.
type setup struct {
	Scenario    storm.Scenario
	Cores       int
	Calm, Storm time.Duration
}

// A record is one finished run, and one line of the -out file.
type record struct {
	Time  time.Time
	Guard string
	Seed  uint64
	setup
	Result storm.Result
}

// measure runs what the options ask for. With an error it returns the runs that
// had finished.
func measure(ctx context.Context, rig *storm.Rig, o options) ([]record, error) {
	dir, err := os.MkdirTemp("", "spillway-overload")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := saveRules(dir); err != nil {
		return nil, err
	}
	save := func(record) error { return nil }
	if o.out != "" {
		file, err := os.OpenFile(o.out, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		save = func(r record) error { return json.NewEncoder(file).Encode(r) }
	}
	total := len(o.scenarios) * len(o.guards) * o.runs
	fmt.Fprintf(os.Stderr, "%d runs, about %v\n", total, (time.Duration(total) * (2*rig.Calm + rig.Storm + rig.Measure)).Round(time.Second))

	var records []record
	for _, s := range o.scenarios {
		fmt.Fprintf(os.Stderr, "\n%s: %s\n", s.Name, s)
		capacity, err := rig.Capacity(ctx, s)
		if err != nil {
			return records, err
		}
		// Guards take turns, so that a slow spell of the machine falls on all alike.
		for run := range uint64(o.runs) {
			for _, guard := range o.guards {
				r, err := measureOne(ctx, rig, s, guard, capacity, o.seed+run)
				if err != nil {
					return records, err
				}
				records, capacity = append(records, r), r.Result.CapacityAfter
				if err := save(r); err != nil {
					return records, err
				}
			}
		}
	}
	fmt.Fprintln(os.Stderr)
	return records, nil
}

func measureOne(ctx context.Context, rig *storm.Rig, s storm.Scenario, guard string, capacity float64, seed uint64) (record, error) {
	recording, err := rig.Run(ctx, s, guard, capacity, seed)
	if err == nil && s.CPUBound() {
		capacity, err = rig.Capacity(ctx, s)
	}
	if err != nil {
		return record{}, fmt.Errorf("%s behind %s: %w", s.Name, guard, err)
	}
	if rig.Trace {
		printTimeline(recording.Timeline())
	}
	res := recording.Result(capacity)
	fmt.Fprintf(os.Stderr, "  %-16s goodput %5s%%, p99 %s ms settled and %s ms overall, CPU %s%%\n",
		guard, percent(res.Goodput), whole(res.SettledP99), whole(res.StormP99), whole(res.CPU))
	return record{time.Now().UTC(), guard, seed, setup{s, rig.Cores, rig.Calm, rig.Storm}, res}, nil
}

func printTimeline(ticks []storm.Tick) {
	const row = "%8s %-5s %9s %8s %9s %7s %7s %7s %5s\n"
	fmt.Fprintf(os.Stderr, row, "from", "", "offered/s", "served/s", "refused/s", "late/s", "lost/s", "p99 ms", "CPU %")
	for _, t := range ticks {
		phase := ""
		if t.Storm {
			phase = "storm"
		}
		fmt.Fprintf(os.Stderr, row, t.From, phase, whole(t.Offered), whole(t.Served), whole(t.Refused), whole(t.Late), whole(t.Lost), whole(t.P99), whole(t.CPU))
		for _, line := range t.Log {
			fmt.Fprintln(os.Stderr, "           |", line)
		}
	}
}

func loadRecords(path string) ([]record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var records []record
	lines := bufio.NewScanner(file)
	for n := 1; lines.Scan(); n++ {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		var r record
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, n, err)
		}
		if r.Guard == "" || r.Scenario.Name == "" {
			return nil, fmt.Errorf("%s:%d: not a saved run: it names no guard or no scenario", path, n)
		}
		records = append(records, r)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%s holds no runs", path)
	}
	return records, nil
}
