package main

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules"
	"github.com/spillway-go/spillway/internal/storm"
)

// made returns a record that is well within every target but the two given.
func made(t *testing.T, scenario, guard string, goodput, settled float64) record {
	t.Helper()
	s, err := storm.Find(scenario)
	if err != nil {
		t.Fatal(err)
	}
	return record{Guard: guard, setup: setup{s, 2, 5 * time.Second, 20 * time.Second}, Result: storm.Result{
		Goodput: goodput, SettledP99: settled, Protected: 100, StormP99: 100, Recovered: 100,
		CPULow: 55, CPUHigh: 65, CapacityBefore: 800, CapacityAfter: 800,
	}}
}

func TestVerdicts(t *testing.T) {
	ours := func(scenario string, goodput, settled float64, change func(*record)) record {
		r := made(t, scenario, spillwayName, goodput, settled)
		if change != nil {
			change(&r)
		}
		return r
	}
	oneCore := func(r *record) { r.Cores, r.Result.StormP99 = 1, 900 }
	for _, c := range []struct {
		want    string
		records []record
	}{
		{"", []record{ours("pool", 95, 50, nil)}},
		{"goodput 94.9% < 95%", []record{ours("pool", 94.99, 50, nil)}},
		{"", []record{ours("pool", 90, 50, oneCore)}},
		{"goodput 99.8% < 99.9%", []record{ours("ok-busy", 99.8, 50, oneCore)}},
		{"critical 98.0% < 99%", []record{ours("priority", 90, 50, func(r *record) { r.Result.Protected = 98 })}},
		{"after 99.0% < 99.9%", []record{ours("cpu", 90, 50, func(r *record) { r.Result.Recovered = 99 })}},
		{"storm p99 301.0 ms > 300.0 ms", []record{ours("cpu", 90, 50, func(r *record) { r.Result.StormP99 = 301 })}},
		{"", []record{ours("ok-wide", 100, 520, func(r *record) { r.Result.StormP99 = 520 })}},
		{"goodput 84.0% < 85%", []record{ours("priority", 84, 50, oneCore)}},
		{"goodput 84.0% < 85%", []record{ours("h2-cpu", 84, 50, nil), made(t, "h2-cpu", "fixed", 10, 900)}},
		{"small tenants 98.0% < 99%", []record{ours("tenants-pool", 85, 50, func(r *record) { r.Result.Protected = 98 })}},
		{"", []record{ours("two-guards", 85, 700, func(r *record) { r.Result.StormP99 = 700 })}},
		{"", []record{ours("pool", 99, 50, nil), made(t, "pool", "fixed", 99, 10), made(t, "pool", fullName, 99, 10)}},
		{"CPU outside 50–70%", []record{ours("ceiling", 60, 5, func(r *record) { r.Result.CPUHigh = 71 })}},
		{"settled p99 71.0 ms > 70.0 ms (objective)", []record{ours("objective", 90, 71, nil)}},
		{"settled p99 50.0 ms > 44.0 ms (1.1 × Vegas port)", []record{
			ours("pool", 99, 50, nil), made(t, "pool", "failsafe", 99, 60), made(t, "pool", "vegas", 90, 40),
			made(t, "pool", "aegis", 89, 10), made(t, "pool", storm.Unguarded, 99, 10),
		}},
		{"settled p99 50.0 ms > 45.0 ms (0.5 × aegis)", []record{
			ours("cpu", 99, 50, nil), made(t, "cpu", "aegis", 20, 90), made(t, "cpu", "vegas", 19, 10),
		}},
	} {
		g := summarize(c.records, 0)[0]
		if misses, _ := g.misses(g.rows[0]); strings.Join(misses, ", ") != c.want {
			t.Errorf("%s: misses %q, want %q", g.Scenario.Name, misses, c.want)
		}
	}
}

func TestABusyMachineIsPointedOut(t *testing.T) {
	for capacity, want := range map[float64]bool{780: false, 400: true} {
		for _, scenario := range []string{"cpu", "pool"} {
			r := made(t, scenario, spillwayName, 95, 30)
			r.Result.CapacityBefore, r.Result.CapacityAfter = capacity, capacity
			if out := table(summarize([]record{r}, 0)); strings.Contains(out, "machine was busy") != want {
				t.Errorf("with %v requests a second:\n%s", capacity, out)
			}
		}
	}
}

