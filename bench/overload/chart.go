package main

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spillway-go/spillway/internal/storm"
)

// The chart is a grid of bars, a row for each scenario and a column for each guard.
const (
	margin      = 20
	labelWidth  = 190
	columnWidth = 104
	barWidth    = 64
	barHeight   = 14
	rowHeight   = 26
	minWidth    = 760 // for the note at the foot
)

// The chart brings its own background, so it stays legible when a page's theme
// differs from the reader's system theme.
const chartStyle = `<style>
text{font:13px -apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-size:17px;font-weight:600}.strong{font-weight:600}.column{font-size:12px;font-weight:600}.note{font-size:12px;fill:#59636e}
.card{fill:#fff;stroke:#d1d9e0}.band{fill:#eaf3ff}.track{fill:#8b949e;opacity:.2}
.ours{fill:#0969da}.peer{fill:#818b98}.poor{fill:#e16f24}
@media (prefers-color-scheme:dark){text{fill:#f0f6fc}.note{fill:#9198a1}.card{fill:#0d1117;stroke:#3d444d}.band{fill:#11233d}.ours{fill:#4493f8}}
</style>
`

// poorGoodput is the percentage below which a bar changes colour.
const poorGoodput = 80

func caption(scenario string) string {
	return map[string]string{
		"cpu": "CPU-bound handlers", "cpu-io": "CPU and I/O", "priority": "CPU, with priorities",
		"pool": "Exhausted pool", "slowdown": "Dependency slows down", "thrash": "Thrashing dependency",
		"cold": "Started in the storm", "ok-wide": "Slow, highly concurrent", "ok-shift": "Slower, not overloaded",
		"ok-bursty": "Bursty arrivals", "ok-busy": "75% CPU",
	}[scenario]
}

// charted picks the standard scenarios, each from its fullest way of running.
func charted(groups []group) (picked []group) {
	for _, s := range storm.Standard() {
		same := slices.DeleteFunc(slices.Clone(groups), func(g group) bool { return g.Scenario != s })
		for i := range same {
			same[i].rows = slices.DeleteFunc(slices.Clone(same[i].rows), func(r row) bool { return !r.guard.role.usual() })
		}
		if same = slices.DeleteFunc(same, func(g group) bool { return len(g.rows) == 0 }); len(same) > 0 {
			picked = append(picked, slices.MaxFunc(same, func(a, b group) int {
				return cmp.Or(cmp.Compare(len(a.rows), len(b.rows)), cmp.Compare(a.Storm, b.Storm), cmp.Compare(a.Cores, b.Cores))
			}))
		}
	}
	return picked
}

func writeChart(path string, groups []group) error {
	picked := charted(groups)
	if len(picked) == 0 {
		fmt.Fprintln(os.Stderr, "no chart: none of these runs is of a standard scenario behind Spillway, a peer or no guard")
		return nil
	}
	if err := os.WriteFile(path, []byte(chart(picked)), 0o644); err != nil {
		return fmt.Errorf("writing the chart (run from the bench directory, or set -chart): %w", err)
	}
	fmt.Fprintln(os.Stderr, "wrote", path)
	return nil
}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y int, class, s string) {
	fmt.Fprintf(c, `<text x="%d" y="%d" class="%s">%s</text>`+"\n", x, y, class, html.EscapeString(s))
}

func (c *canvas) rect(x, y int, width float64, height int, class string) {
	fmt.Fprintf(c, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="3" class="%s"/>`+"\n", x, y, width, height, class)
}

func columnX(column int) int { return margin + labelWidth + column*columnWidth }

func (c *canvas) bar(column, y int, r row) {
	x, class, textClass := columnX(column), "peer", "note"
	if r.guard.name == spillwayName {
		class, textClass = "ours", "strong"
	}
	if r.Goodput < poorGoodput {
		class = "poor"
	}
	top := y - barHeight + 2
	c.rect(x, top, barWidth, barHeight, "track")
	c.rect(x, top, barWidth*min(max(r.Goodput, 0), 100)/100, barHeight, class)
	c.text(x+barWidth+4, y, textClass, whole(math.Floor(r.Goodput)))
}

// chart draws each guard's goodput in each of the groups. A guard that was run
// in none of them has no column.
func chart(groups []group) string {
	const title, top = "Goodput in percent: requests answered in time", 66
	columns := slices.DeleteFunc(guards(), func(column guard) bool {
		return !slices.ContainsFunc(groups, func(g group) bool {
			_, ok := g.row(column.name)
			return ok
		})
	})

	var body canvas
	body.text(margin, 34, "title", title)
	for i, g := range columns {
		body.text(columnX(i), top, "column", g.label)
	}
	y := top
	for i, g := range groups {
		if healthy := g.Scenario.Healthy; i == 0 || healthy != groups[i-1].Scenario.Healthy {
			heading := "Overload, of capacity"
			if healthy {
				heading = "Healthy, of offered load"
			}
			y += rowHeight + 4
			body.text(margin, y, "strong", heading)
		}
		y += rowHeight
		body.text(margin, y, "", caption(g.Scenario.Name))
		for i, column := range columns {
			if r, ok := g.row(column.name); ok {
				body.bar(i, y, r)
			} else {
				body.text(columnX(i), y, "note", "not run")
			}
		}
	}
	bottom := y + 12
	body.text(margin, bottom+24, "note", fmt.Sprintf(
		"Spillway has no configuration. Open-loop load on a net/http server; callers give up after %v. Orange is below %d%%.", storm.GiveUp, poorGoodput))

	width, height := max(columnX(len(columns))+margin/2, minWidth), bottom+42
	var svg canvas
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img"><title>%s</title>`+"\n", width, height, title)
	svg.WriteString(chartStyle)
	svg.rect(1, 1, float64(width-2), height-2, "card")
	if columns[0].role == ours {
		svg.rect(columnX(0)-7, top-18, columnWidth+3, bottom-top+18, "band")
	}
	return svg.String() + body.String() + "</svg>\n"
}
