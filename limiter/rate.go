package limiter

import "time"

// Rate is a number of events per period, such as 100 per minute.
//
// The zero Rate means "not set": configuration treats it as the default and
// constructors refuse it. A zero Count with a positive Per refuses everything.
type Rate struct {
	Count int
	Per   time.Duration
}

// IsZero reports whether r is "not set".
func (r Rate) IsZero() bool { return r == Rate{} }

// PerSecond returns r in events per second, and 0 for the zero Rate.
func (r Rate) PerSecond() float64 {
	if r.Per <= 0 {
		return 0
	}
	return float64(r.Count) / r.Per.Seconds()
}

// Decision is a rate limiter's answer to one request.
type Decision struct {
	Allowed    bool
	Remaining  int           // how much more could be taken right now
	Reset      time.Duration // until the limiter is as good as new
	RetryAfter time.Duration // when refused, until the same request would pass
}
