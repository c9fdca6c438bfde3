package control

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/spillway-go/spillway/sampler"
)

const (
	normalClass   = 5
	criticalClass = 9
)

// machine is two cores behind one run queue, which calls, the probe and any
// background goroutines all go through.
type machine struct {
	cost, load  float64 // seconds of CPU a call, and offered load over capacity
	critical    float64
	hogs        int
	unprotected bool
}

type runnable struct {
	since float64
	class int // or one of the two below
}

const (
	probe = -1 - iota
	hog
)

// run returns goodput, the shares served of all and of critical calls, and the p99.
func (m machine) run() (goodput, served, critical, p99 float64) {
	const seconds, refusalCost, slice = 10.0, 30e-6, 0.01
	r := rand.New(rand.NewPCG(1, 2))
	var (
		law             Backlog
		tolerance       = law.Step(BacklogSample{Cores: 2})
		sample          BacklogSample
		queue           = slices.Repeat([]runnable{{class: hog}}, m.hogs)
		cores           [2]float64
		hogging         [2]bool
		offered, timely [sampler.Classes]float64
		latencies       []float64
	)
	arrival, tick, probeSent, probeOut := 0.0, 0.0, -1.0, false
	for now := 0.0; now < seconds; {
		core := slices.Index(cores[:], min(cores[0], cores[1]))
		if now = cores[core]; len(queue) == 0 && !hogging[core] {
			now = max(now, arrival)
		}
		for ; arrival <= now; arrival += r.ExpFloat64() * m.cost / 2 / m.load {
			class := normalClass
			if r.Float64() < m.critical {
				class = criticalClass
			}
			offered[class]++
			queue = append(queue, runnable{arrival, class})
		}
		if hogging[core] {
			queue = append(queue, runnable{now, hog})
		}
		if now-tick >= Tick.Seconds() {
			sample.Elapsed, sample.Cores = duration(now-tick), 2
			tolerance, sample, tick = law.Step(sample), BacklogSample{}, now
		}

		next, work := queue[0], 0.0
		queue, hogging[core] = queue[1:], next.class == hog
		switch {
		case next.class == hog:
			work = slice
		case next.class == probe:
			delay := duration(now - probeSent)
			if probeOut = false; sample.Probes == 0 || delay < sample.Min {
				sample.Min = delay
			}
			sample.Probes, sample.Max = sample.Probes+1, max(sample.Max, delay)
		case probeOut && !m.unprotected && duration(now-probeSent) > tolerance[next.class]:
			sample.Refused[next.class]++
			work = refusalCost
		default:
			if !probeOut && now-probeSent >= 0.002 {
				probeSent, probeOut, queue = now, true, append(queue, runnable{now, probe})
			}
			work = m.cost * math.Exp(0.25*r.NormFloat64()-0.25*0.25/2)
			sample.Passed[next.class]++
			sample.Ended, sample.InHandlers = sample.Ended+1, sample.InHandlers+work
			if latency := now + work - next.since; latency < giveUp {
				timely[next.class]++
				latencies = append(latencies, latency)
			}
		}
		cores[core] = now + work
	}
	for _, waiting := range queue {
		if waiting.class >= 0 && waiting.since > seconds-giveUp {
			offered[waiting.class]--
		}
	}
	all := timely[normalClass] + timely[criticalClass]
	return 100 * all * m.cost / 2 / seconds, 100 * all / (offered[normalClass] + offered[criticalClass]),
		100 * timely[criticalClass] / max(offered[criticalClass], 1), quantile(latencies, 0.99)
}

func TestCPUStormsAreSurvived(t *testing.T) {
	for _, m := range []machine{
		{cost: 0.002, load: 3}, {cost: 0.002, load: 1.2}, {cost: 0.002, load: 5},
		{cost: 0.001, load: 3}, {cost: 0.03, load: 3}, {cost: 0.03, load: 1.3},
	} {
		if goodput, _, _, p99 := m.run(); goodput < 90 || p99 > max(0.3, 20*m.cost) {
			t.Errorf("%+v: goodput %.1f, p99 %.3f s", m, goodput, p99)
		}
	}
	if goodput, _, _, _ := (machine{cost: 0.002, load: 3, unprotected: true}).run(); goodput > 25 {
		t.Errorf("the unprotected control must fail, but has goodput %.1f", goodput)
	}
}

func TestCriticalCallsOutlastACPUStorm(t *testing.T) {
	for _, m := range []machine{{cost: 0.002, load: 3, critical: 0.2}, {cost: 0.012, load: 2, critical: 0.35}} {
		if goodput, _, critical, p99 := m.run(); goodput < 90 || critical < 99 || p99 > max(0.3, 40*m.cost) {
			t.Errorf("%+v: goodput %.1f, critical %.1f, p99 %.3f s", m, goodput, critical, p99)
		}
	}
}

func TestABusyCPUIsNotOverloaded(t *testing.T) {
	for _, m := range []machine{{cost: 0.0003, load: 0.75}, {cost: 0.002, load: 0.85}, {cost: 0.03, load: 0.75}} {
		if _, served, _, _ := m.run(); served < 99.9 {
			t.Errorf("%+v: served %.2f", m, served)
		}
	}
}

func TestBackgroundWorkDoesNotGetCheapCallsRefused(t *testing.T) {
	if _, served, _, _ := (machine{cost: 0.0002, load: 0.01, hogs: 60}).run(); served < 99.9 {
		t.Errorf("served %.2f", served)
	}
}

// Calls that wait on I/O look busy, so here only the backlog's stubbornness tells.
func TestABacklogThatRefusingDoesNotDrainIsTolerated(t *testing.T) {
	var law Backlog
	delay := duration(0.3)
	tolerance := law.Step(BacklogSample{Cores: 2})
	refused := 0
	for range 500 {
		s := BacklogSample{Elapsed: Tick, Cores: 2, Probes: 1, Min: delay, Max: delay, Ended: 2, InHandlers: 0.1}
		if s.Passed[normalClass] = 2; delay > tolerance[normalClass] {
			s.Passed[normalClass], s.Refused[normalClass] = 1, 1
			refused++
		}
		tolerance = law.Step(s)
	}
	if refused > 50 {
		t.Errorf("refused in %d of 500 ticks", refused)
	}
}
