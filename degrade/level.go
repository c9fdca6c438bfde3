package degrade

import (
	"fmt"
	"strings"
)

// Level says how much a service is giving up. The zero value is [None].
type Level uint8

// The levels, from healthy to hardest pressed.
const (
	None   Level = iota // everything is on
	Light               // what nobody would miss is off
	Heavy               // most optional work is off
	Severe              // only what the service exists for is left

	// Never is above every level that is reached. As [FeatureConfig.OffAt] it keeps
	// a feature on under any pressure.
	Never
)

var levelNames = [...]string{"none", "light", "heavy", "severe", "never"}

// String returns the lower-case name that [Level.UnmarshalText] reads.
func (l Level) String() string {
	if l > Never {
		return fmt.Sprintf("Level(%d)", uint8(l))
	}
	return levelNames[l]
}

// MarshalText implements [encoding.TextMarshaler].
func (l Level) MarshalText() ([]byte, error) {
	if l > Never {
		return nil, fmt.Errorf("unknown level %d", uint8(l))
	}
	return []byte(l.String()), nil
}

// UnmarshalText reads a level's name in any letter case.
func (l *Level) UnmarshalText(text []byte) error {
	i, err := parseName("level", levelNames[:], string(text))
	if err == nil {
		*l = Level(i)
	}
	return err
}

// parseName returns the index of s in names, ignoring case and surrounding space.
func parseName(kind string, names []string, s string) (int, error) {
	trimmed := strings.TrimSpace(s)
	for i, name := range names {
		if strings.EqualFold(trimmed, name) {
			return i, nil
		}
	}
	return 0, fmt.Errorf("unknown %s %.40q: want one of %s", kind, s, strings.Join(names, ", "))
}
