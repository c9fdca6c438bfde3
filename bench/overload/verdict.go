package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

// The targets that scenarios share. Goodput targets are in the scenarios.
const (
	maxStormP99  = 300.0 // ms, onset included
	minRecovered = 99.9  // percent, from a second after the storm
	variantSlack = 5.0   // points of goodput forgiven on variants and on one core
	ceilingSlack = 10.0  // points that CPU may stray from a ceiling
)

// Past these, a row says that the machine was too noisy to trust it.
const (
	maxLag   = 20.0 // ms
	maxDrift = 0.1  // of capacity, from before a run to after it
)

// A row is the medians of one guard's runs.
type row struct {
	guard guard
	runs  int
	storm.Result
}

// A group is the rows that can be compared.
type group struct {
	setup
	rows []row
}

// summarize groups records in the order they first appear. A row is made of its
// last runs, or of all if last is zero.
func summarize(records []record, last int) []group {
	var groups []group
	results := map[setup]map[string][]storm.Result{}
	for _, r := range records {
		if results[r.setup] == nil {
			results[r.setup] = map[string][]storm.Result{}
			groups = append(groups, group{setup: r.setup})
		}
		results[r.setup][r.Guard] = append(results[r.setup][r.Guard], r.Result)
	}
	for i := range groups {
		for _, g := range guards() {
			runs := results[groups[i].setup][g.name]
			if last > 0 {
				runs = runs[max(len(runs)-last, 0):]
			}
			if len(runs) > 0 {
				groups[i].rows = append(groups[i].rows, row{g, len(runs), storm.Median(runs)})
			}
		}
	}
	return groups
}

// A check is one target, in words that give the miss if there was one.
type check struct {
	met  bool
	miss string
}

// checks holds r against each target that the group has and its runs can show.
func (g group) checks(r row) []check {
	var checks []check
	atLeast := func(what string, got, want float64) {
		checks = append(checks, check{got >= want, fmt.Sprintf("%s %s%% < %g%%", what, percent(got), want)})
	}
	atMost := func(what string, got, want float64, why string) {
		checks = append(checks, check{got != storm.None && got <= want, fmt.Sprintf("%s %s ms > %.1f ms%s", what, tenths(got), want, why)})
	}
	s := g.Scenario

	// Healthy traffic gets no slack anywhere.
	slack := 0.0
	if (s.Variant || g.Cores == 1) && !s.Healthy {
		slack = variantSlack
	}
	if s.Target > 0 {
		atLeast("goodput", r.Goodput, max(s.Target-slack, storm.LeastGoodput))
	}
	if s.ProtectedTarget > 0 {
		atLeast(s.Protected(), r.Protected, s.ProtectedTarget-slack)
	}
	if ceiling := 100 * s.CPUCeiling; ceiling > 0 {
		low, high := ceiling-ceilingSlack, ceiling+ceilingSlack
		checks = append(checks, check{low <= r.CPULow && r.CPUHigh <= high, fmt.Sprintf("CPU outside %.0f–%.0f%%", low, high)})
	}
	if s.Objective > 0 {
		atMost("settled p99", r.SettledP99, float64(s.Objective)/float64(time.Millisecond), " (objective)")
	}
	if !g.heldToLatency() {
		return checks
	}
	if r.Recovered != storm.None {
		atLeast("after", r.Recovered, minRecovered)
	}
	if !s.Healthy {
		atMost("storm p99", r.StormP99, maxStormP99, "")
		if best, factor, ok := g.bestPeer(); ok {
			atMost("settled p99", r.SettledP99, factor*best.SettledP99, fmt.Sprintf(" (%g × %s)", factor, best.guard.label))
		}
	}
	return checks
}

// heldToLatency is false away from the standard numbers, where only what is
// served has a target.
func (g group) heldToLatency() bool {
	return g.Cores > 1 && slices.Contains(storm.Standard(), g.Scenario)
}

// comparisons returns what a verdict on Spillway should be read with: the peers
// that its latency could not be held against, and the best fixed limit.
func (g group) comparisons() (notes []string) {
	var absent []string
	peers := 0
	for _, p := range guards() {
		if p.role != rival {
			continue
		}
		peers++
		if _, ok := g.row(p.name); !ok {
			absent = append(absent, p.label)
		}
	}
	if g.heldToLatency() && !g.Scenario.Healthy && len(absent) > 0 {
		if len(absent) == peers {
			absent = []string{"peers"}
		}
		notes = append(notes, strings.Join(absent, ", ")+" not run")
	}
	if limits := slices.DeleteFunc(slices.Clone(g.rows), func(r row) bool { return r.guard.role != yardstick }); len(limits) > 0 {
		best := slices.MaxFunc(limits, func(a, b row) int { return cmp.Compare(a.Goodput, b.Goodput) })
		notes = append(notes, fmt.Sprintf("best fixed limit of %d keeps %s%%", len(limits), percent(best.Goodput)))
	}
	return notes
}

// row returns the named guard's row, if it was run.
func (g group) row(name string) (row, bool) {
	i := slices.IndexFunc(g.rows, func(r row) bool { return r.guard.name == name })
	if i < 0 {
		return row{}, false
	}
	return g.rows[i], true
}

// bestPeer returns the peer with the lowest settled p99 among those that kept a
// useful goodput, and the multiple of it that Spillway must stay within.
func (g group) bestPeer() (best row, factor float64, ok bool) {
	useful, factor := 90.0, 1.1
	if g.Scenario.CPUBound() {
		useful, factor = 20, 0.5
	}
	for _, r := range g.rows {
		if r.guard.role == rival && r.Goodput >= useful && r.SettledP99 != storm.None && (!ok || r.SettledP99 < best.SettledP99) {
			best, ok = r, true
		}
	}
	return best, factor, ok
}

// misses returns the targets that r missed, and how many it was held to.
func (g group) misses(r row) (misses []string, of int) {
	checks := g.checks(r)
	for _, c := range checks {
		if !c.met {
			misses = append(misses, c.miss)
		}
	}
	return misses, len(checks)
}

// doubts returns the reasons to measure r again.
func (g group) doubts(r row) []string {
	return slices.DeleteFunc([]string{
		when(g.Scenario.Starved(min(r.CapacityBefore, r.CapacityAfter), g.Cores), "machine was busy"),
		when(r.LagP99 > maxLag, "generator lagged"),
		when(r.Unsent > 0, "generator could not connect"),
		when(math.Abs(r.CapacityAfter/r.CapacityBefore-1) > maxDrift, "capacity drifted"),
	}, func(s string) bool { return s == "" })
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
