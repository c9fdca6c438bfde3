package limiter

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxRateText is the longest text that ParseRate reads.
const maxRateText = 100

// rateSyntax captures a count, with or without thousands separators, and a
// period. "1,5" does not match, since it could be read in two ways.
var rateSyntax = regexp.MustCompile(
	`^(\d*\.?\d+|[1-9]\d{0,2}(?:[,_]\d{3})+)\s*(?:r|reqs?|requests?)?\s*(?:/|per\b)\s*(\S.*)$`)

// periodSyntax captures an optional number and a unit.
var periodSyntax = regexp.MustCompile(`^(\d*\.?\d+)?\s*(\pL+)$`)

// ParseRate reads a rate as people write it: "100/min", "100 per hour",
// "10/30s", "1,000 / day", "0.2/s", "0/s" or "unlimited". Letter case and
// spacing do not matter. Units run from nanoseconds to weeks, and "m" is a
// minute. A fraction is kept exact: "0.2/s" is one per five seconds.
func ParseRate(s string) (Rate, error) {
	if len(s) > maxRateText {
		return Rate{}, fmt.Errorf("rate is longer than %d bytes", maxRateText)
	}
	r, err := parseRate(strings.ToLower(strings.Join(strings.Fields(s), " ")))
	if err != nil {
		return Rate{}, fmt.Errorf("rate %q: %w", s, err)
	}
	return r, nil
}

func parseRate(s string) (Rate, error) {
	if s == "unlimited" {
		return Unlimited(), nil
	}
	if strings.HasPrefix(s, "-") {
		return Rate{}, errors.New("the count must not be negative")
	}
	m := rateSyntax.FindStringSubmatch(s)
	if m == nil {
		return Rate{}, errors.New(`want a count and a period, such as "100/min" or "10/30s", or "unlimited"`)
	}
	per, err := parsePeriod(m[2])
	if err != nil {
		return Rate{}, err
	}
	count := decimal(strings.ReplaceAll(strings.ReplaceAll(m[1], ",", ""), "_", ""))
	if !count.Num().IsInt64() || count.Num().Int64() > math.MaxInt {
		return Rate{}, errors.New("the count has too many digits")
	}
	per.Mul(per, new(big.Rat).SetInt(count.Denom()))
	switch {
	case per.Sign() <= 0:
		return Rate{}, errors.New("the period must be positive")
	case !per.IsInt():
		return Rate{}, errors.New("the period must be a whole number of nanoseconds")
	case !per.Num().IsInt64():
		return Rate{}, errors.New("the period is longer than 292 years")
	}
	return Rate{Count: int(count.Num().Int64()), Per: time.Duration(per.Num().Int64())}, nil
}

// parsePeriod returns the period in nanoseconds.
func parsePeriod(s string) (*big.Rat, error) {
	m := periodSyntax.FindStringSubmatch(s)
	if m == nil {
		d, err := time.ParseDuration(strings.ReplaceAll(s, " ", ""))
		if err != nil {
			return nil, fmt.Errorf(`period %q: want a unit or a duration, such as "min" or "1h30m"`, s)
		}
		return big.NewRat(int64(d), 1), nil
	}
	unit := unitNamed(m[2])
	if unit == 0 {
		return nil, fmt.Errorf("unknown unit %q: want ms, s, min, h, day or week", m[2])
	}
	per := big.NewRat(int64(unit), 1)
	if m[1] != "" {
		per.Mul(per, decimal(m[1]))
	}
	return per, nil
}

// decimal converts digits with an optional point, as the patterns capture them.
func decimal(s string) *big.Rat {
	r, _ := new(big.Rat).SetString(s)
	return r
}

// unitNamed returns 0 for an unknown name. Months and years are unknown because
// they have no fixed length.
func unitNamed(name string) time.Duration {
	switch name {
	case "ns", "nanosecond", "nanoseconds":
		return time.Nanosecond
	case "us", "µs", "μs", "microsecond", "microseconds":
		return time.Microsecond
	case "ms", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// String returns r as ParseRate reads it, such as "100/min" or "10/30s". The
// zero Rate is "unset".
func (r Rate) String() string {
	switch r {
	case Rate{}:
		return "unset"
	case Unlimited():
		return "unlimited"
	}
	count := strconv.Itoa(r.Count) + "/"
	for _, name := range [...]string{"day", "h", "min", "s", "ms"} {
		switch unit := unitNamed(name); {
		case r.Per == unit:
			return count + name
		case r.Per > 0 && r.Per%unit == 0:
			return count + strconv.FormatInt(int64(r.Per/unit), 10) + name
		}
	}
	return count + strconv.FormatInt(int64(r.Per), 10) + "ns"
}

// MarshalText writes r as String does, and the zero Rate as empty text.
func (r Rate) MarshalText() ([]byte, error) {
	if r.IsZero() {
		return []byte{}, nil
	}
	if err := r.Validate(); err != nil {
		return nil, err
	}
	return []byte(r.String()), nil
}

// UnmarshalText reads what ParseRate does, and empty text as the zero Rate.
func (r *Rate) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*r = Rate{}
		return nil
	}
	parsed, err := ParseRate(string(text))
	if err == nil {
		*r = parsed
	}
	return err
}
