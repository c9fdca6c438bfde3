package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spillway-go/spillway/internal/storm"
)

const legend = `Goodput is timely successes during the storm over capacity, or over the offered load where that is less.
Protected is the served share of critical requests, of the small tenants or of the other route.
Settled p99 is of requests served in the storm's second half, and storm p99 of those in all of it.
After is the served share from one second after the storm. CPU is the server's use of its cores in the storm.
Capacity is in requests a second, before and after. Lag is the generator's p99 delay; unsent is what it failed to send.
`

// table returns the groups as Markdown, with a table for each way of running.
func table(groups []group) string {
	var titles []string
	sections := map[string][]group{}
	for _, g := range groups {
		title := fmt.Sprintf("%v calm, %v storm, server GOMAXPROCS %d", g.Calm, g.Storm, g.Cores)
		if sections[title] == nil {
			titles = append(titles, title)
		}
		sections[title] = append(sections[title], g)
	}
	var b strings.Builder
	for _, title := range titles {
		fmt.Fprintf(&b, "### %s\n\n", title)
		writeSection(&b, sections[title])
	}
	return b.String() + legend
}

func writeSection(b *strings.Builder, groups []group) {
	cells := [][]string{{"Scenario", "Guard", "Runs", "Goodput %", "Protected %", "Settled p99 ms", "Storm p99 ms", "After %", "CPU %", "Capacity", "Lag ms", "Unsent", "Verdict"}}
	var judged, passed int
	var variants strings.Builder
	for _, g := range groups {
		if g.Scenario.Variant {
			fmt.Fprintf(&variants, "- %s: %s\n", g.Scenario.Name, g.Scenario)
		}
		for _, r := range g.rows {
			var verdict []string
			if r.guard.role == ours || r.guard.role == oursLoaded {
				switch misses, of := g.misses(r); {
				case of == 0:
					verdict = []string{"no target"}
				case len(misses) == 0:
					verdict = []string{fmt.Sprintf("meets %d of %d", of, of)}
					judged, passed = judged+1, passed+1
				default:
					verdict = []string{"**MISSES** " + strings.Join(misses, ", ")}
					judged++
				}
				verdict = append(verdict, g.comparisons()...)
			}
			if r.Failed > 0 {
				verdict = append(verdict, fmt.Sprintf("%.2g%% errors", r.Failed))
			}
			cells = append(cells, append(g.cells(r), strings.Join(append(verdict, g.doubts(r)...), "; ")))
		}
	}
	writeMarkdown(b, cells)
	if variants.Len() > 0 {
		b.WriteString(variants.String() + "\n")
	}
	if judged > 0 {
		fmt.Fprintf(b, "Spillway meets its targets in %d of %d rows.\n\n", passed, judged)
	}
}

func (g group) cells(r row) []string {
	cpu, capacity := whole(r.CPU), whole(r.CapacityBefore)
	if g.Scenario.CPUCeiling > 0 {
		cpu += fmt.Sprintf(" (settled %s–%s)", whole(r.CPULow), whole(r.CPUHigh))
	}
	if g.Scenario.CPUBound() {
		capacity += " → " + whole(r.CapacityAfter)
	}
	return []string{
		g.Scenario.Name, r.guard.label, strconv.Itoa(r.runs), percent(r.Goodput), percent(r.Protected),
		whole(r.SettledP99), whole(r.StormP99), percent(r.Recovered), cpu, capacity, tenths(r.LagP99), whole(r.Unsent),
	}
}

// writeMarkdown pads the columns, so that the table reads in a terminal too.
// The first two and the last hold words, and the rest figures.
func writeMarkdown(b *strings.Builder, cells [][]string) {
	last := len(cells[0]) - 1
	widths := make([]int, last)
	for _, line := range cells {
		for i := range widths {
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
		}
	}
	rule := ""
	for i, width := range widths {
		if i < 2 {
			rule += "|" + strings.Repeat("-", width+2)
			widths[i] = -width
		} else {
			rule += "|" + strings.Repeat("-", width+1) + ":"
		}
	}
	for n, line := range cells {
		for i, width := range widths {
			fmt.Fprintf(b, "| %*s ", width, line[i])
		}
		fmt.Fprintf(b, "| %s |\n", line[last])
		if n == 0 {
			b.WriteString(rule + "|---|\n")
		}
	}
	b.WriteString("\n")
}

func figure(v float64, decimals int) string {
	if v == storm.None {
		return "–"
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

func whole(v float64) string  { return figure(v, 0) }
func tenths(v float64) string { return figure(v, 1) }

// percent rounds down, so that a miss never reads as its target.
func percent(v float64) string { return tenths(math.Floor(v*10+1e-9) / 10) }
