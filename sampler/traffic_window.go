package sampler

import "time"

const (
	windowMarks = 4
	markEvery   = 500 * time.Millisecond
)

// Summary describes the last one and a half to two seconds of traffic.
type Summary struct {
	Throughput float64 // successes a second
	ErrorRate  float64 // failures of either kind over calls with a verdict, 0 to 1
	// Quantiles of the successes' latency; 0 when there were none.
	P1, P50, P90, P99 time.Duration
}

// Window turns successive [Totals] into a [Summary] over a sliding window.
// The zero value is ready for use by one goroutine.
type Window struct {
	marks [windowMarks]struct {
		at     time.Duration
		totals Totals
	}
	newest  int
	started bool
}

// Advance takes the totals at time now and summarises the window that ends
// there. The first call only marks where the window starts.
func (w *Window) Advance(now time.Duration, totals *Totals) Summary {
	due := int(min((now-w.marks[w.newest].at)/markEvery, windowMarks))
	if !w.started {
		due, w.started = windowMarks, true
	}
	for range due {
		w.newest = (w.newest + 1) % windowMarks
		w.marks[w.newest].at, w.marks[w.newest].totals = now, *totals
	}
	oldest := &w.marks[(w.newest+1)%windowMarks]
	if now <= oldest.at {
		return Summary{}
	}
	span := *totals
	span.Subtract(&oldest.totals)
	successes := float64(span.Ended[Success])
	failures := float64(span.Ended[Failure] + span.Ended[Overload])
	return Summary{
		Throughput: successes / (now - oldest.at).Seconds(),
		ErrorRate:  failures / max(successes+failures, 1),
		P1:         span.Latency.Quantile(0.01),
		P50:        span.Latency.Quantile(0.5),
		P90:        span.Latency.Quantile(0.9),
		P99:        span.Latency.Quantile(0.99),
	}
}
