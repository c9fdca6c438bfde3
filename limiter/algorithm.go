package limiter

import (
	"fmt"
	"strings"
)

// Algorithm names a way of enforcing a Rate. The zero value is the token bucket.
type Algorithm uint8

// The algorithms. Each is described at the type of the same name.
const (
	AlgTokenBucket Algorithm = iota
	AlgLeakyBucket
	AlgFixedWindow
	AlgSlidingWindow
	AlgSlidingLog
)

// String returns a name such as "token-bucket".
func (a Algorithm) String() string {
	if a > AlgSlidingLog {
		return fmt.Sprintf("Algorithm(%d)", uint8(a))
	}
	return [...]string{"token-bucket", "leaky-bucket", "fixed-window", "sliding-window", "sliding-log"}[a]
}

// MarshalText writes the name that String returns.
func (a Algorithm) MarshalText() ([]byte, error) {
	if a > AlgSlidingLog {
		return nil, fmt.Errorf("unknown algorithm %d", uint8(a))
	}
	return []byte(a.String()), nil
}

// UnmarshalText reads a name, ignoring letter case, spaces, hyphens and
// underscores. Empty text is the token bucket.
func (a *Algorithm) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*a = AlgTokenBucket
	} else if !setNamed(a, text, AlgSlidingLog) {
		return fmt.Errorf("unknown algorithm %.40q: want token-bucket, leaky-bucket, fixed-window, sliding-window or sliding-log", text)
	}
	return nil
}

// setNamed sets v to the value, up to last, that text names, and reports whether
// there is one. It ignores letter case, spaces, hyphens and underscores.
func setNamed[T interface {
	~uint8
	fmt.Stringer
}](v *T, text []byte, last T) bool {
	bare := strings.NewReplacer(" ", "", "-", "", "_", "").Replace
	name := bare(strings.TrimSpace(string(text)))
	for known := T(0); known <= last; known++ {
		if strings.EqualFold(name, bare(known.String())) {
			*v = known
			return true
		}
	}
	return false
}
