package degrade

import "context"

// Priority says how much a call matters. In an overload a guard refuses lower
// priorities first. The zero value is [Normal].
type Priority int8

// The priorities, from the first to be refused to the last.
const (
	Background Priority = iota - 2 // batch jobs, prefetching, crawlers
	Low                            // work that a user would hardly miss
	Normal                         // everything that says nothing else
	High                           // work that a user is waiting for
	Critical                       // checkout, sign-in: what the service exists for
)

// Priorities is the number of priorities; see [Priority.Index].
const Priorities = int(Critical-Background) + 1

var priorityNames = [Priorities]string{"background", "low", "normal", "high", "critical"}

// Index returns p's place from 0 for [Background] to Priorities-1 for
// [Critical]. A value outside that range counts as the nearest one inside it.
func (p Priority) Index() int {
	return int(min(max(p, Background), Critical) - Background)
}

// String returns the lower-case name that [ParsePriority] reads.
func (p Priority) String() string { return priorityNames[p.Index()] }

// ParsePriority reads a priority's name in any letter case.
func ParsePriority(s string) (Priority, error) {
	i, err := parseName("priority", priorityNames[:], s)
	if err != nil {
		return Normal, err
	}
	return Background + Priority(i), nil
}

// MarshalText implements [encoding.TextMarshaler].
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Priority) UnmarshalText(text []byte) error {
	parsed, err := ParsePriority(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}

type priorityKey struct{}

// WithPriority returns a context that carries p to every guard that sees it.
// If ctx already has that priority, as most have [Normal], it allocates nothing.
func WithPriority(ctx context.Context, p Priority) context.Context {
	if PriorityFrom(ctx) == p {
		return ctx
	}
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityFrom returns the priority that ctx carries, or [Normal].
func PriorityFrom(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}
