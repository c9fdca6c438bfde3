// Package stripe spreads counters over cache lines, so that goroutines on
// different cores seldom write the same one. Any stripe gives the right total.
package stripe

import (
	"sync/atomic"
	"unsafe"
)

const bits = 4

// Count is the number of stripes.
const Count = 1 << bits

// Index picks the calling goroutine's stripe by the address of its stack, which
// seldom changes. Go offers no cheaper identity.
func Index() uint8 {
	const stackBits, golden = 11, 0x9E3779B97F4A7C15 // the smallest stack is 2 KiB; Fibonacci hashing
	var onStack byte
	return uint8(uint64(uintptr(unsafe.Pointer(&onStack))>>stackBits) * golden >> (64 - bits))
}

// Set is one T until [Set.Spread] adds one for each stripe, so that only busy
// counters pay for the memory and for reading it. T should fill whole cache
// lines. The zero value is ready for concurrent use.
type Set[T any] struct {
	stripes atomic.Pointer[[Count]T]
	_       [56]byte
	first   T
}

// At returns the T to write for a result of [Index].
func (s *Set[T]) At(index uint8) *T {
	if stripes := s.stripes.Load(); stripes != nil {
		return &stripes[index%Count]
	}
	return &s.first
}

// Spread gives each stripe a T of its own from now on.
func (s *Set[T]) Spread() {
	if s.stripes.Load() == nil {
		s.stripes.CompareAndSwap(nil, new([Count]T))
	}
}

// All yields every T that may have been written.
func (s *Set[T]) All(yield func(*T) bool) {
	if !yield(&s.first) {
		return
	}
	if stripes := s.stripes.Load(); stripes != nil {
		for i := range stripes {
			if !yield(&stripes[i]) {
				return
			}
		}
	}
}
