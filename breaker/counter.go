package breaker

import (
	"sync/atomic"
	"unsafe"
)

const (
	stripeBits = 4
	cacheLine  = 64
)

// counter is a running total that goroutines on different cores can add to
// without, as a rule, sharing a cache line.
type counter struct {
	stripes [1 << stripeBits]struct {
		_ [cacheLine - 8]byte
		n atomic.Uint64
	}
	_ [cacheLine - 8]byte
}

// inc picks a stripe by the address of the goroutine's stack, which is cheap to
// get and seldom changes. Any choice gives the right total.
func (c *counter) inc() {
	var onStack byte
	const stackBits, golden = 11, 0x9E3779B1 // the smallest stack is 2 KiB; Fibonacci hashing
	id := uint32(uintptr(unsafe.Pointer(&onStack)) >> stackBits)
	c.stripes[id*golden>>(32-stripeBits)].n.Add(1)
}

func (c *counter) load() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}
