package main

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"
)

// A scenario is a dependency's trouble and the targets for a guard in front of it.
type scenario struct {
	name, about string
	legend      string // shared by the scenarios of one table
	alone       bool   // its guards watch the process, so nothing else may run in it
	run         func(*trial) ([]figure, error)
}

func scenarios() []scenario {
	return []scenario{
		{name: "rate-bucket", about: "takes a fixed rate by a token bucket", legend: rateLegend, run: fixedRate(tokenBucket)},
		{name: "rate-window", about: "takes a fixed count in each second", legend: rateLegend, run: fixedRate(fixedWindow)},
		{name: "dead-refused", about: "refuses connections for 10 s", legend: outageLegend, run: outage(http.StatusServiceUnavailable, true)},
		{name: "dead-503", about: "answers only 503 for 10 s", legend: outageLegend, run: outage(http.StatusServiceUnavailable, false)},
		{name: "hang", about: "answers nothing for 10 s", legend: outageLegend, run: outage(hang, false)},
		{name: "flaky-500", about: "answers 500 to a steady 5%", legend: flakyLegend, run: steadyFailures(http.StatusInternalServerError)},
		{name: "flaky-503", about: "answers 503 to a steady 5%", legend: flakyLegend, run: steadyFailures(http.StatusServiceUnavailable)},
		{name: "chain", about: "is the overloaded last of three services that retry", legend: chainLegend, alone: true, run: chain},
	}
}

// callDependency offers the load to one server, through the trial's guard.
func (t *trial) callDependency(s *server, phases ...phase) error {
	protected, err := t.guard.protect(t)
	if err != nil {
		return err
	}
	transport, url := t.transport(), "http://"+s.addr
	t.offer(phases, 0, func(ctx context.Context, c *call) {
		c.answered, c.open = protected(ctx, func(ctx context.Context) error {
			err := get(ctx, transport, url)
			c.sent, c.served = true, err == nil
			return err
		})
	})
	return nil
}

const rateLegend = `A dependency takes 400 calls a second and answers 503 at once to the rest. It is offered 200 a second
for 2 s and then 1,200 for 10 s. Capacity used and failed calls are of the last 5 s; go-zero and aegis have no open state.`

func fixedRate(kind func(perSecond int) behaviour) func(*trial) ([]figure, error) {
	const capacity, onset, settled, end = 400, 2 * time.Second, 7 * time.Second, 12 * time.Second
	return func(t *trial) ([]figure, error) {
		s, err := t.serve(t.handler(kind(capacity)))
		if err != nil {
			return nil, err
		}
		err = t.callDependency(s, phase{onset, capacity / 2}, phase{end, 3 * capacity})
		late := t.calls.between(settled, end)
		return []figure{
			{"Capacity used %", 100 * late.count(served) / (capacity * (end - settled).Seconds()), "≥", 90},
			{"Failed % of sent", late.where(sent).percent(call.failed), "<", 10},
			{"Refused while open", t.calls.count(func(c call) bool { return c.open }), "≤", 0},
		}, err
	}
}

const (
	outageRate  = 1000
	outageStart = 5 * time.Second
	outageEnd   = outageStart + 10*time.Second
	outageRun   = outageEnd + 12*time.Second
	warmUp      = 3 * time.Second

	outageLegend = `A dependency gets 1,000 calls a second: 5 s of health, 10 s of outage and 12 s after. From its first call after the
outage, what it can serve grows from 100 to 1,500 a second over 3 s. It answers 503 to the rest, and is knocked over for 2 s
if a quarter of a second brings twice what it can serve. Still sent is the worst second of the outage, from one second after
the first failure. Answered includes fallbacks, which the peers get by hand. Back is when 99% are served from then on.`
)

func outage(downStatus int, stopListening bool) func(*trial) ([]figure, error) {
	return func(t *trial) ([]figure, error) {
		dependency := &fragile{downStatus: downStatus, downUntil: outageEnd}
		s, err := t.serve(t.handler(dependency.status))
		if err != nil {
			return nil, err
		}
		restarted := make(chan error, 1)
		go func() {
			if !stopListening {
				restarted <- nil
				return
			}
			time.Sleep(outageStart - t.now())
			s.stop()
			time.Sleep(outageEnd - t.now())
			restarted <- s.restart()
		}()
		err = errors.Join(t.callDependency(s, phase{outageRun, outageRate}), <-restarted)
		return []figure{
			{"Still sent %", stillSent(t.calls), "≤", 1},
			{"Answered %", t.calls.between(outageStart, outageEnd).percent(func(c call) bool { return c.answered }), "≥", 100},
			{"Back after s", backAfter(t.calls), "≤", 10},
			{"Knocked over", float64(dependency.knockdowns.Load()), "≤", 0},
		}, err
	}
}

func stillSent(cs calls) (worst float64) {
	firstFailure := outageEnd
	for _, c := range cs.where(call.failed) {
		if c.ended >= outageStart {
			firstFailure = min(firstFailure, c.ended)
		}
	}
	if firstFailure+2*time.Second > outageEnd {
		return math.NaN()
	}
	for from := firstFailure + time.Second; from+time.Second <= outageEnd; from += 100 * time.Millisecond {
		worst = max(worst, cs.between(from, from+time.Second).percent(sent))
	}
	return worst
}

func backAfter(cs calls) float64 {
	const step = 250 * time.Millisecond
	back := outageRun
	for back > outageEnd && cs.between(back-step, back).percent(served) >= 99 {
		back -= step
	}
	if back == outageRun {
		return math.Inf(1)
	}
	return (back - outageEnd).Seconds()
}

const flakyLegend = `A dependency fails 5% of calls at random, whatever the load. It gets 1,000 calls a second for 10 s.`

func steadyFailures(status int) func(*trial) ([]figure, error) {
	return func(t *trial) ([]figure, error) {
		s, err := t.serve(t.handler(flaky(0.05, status, t.rng.Uint64())))
		if err != nil {
			return nil, err
		}
		err = t.callDependency(s, phase{10 * time.Second, 1000})
		return []figure{{"Refused %", t.calls.percent(func(c call) bool { return !c.sent }), "≤", 0.1}}, err
	}
}
