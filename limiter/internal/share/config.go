package share

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

const (
	// maxName bounds names and prefixes, which are part of every stored key.
	maxName = 1024
	// maxCount keeps sums of permits exact in a float64, Lua's only number.
	maxCount int64 = 1e15
	// MaxWait caps the durations in a Decision at about a century, which is
	// exact in a float64 of microseconds and cannot overflow a Duration.
	MaxWait = 1 << 61 * time.Nanosecond

	// defaultTimeout leaves half of 100 ms for a busy scheduler.
	defaultTimeout = 50 * time.Millisecond
	// defaultNodes is a guess that is off by at most a factor of four for any
	// cluster of 1 to 16 nodes.
	defaultNodes = 4
)

// Options are the settings that every store has.
type Options struct {
	Prefix  string
	Timeout time.Duration
	Nodes   int
}

// Config is a checked configuration with its defaults filled in. Burst is the
// most that one call may cost, whatever the algorithm.
type Config struct {
	limiter.SharedConfig
	Options
}

// NewConfig checks c and o and fills in their defaults, other than Prefix.
func NewConfig(c limiter.SharedConfig, o Options) (Config, error) {
	if err := cmp.Or(checkLimit(c), checkOptions(o)); err != nil {
		return Config{}, err
	}
	c.Burst = cmp.Or(c.Burst, c.Rate.Count)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.Nodes = cmp.Or(o.Nodes, defaultNodes)
	return Config{c, o}, nil
}

func checkLimit(c limiter.SharedConfig) error {
	switch {
	case c.Name == "":
		return errors.New("field Name is required")
	case len(c.Name) > maxName:
		return fmt.Errorf("field Name has %d bytes, more than %d", len(c.Name), maxName)
	case c.Algorithm > limiter.AlgSlidingLog:
		return fmt.Errorf("field Algorithm has the unknown value %d", c.Algorithm)
	case c.OnFailure > limiter.FailDeny:
		return fmt.Errorf("field OnFailure has the unknown value %d", c.OnFailure)
	case c.MaxKeys < 0:
		return fmt.Errorf("field MaxKeys must not be negative, got %d", c.MaxKeys)
	case c.Burst < 0 || int64(c.Burst) > maxCount:
		return fmt.Errorf("field Burst must be from 0 to %d, got %d", maxCount, c.Burst)
	case c.Burst != 0 && c.Algorithm > limiter.AlgLeakyBucket:
		return fmt.Errorf("field Burst does not apply to %v", c.Algorithm)
	case int64(c.Rate.Count) > maxCount && c.Rate != limiter.Unlimited():
		return fmt.Errorf("rate Count must be at most %d, got %d", maxCount, c.Rate.Count)
	}
	return c.Rate.Validate()
}

func checkOptions(o Options) error {
	switch {
	case len(o.Prefix) > maxName:
		return fmt.Errorf("option Prefix has %d bytes, more than %d", len(o.Prefix), maxName)
	case strings.ContainsAny(o.Prefix, "{}"):
		return errors.New("option Prefix must not contain braces")
	case o.Timeout < 0:
		return fmt.Errorf("option Timeout must not be negative, got %v", o.Timeout)
	case o.Nodes < 0:
		return fmt.Errorf("option Nodes must not be negative, got %d", o.Nodes)
	}
	return nil
}

// StoredName returns the name with every separator of either store escaped.
func (c *Config) StoredName() string { return url.QueryEscape(c.Name) }

// Obvious answers the calls whose outcome depends on no state.
func (c *Config) Obvious(n int) (d limiter.Decision, ok bool) {
	switch {
	case n >= 0 && c.Rate == limiter.Unlimited():
		return limiter.Decision{Allowed: true, Remaining: math.MaxInt}, true
	case n < 0 || n > c.Burst || c.Rate.Count == 0:
		return limiter.Decision{Never: true, RetryAfter: c.Rate.Per}, true
	}
	return d, false
}

// TimeFor returns how long the whole limit takes to earn so many permits,
// rounded up.
func (c *Config) TimeFor(permits float64) time.Duration {
	if permits <= 0 {
		return 0
	}
	return time.Duration(min(math.Ceil(permits*float64(c.Rate.Per)/float64(c.Rate.Count)), float64(MaxWait)))
}

// Earned returns the permits that the whole limit earns in d.
func (c *Config) Earned(d time.Duration) float64 {
	return float64(d) * float64(c.Rate.Count) / float64(c.Rate.Per)
}
