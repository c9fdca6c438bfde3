package limiter

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// Rate is a number of events per period, such as 100 per minute.
//
// The zero Rate means "not set": configuration treats it as the default and
// constructors refuse it. A zero Count with a positive Per refuses everything.
type Rate struct {
	Count int
	Per   time.Duration
}

// Unlimited returns the Rate that admits everything, whatever the burst.
func Unlimited() Rate { return Rate{Count: math.MaxInt, Per: time.Nanosecond} }

// Validate returns an error that names the field at fault unless a limiter can
// enforce r. The zero Rate is not valid.
func (r Rate) Validate() error {
	switch {
	case r.IsZero():
		return errors.New("rate is not set")
	case r.Count < 0:
		return fmt.Errorf("rate Count must not be negative, got %d", r.Count)
	case r.Per <= 0:
		return fmt.Errorf("rate Per must be positive, got %v", r.Per)
	}
	return nil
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

	// Never reports a refusal that waiting cannot cure: the rate is zero, or the
	// cost is negative or more than the limiter holds. RetryAfter is then one
	// period, so that a caller who retries anyway does not spin.
	Never bool

	// What Refund gives back.
	cost     int
	at       int64
	refunded uint64 // see bucketState
}
