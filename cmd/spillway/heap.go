package main

import "github.com/spillway-go/spillway/sampler"

// maxHeapFloor makes collections about a quarter as frequent in a quiet proxy.
const maxHeapFloor = 16 << 20

// heapFloor returns memory to keep and never touch. Go collects whenever the heap
// has doubled, which with a proxy's few live megabytes is every few hundred
// requests. A higher GOGC would instead multiply the heap of a storm's many
// connections too.
func heapFloor() []byte {
	size := uint64(maxHeapFloor)
	if memory, _ := sampler.NewMemory().Read(); memory.Limit > 0 { // the reading holds despite an error
		size = min(size, memory.Limit/16)
	}
	return make([]byte, size)
}
