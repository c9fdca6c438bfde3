package breaker

import (
	"sync/atomic"

	"github.com/spillway-go/spillway/internal/stripe"
)

const cacheLine = 64

// counter is a running total that goroutines on different cores can add to
// without, as a rule, sharing a cache line.
type counter struct {
	stripes [stripe.Count]struct {
		_ [cacheLine - 8]byte
		n atomic.Uint64
	}
	_ [cacheLine - 8]byte
}

func (c *counter) inc() { c.stripes[stripe.Index()%stripe.Count].n.Add(1) }

func (c *counter) load() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}
