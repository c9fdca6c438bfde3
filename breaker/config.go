package breaker

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Off is the [Config.Streak] that switches that rule off.
const Off = -1

const (
	maxProbes   = 1000
	minDuration = time.Millisecond     // anything less is a number without its unit
	maxDuration = 365 * 24 * time.Hour // keeps sums of durations far from overflow
)

// Config says when a breaker opens and how it recovers. A zero field means its
// default. Durations that are set lie between a millisecond and a year.
type Config struct {
	// FailureRatio is the share of the window's calls, above 0 and at most 1, at
	// which failures open the breaker. Default 0.5.
	FailureRatio float64

	// MinCalls is how many calls the window must hold before a ratio counts.
	// Default 20.
	MinCalls int

	// Window is how long an outcome is remembered. Default 5 s.
	//
	// Earlier successes do not hide an outage: the breaker also opens when nine in
	// ten (or FailureRatio, if higher) of at least MinCalls calls have failed for a
	// twentieth of the window.
	Window time.Duration

	// Streak is how many failures in a row, however far apart, open the breaker
	// while the window holds fewer than MinCalls calls. Default 10; [Off] for never.
	Streak int

	// SlowCall makes a call that lasts this long or longer a failure, even if it
	// succeeds. By default no call is too slow.
	SlowCall time.Duration

	// Backoff is how long the breaker first stays open. It doubles with each failed
	// recovery, and up to a fifth is taken off at random. Default 1 s, or MaxBackoff
	// if that is less.
	Backoff time.Duration

	// MaxBackoff is where the doubling stops. Default three times Backoff.
	MaxBackoff time.Duration

	// Probes is how many calls a half-open breaker lets through. It closes when all
	// have succeeded and opens when one fails. Default 3, at most 1,000.
	Probes int

	// ProbeTimeout is how long a probe may hold its slot. After that another call
	// gets the slot, and the probe's result is dropped. A late success shows that
	// the dependency is merely slow, so later probes get twice the time it took.
	// Default 3 s.
	ProbeTimeout time.Duration

	// OnChange, if set, is told of every change of state: in order, one at a time
	// and outside the breaker's lock, so it may use the breaker. It runs on a
	// caller's goroutine and should be quick; if it falls 1,024 events behind, the
	// oldest are dropped.
	OnChange func(Event)
}

// Validate returns an error that names every field with a bad value.
func (c Config) Validate() error {
	var errs []error
	check := func(ok bool, field string, got any, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("breaker: %s is %v: want %s, or 0 for the default", field, got, want))
		}
	}
	duration := func(field string, d time.Duration) {
		check(d == 0 || d >= minDuration && d <= maxDuration, field, d, "1ms to a year")
	}
	check(c.FailureRatio >= 0 && c.FailureRatio <= 1, "FailureRatio", c.FailureRatio, "a share of at most 1")
	check(c.MinCalls >= 0, "MinCalls", c.MinCalls, "a positive count")
	check(c.Streak >= Off, "Streak", c.Streak, "a positive count, Off (-1)")
	check(c.Probes >= 0 && c.Probes <= maxProbes, "Probes", c.Probes, "1 to 1000")
	duration("Window", c.Window)
	duration("SlowCall", c.SlowCall)
	duration("Backoff", c.Backoff)
	duration("MaxBackoff", c.MaxBackoff)
	duration("ProbeTimeout", c.ProbeTimeout)
	check(c.MaxBackoff <= 0 || c.MaxBackoff >= c.Backoff, "MaxBackoff", c.MaxBackoff, "at least Backoff")
	return errors.Join(errs...)
}

func (c Config) withDefaults() *Config {
	c.FailureRatio = cmp.Or(c.FailureRatio, 0.5)
	c.MinCalls = cmp.Or(c.MinCalls, 20)
	c.Window = cmp.Or(c.Window, 5*time.Second)
	c.Streak = cmp.Or(c.Streak, 10) // already half of the default MinCalls
	c.Backoff = cmp.Or(c.Backoff, min(time.Second, cmp.Or(c.MaxBackoff, time.Second)))
	c.MaxBackoff = cmp.Or(c.MaxBackoff, 3*c.Backoff)
	c.Probes = cmp.Or(c.Probes, 3)
	c.ProbeTimeout = cmp.Or(c.ProbeTimeout, 3*time.Second)
	return &c
}
