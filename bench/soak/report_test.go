package main

import (
	"io"
	"testing"

	"github.com/spillway-go/spillway/adaptive"
)

func TestALeakIsToldFromNoise(t *testing.T) {
	for name, c := range map[string]struct {
		heap func(round int) int
		flat bool
	}{
		"tables fill":    {func(round int) int { return 1000 * min(round, 4) }, true},
		"one late spike": {func(round int) int { return 5000 + round/19*9000 }, true},
		"slow leak":      {func(round int) int { return 5000 + 50*round }, false},
	} {
		var r report
		for round := range 20 {
			r.rounds = append(r.rounds, usage{heapKiB: c.heap(round)})
		}
		r.flat("heap", heapSlackKiB, func(u usage) int { return u.heapKiB })
		if err := r.write(io.Discard); (err == nil) != c.flat {
			t.Errorf("%s: got %v from %+v", name, err, r.checks)
		}
	}
}

func TestAMiscountFails(t *testing.T) {
	for name, fault := range map[string]func(*adaptive.GuardStats, *ledger, *report){
		"":                    func(*adaptive.GuardStats, *ledger, *report) {},
		"an uncounted call":   func(_ *adaptive.GuardStats, l *ledger, _ *report) { l.offered.Add(1) },
		"a refused call ran":  func(_ *adaptive.GuardStats, l *ledger, _ *report) { l.passed.Add(1) },
		"a lost slot":         func(g *adaptive.GuardStats, _ *ledger, _ *report) { g.InFlight++ },
		"a forgotten waiter":  func(g *adaptive.GuardStats, _ *ledger, _ *report) { g.Queued++ },
		"a goroutine is left": func(_ *adaptive.GuardStats, _ *ledger, r *report) { r.after.goroutines++ },
	} {
		var (
			g adaptive.GuardStats
			l ledger
			r report
		)
		g.Admitted[0], g.Outcomes[0], g.Refused[adaptive.ReasonQuota][0], g.Retries = 7, 7, 4, 1
		l.offered.Store(10)
		l.passed.Store(7)
		fault(&g, &l, &r)
		r.balance(g, &l)
		if err := r.write(io.Discard); (err == nil) != (name == "") {
			t.Errorf("%q: got %v from %+v", name, err, r.checks)
		}
	}
}
