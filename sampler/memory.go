package sampler

import (
	"fmt"
	"io/fs"
	"math"
	"runtime/metrics"
	"time"
)

// staleAfter is how long a live heap figure is believed. A process that is
// filling its memory collects far more often than this.
const staleAfter = 10 * time.Second

// Memory reads how much memory the process needs and how much it may have.
// It judges by the live heap, since garbage lets a healthy process sit near
// its limit. It never starts a garbage collection.
//
// It is not safe for concurrent use and holds nothing that needs closing.
type Memory struct {
	samples   [4]metrics.Sample
	container cachedLimit

	cycles    uint64    // garbage collections finished at the last Read
	collected time.Time // when a Read first saw that number
}

// The positions in Memory.samples.
const (
	liveHeapSample = iota
	stacksSample
	softLimitSample
	cyclesSample
)

// MemoryReading is the process's memory account at one moment.
type MemoryReading struct {
	// Live is the bytes of heap that the last garbage collection found in use,
	// plus the present goroutine stacks. It leaves out memory from cgo and mmap.
	Live uint64
	// Limit is the lesser of GOMEMLIMIT and the cgroup limit, in bytes, or 0 if
	// there is neither. A new cgroup limit shows within five seconds.
	Limit uint64
	// Stale is set when no garbage collection has been seen for ten seconds,
	// so that Live may count memory that was let go long ago. Do not refuse
	// work on a stale reading: a process that allocates nothing does not
	// collect, and the reading would never fall.
	Stale bool
}

// NewMemory returns a memory sampler. It reads nothing until Read is called.
func NewMemory() *Memory { return newMemory(systemFiles()) }

func newMemory(files fs.FS) *Memory {
	group := &cgroup{files: files, controller: "memory"}
	return &Memory{
		samples: [...]metrics.Sample{
			liveHeapSample:  {Name: "/gc/heap/live:bytes"},
			stacksSample:    {Name: "/memory/classes/heap/stacks:bytes"},
			softLimitSample: {Name: "/gc/gomemlimit:bytes"},
			cyclesSample:    {Name: "/gc/cycles/total:gc-cycles"},
		},
		container: cachedLimit{find: func() (float64, error) { return group.least(group.bytesIn) }},
	}
}

// Read returns the present reading. An error means that the cgroup limit is
// unknown; the reading then holds, with GOMEMLIMIT as its only limit.
func (m *Memory) Read() (MemoryReading, error) {
	metrics.Read(m.samples[:])
	value := func(sample int) uint64 { return m.samples[sample].Value.Uint64() }

	now := time.Now()
	if cycles := value(cyclesSample); cycles != m.cycles || m.collected.IsZero() {
		m.cycles, m.collected = cycles, now
	}
	r := MemoryReading{
		Live:  value(liveHeapSample) + value(stacksSample),
		Stale: now.Sub(m.collected) >= staleAfter,
	}

	limit, err := m.container.get()
	if soft := value(softLimitSample); soft > 0 && soft < math.MaxInt64 {
		limit = min(limit, float64(soft))
	}
	if !math.IsInf(limit, 1) {
		r.Limit = uint64(limit)
	}
	if err != nil {
		return r, fmt.Errorf("sampler: reading the memory limit: %w", err)
	}
	return r, nil
}

// Pressure returns Live over Limit, or 0 with no limit. It can pass 1, as
// GOMEMLIMIT is a soft limit.
func (r MemoryReading) Pressure() float64 {
	if r.Limit == 0 {
		return 0
	}
	return float64(r.Live) / float64(r.Limit)
}
