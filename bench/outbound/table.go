package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A figure is one measurement and its target, if it has one. Its value is NaN if
// no call bears on it, and infinite for something that never happened.
type figure struct {
	name   string
	value  float64
	op     string // "≥", "≤", "<" or none
	target float64
}

func (f figure) met() bool {
	switch f.op {
	case "≥":
		return f.value >= f.target
	case "≤":
		return f.value <= f.target
	case "<":
		return f.value < f.target
	}
	return true
}

func (f figure) heading() string {
	if f.op == "" {
		return f.name
	}
	return fmt.Sprintf("%s (%s %g)", f.name, f.op, f.target)
}

// String rounds away from the target's good side, so that a miss never reads as met.
func (f figure) String() string {
	round := math.Floor
	switch {
	case math.IsNaN(f.value):
		return "–"
	case math.IsInf(f.value, 0):
		return "never"
	case f.op == "≤":
		round = math.Ceil
	}
	return strconv.FormatFloat(round(f.value*100)/100, 'f', -1, 64)
}

// A row is the runs of one scenario with one guard.
type row struct {
	scenario scenario
	guard    string
	runs     [][]figure
}

// median takes the middle run of each figure, or the worse of the middle two.
func (r *row) median() []figure {
	figures := slices.Clone(r.runs[0])
	for i := range figures {
		values := make([]float64, len(r.runs))
		for n, run := range r.runs {
			values[n] = run[i].value
		}
		slices.Sort(values)
		if figures[i].value = values[len(values)/2]; figures[i].op == "≥" {
			figures[i].value = values[(len(values)-1)/2]
		}
	}
	return figures
}

// verdict names each target that any run missed.
func verdict(runs [][]figure) string {
	var misses []string
	for i, f := range runs[0] {
		missed := 0
		for _, run := range runs {
			if !run[i].met() {
				missed++
			}
		}
		if missed == len(runs) {
			misses = append(misses, f.name)
		} else if missed > 0 {
			misses = append(misses, fmt.Sprintf("%s in %d of %d runs", f.name, missed, len(runs)))
		}
	}
	if len(misses) == 0 {
		return "meets all"
	}
	return "**misses** " + strings.ToLower(strings.Join(misses, ", "))
}

// writeTables writes a Markdown table for each family of scenarios.
func writeTables(w io.Writer, rows []*row) {
	legend := ""
	for _, r := range rows {
		if len(r.runs) == 0 {
			continue
		}
		var headings, cells []string
		for _, f := range r.median() {
			headings, cells = append(headings, f.heading()), append(cells, f.String())
		}
		if r.scenario.legend != legend {
			legend = r.scenario.legend
			fmt.Fprintf(w, "\n%s\n\n| Scenario | Guard | %s | Verdict |\n|---|---|%s---|\n", legend, strings.Join(headings, " | "), strings.Repeat("--:|", len(cells)))
		}
		fmt.Fprintf(w, "| %s | %s | %s | %s |\n", r.scenario.name, r.guard, strings.Join(cells, " | "), verdict(r.runs))
	}
}
