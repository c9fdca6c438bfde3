package breaker

import (
	"math"
	"time"
)

const (
	// buckets is the window's resolution: an outcome is remembered for between
	// nine and ten tenths of it.
	buckets = 10

	// outageRatio is far enough above any tolerable failure rate that chance does
	// not reach it, yet allows for a few answers from a cache in front of a dead
	// dependency.
	outageRatio = 0.9

	// An outage must last Window/outageSpan, 250 ms by default, so that one broken
	// connection, which fails all its calls at once, does not open the breaker.
	outageSpan = 20
)

type tally struct{ successes, failures uint64 }

func (t tally) calls() uint64 { return t.successes + t.failures }

func (t tally) ratio() float64 { return float64(t.failures) / float64(t.calls()) }

// window decides whether the recent outcomes call for opening the breaker.
//
// It hears of each failure as it happens, but of successes only as a running
// total, since they read no clock. Those that came between two looks are taken to
// be spread evenly over that time. The more calls fail, the more often it looks,
// so the estimate is close whenever it matters.
type window struct {
	ring      [buckets]tally // newest first
	headStart time.Duration  // when ring[0] began
	seenAt    time.Duration  // the last look
	seen      uint64         // the total of successes then

	streak   int   // failures since the last success
	run      tally // the latest stretch of calls that nearly all failed
	runStart time.Duration
}

// clear forgets everything up to now.
func (w *window) clear(now time.Duration, successes uint64) {
	*w = window{headStart: now, seenAt: now, seen: successes}
}

// look slides the window up to now and enters the successes since the last look.
func (w *window) look(c *Config, now time.Duration, successes uint64) {
	width := c.Window / buckets
	if age := now - w.headStart; age >= width {
		w.headStart = now - age%width
		n := min(int64(age/width), buckets)
		copy(w.ring[n:], w.ring[:])
		clear(w.ring[:n])
	}
	if fresh := successes - w.seen; fresh > 0 {
		w.spread(fresh, now, width)
		w.streak = 0
		w.run.successes += fresh
	}
	w.seenAt, w.seen = now, successes
}

// spread shares n successes among the buckets between the last look and now.
func (w *window) spread(n uint64, now, width time.Duration) {
	var placed uint64
	for i := range w.ring {
		start := w.headStart - time.Duration(i)*width
		if start <= w.seenAt {
			w.ring[i].successes += n - placed
			return
		}
		since := uint64(math.Round(float64(n) * float64(now-start) / float64(now-w.seenAt)))
		w.ring[i].successes += since - placed
		placed = since
	}
}

func (w *window) total() (sum tally) {
	for _, t := range w.ring {
		sum.successes += t.successes
		sum.failures += t.failures
	}
	return sum
}

// fail records a failure, and returns the reason to open or else "".
func (w *window) fail(c *Config, now time.Duration, successes uint64) Cause {
	w.look(c, now, successes)
	w.ring[0].failures++
	w.streak++
	w.run.failures++
	if w.run.failures == 1 || w.run.ratio() < max(outageRatio, c.FailureRatio) || now-w.runStart > c.Window {
		w.run, w.runStart = tally{failures: 1}, now
	}

	total, enough := w.total(), uint64(c.MinCalls)
	switch {
	case total.calls() >= enough && total.ratio() >= c.FailureRatio:
		return CauseRatio
	case w.run.calls() >= enough && now-w.runStart >= c.Window/outageSpan:
		return CauseOutage
	case total.calls() < enough && c.Streak != Off && w.streak >= c.Streak:
		return CauseStreak
	}
	return ""
}
