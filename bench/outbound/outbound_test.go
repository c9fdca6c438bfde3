package main

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
)

// outageCalls is a run in which calls go unsent from one time to another.
func outageCalls(from, to time.Duration) (cs calls) {
	for due := time.Duration(0); due < outageRun; due += time.Millisecond {
		c := call{due: due, ended: due, sent: due < from || due >= to}
		c.served = c.sent && (due < outageStart || due >= outageEnd)
		cs = append(cs, c)
	}
	return cs
}

func TestOutageFigures(t *testing.T) {
	for _, c := range []struct {
		from, to        time.Duration
		stillSent, back float64
	}{
		{outageStart + time.Second, outageEnd + 2*time.Second, 0, 2},
		{outageStart + 1200*time.Millisecond, outageRun, 20, math.Inf(1)},
		{outageRun, outageRun, 100, 0},
	} {
		cs := outageCalls(c.from, c.to)
		if stillSent(cs) != c.stillSent || backAfter(cs) != c.back {
			t.Errorf("%+v: still sent %v, back after %v", c, stillSent(cs), backAfter(cs))
		}
	}
}

func TestAStampedeKnocksTheDependencyOverAndARampDoesNot(t *testing.T) {
	for _, ramp := range []bool{false, true} {
		f := &fragile{downUntil: outageEnd}
		for now := outageEnd; now < outageRun; {
			f.status(now)
			share := 1.0
			if ramp {
				share = min(0.1+(now-outageEnd).Seconds()/4, 1)
			}
			now += time.Duration(float64(time.Second) / outageRate / share)
		}
		if n := f.knockdowns.Load(); (n == 0) != ramp {
			t.Errorf("ramp %v: knocked over %d times", ramp, n)
		}
	}
}

func TestAServerStopsAndStartsOnItsPort(t *testing.T) {
	trial := newTrial(guard{}, 1)
	defer trial.close()
	s, err := trial.serve(http.NotFoundHandler())
	if err != nil {
		t.Fatal(err)
	}
	ask := func() error { return get(context.Background(), trial.transport(), "http://"+s.addr) }
	before := ask()
	s.stop()
	stopped := ask()
	if err := s.restart(); err != nil {
		t.Fatal(err)
	}
	_, refused := errors.AsType[syscall.Errno](stopped)
	if up, after := statusError(http.StatusNotFound), ask(); !errors.Is(before, up) || !refused || !errors.Is(after, up) {
		t.Errorf("before: %v; stopped: %v; after: %v", before, stopped, after)
	}
}

func TestAMissInOneRunShows(t *testing.T) {
	r := &row{scenario: scenario{name: "s", legend: "Legend"}, guard: "g"}
	for _, v := range []float64{0, 0.05, 0.101} {
		r.runs = append(r.runs, []figure{{"Refused %", v, "≤", 0.1}})
	}
	var out strings.Builder
	writeTables(&out, []*row{r})
	if want := "| s | g | 0.05 | **misses** refused % in 1 of 3 runs |"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in:\n%s", want, &out)
	}
}

func TestFlags(t *testing.T) {
	o, err := parseFlags([]string{"-scenarios", "Rate, hang", "-guards", "go-zero"}, io.Discard)
	if err != nil || len(o.scenarios) != 3 || len(o.guards) != 1 {
		t.Errorf("%d scenarios, %d guards, %v", len(o.scenarios), len(o.guards), err)
	}
	for _, args := range [][]string{{"-scenarios", "ra"}, {"-guards", ""}, {"-runs", "0"}, {"-parallel", "99"}} {
		if _, err := parseFlags(args, io.Discard); err == nil || !strings.Contains(err.Error(), args[0]) {
			t.Errorf("%v: %v", args, err)
		}
	}
}