func TestOnlyLikeRunsShareAMedian(t *testing.T) {
	var records []record
	for _, goodput := range []float64{10, 20, 30, 96, 98} {
		records = append(records, made(t, "pool", spillwayName, goodput, 50))
	}
	short := made(t, "pool", spillwayName, 1, 50)
	short.Storm = time.Second
	records = append(records, short)
	for last, want := range map[int]float64{0: 30, 1: 98, 3: 96} {
		if groups := summarize(records, last); len(groups) != 2 || groups[0].rows[0].Goodput != want {
			t.Errorf("of the last %d: got %+v, want a goodput of %v", last, groups, want)
		}
	}
}

func TestSavedRunsAreReadBack(t *testing.T) {
	want := made(t, "mix", "vegas", 91, 44)
	line, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	load := func(content string) ([]record, error) {
		path := filepath.Join(t.TempDir(), "runs.jsonl")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return loadRecords(path)
	}
	if got, err := load("\uFEFF" + string(line) + "\r\n\r\n" + string(line)); err != nil || !slices.Equal(got, []record{want, want}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range []string{string(line[:40]), "{}"} {
		if _, err := load(string(line) + "\n" + bad); err == nil || !strings.Contains(err.Error(), "runs.jsonl:2") {
			t.Errorf("got %v, want an error that names line 2", err)
		}
	}
}

func TestChartShowsEveryStandardScenario(t *testing.T) {
	records := []record{made(t, "ramp", spillwayName, 12, 1)}
	for _, s := range storm.Standard() {
		records = append(records, made(t, s.Name, spillwayName, 97.9, 1))
		if caption(s.Name) == "" {
			t.Errorf("%s has no caption", s.Name)
		}
	}
	svg := chart(charted(summarize(records, 0)))
	if n := strings.Count(svg, ">97<"); n != len(storm.Standard()) || strings.Contains(svg, ">12<") {
		t.Errorf("%d figures in\n%s", n, svg)
	}
	for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestGuardsThatWereNotRun(t *testing.T) {
	groups := summarize([]record{
		made(t, "cpu", spillwayName, 95, 30), made(t, "cpu", "fixed", 12, 900), made(t, "cpu", "fixed-80", 79, 20),
		made(t, "pool", spillwayName, 99, 30), made(t, "pool", "vegas", 96, 40), made(t, "cold", fullName, 99, 30),
	}, 0)
	for _, want := range []string{"peers not run; best fixed limit of 2 keeps 79.0%", "failsafe-go, failsafe tuned, go-zero, aegis not run"} {
		if out := table(groups); !strings.Contains(out, want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
	svg := chart(charted(groups))
	if strings.Count(svg, `class="column"`) != 2 || strings.Count(svg, ">not run<") != 1 || strings.Contains(svg, caption("cold")) {
		t.Errorf("want two rows, two columns and one gap in\n%s", svg)
	}
	if svg := chart(charted(summarize([]record{made(t, "cpu", "aegis", 30, 90)}, 0))); strings.Contains(svg, `class="band"`) {
		t.Errorf("a peer is marked as Spillway in\n%s", svg)
	}
}

func TestFullRulesKeepTheScenariosTargets(t *testing.T) {
	config, err := rules.Parse("full.yaml", fullRules, adaptive.Config{Guards: map[string]adaptive.Policy{"api": {CPUCeiling: 0.6}}})
	if api := config.Guards["api"]; err != nil || api.CPUCeiling != 0.6 || len(api.Quotas) != 2 {
		t.Errorf("got %+v, %v", api, err)
	}
}

func TestFlags(t *testing.T) {
	parse := func(line string) (options, error) {
		rig := &storm.Rig{Storm: time.Second, Measure: time.Second, Step: time.Second, Cores: 2}
		return parseFlags(strings.Fields(line), rig, io.Discard)
	}
	if o, err := parse(""); err != nil || len(o.scenarios) != 11 || len(o.guards) != 7 || o.chart == "" {
		t.Errorf("no flags: got %+v, %v", o, err)
	}
	if o, err := parse("-scenarios cpu,Pool -guards peers -variants 3"); err != nil || len(o.scenarios) != 6 || len(o.guards) != 5 || o.chart != "" {
		t.Errorf("a partial run, which must leave the chart alone: got %+v, %v", o, err)
	}
	for _, line := range []string{"-scenarios gpu", "-guards hystrix", "-runs 0", "-variants -1", "-cores 0", "-calm -1s", "-storm 0s", "-step 0s", "-report"} {
		if _, err := parse(line); err == nil || !strings.Contains(err.Error(), strings.Fields(line)[0]) {
			t.Errorf("%s: got %v, want an error that names the flag", line, err)
		}
	}
}
