package adaptive

import (
	"context"
	"sync/atomic"
)

// Nested is a context that notices when a guard refuses a call made with it.
// Server adapters give one to each handler: if the handler then answers 503
// because an inner guard refused, that is no sign that the server is overloaded.
//
// Use a pointer to it: ctx := &adaptive.Nested{Context: parent}.
type Nested struct {
	context.Context
	refused atomic.Bool
}

type nestedKey struct{}

// Value implements [context.Context].
func (n *Nested) Value(key any) any {
	if key == (nestedKey{}) {
		return n
	}
	return n.Context.Value(key)
}

// Refused reports whether a guard has refused a call under this context.
func (n *Nested) Refused() bool { return n.refused.Load() }

func noteRefusal(ctx context.Context) {
	for {
		n, ok := ctx.Value(nestedKey{}).(*Nested)
		if !ok {
			return
		}
		n.refused.Store(true)
		ctx = n.Context
	}
}
