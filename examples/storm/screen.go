package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strings"

	"github.com/spillway-go/spillway/internal/storm"
)

// barWidth keeps a line within 80 columns, with room for load above the mean.
const barWidth = 30

// A mark differs from the others in shape as well as colour.
type mark struct{ glyph, color string }

var (
	served   = mark{"█", "32"}
	refused  = mark{"░", "33"}
	timedOut = mark{"x", "31"}
)

// A screen only ever appends lines, so a pipe or a log gets the same picture as
// a terminal.
type screen struct {
	out   io.Writer
	color bool
	peak  float64 // the requests a second that fill a bar
}

func wantsColor(f *os.File) bool {
	info, err := f.Stat()
	terminal := err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("TERM") != "dumb"
	// The older Windows console prints escape sequences as they are.
	understood := runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != ""
	return terminal && understood && os.Getenv("NO_COLOR") == ""
}

func (s screen) paint(color, text string) string {
	if !s.color || text == "" {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}

func (s screen) draw(m mark, n int) string { return s.paint(m.color, strings.Repeat(m.glyph, n)) }

func (s screen) heading(title string) {
	fmt.Fprintf(s.out, "\n%s\n%9s %7s %7s %7s %8s  %s served  %s refused  %s unanswered\n", s.paint("1", title),
		"", "offered", "served", "refused", "p99", s.draw(served, 1), s.draw(refused, 1), s.draw(timedOut, 1))
}

func (s screen) tick(t storm.Tick) {
	phase := "calm"
	if t.Storm {
		phase = "storm"
	}
	// Rounding the running total keeps the whole bar true to the offered load.
	edge := func(rate float64) int { return int(math.Round(barWidth * rate / s.peak)) }
	a, b, c := edge(t.Served), edge(t.Served+t.Refused), edge(t.Offered)
	fmt.Fprintf(s.out, "%2.0fs %-5s %7.0f %7.0f %7.0f %8s  %s%s%s\n", t.To.Seconds(), phase, t.Offered, t.Served, t.Refused,
		figure(t.P99, " ms"), s.draw(served, a), s.draw(refused, b-a), s.draw(timedOut, max(c-b, 0)))
}

func (s screen) comparison(without, with storm.Result) {
	const row = "%-48s %10s %10s\n"
	fmt.Fprint(s.out, "\n", s.paint("1", fmt.Sprintf(row, "", "without", "with")))
	line := func(what, unit string, a, b float64) { fmt.Fprintf(s.out, row, what, figure(a, unit), figure(b, unit)) }
	line("Answered in time in the storm, of capacity", "%", without.Goodput, with.Goodput)
	line("p99 of those answers", " ms", without.StormP99, with.StormP99)
	line("Callers left waiting until they gave up", "%", without.Late, with.Late)
	line("Served from one second after the storm", "%", without.Recovered, with.Recovered)
	if unsent := without.Unsent + with.Unsent; unsent > 0 {
		fmt.Fprintf(s.out, "\n%.0f requests were never sent, for want of a connection. They count as unanswered.\n", unsent)
	}
}

func figure(v float64, unit string) string {
	if v == storm.None {
		return "-"
	}
	return fmt.Sprintf("%.0f%s", v, unit)
}
