package sampler

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"time"
)

// CPU reads the processor time of this process and how much it may use.
// It is not safe for concurrent use and holds nothing that needs closing.
type CPU struct {
	used  func() (time.Duration, error)
	cores cachedLimit
}

// CPUReading is the process's CPU account at one moment. Two of them give a
// utilisation; see [CPUReading.Since].
type CPUReading struct {
	// Used is user and system time since the process started. It moves in
	// steps of 10 ms on Linux and about 16 ms on Windows.
	Used time.Duration
	// Cores is the least of the exact cgroup quota, the CPU affinity and
	// GOMAXPROCS. A new quota or affinity shows within five seconds.
	Cores float64
}

// NewCPU returns a CPU sampler. It reads nothing until Read is called.
func NewCPU() *CPU { return newCPU(systemFiles(), processTime) }

func newCPU(files fs.FS, used func() (time.Duration, error)) *CPU {
	group := &cgroup{files: files, controller: "cpu"}
	find := func() (float64, error) {
		quota, quotaErr := group.least(group.coresIn)
		cpus, affinityErr := affinity(files)
		return min(quota, cpus), errors.Join(quotaErr, affinityErr)
	}
	return &CPU{used: used, cores: cachedLimit{find: find}}
}

// Read returns the present reading. After an error Cores is still the best
// figure known, but the reading is not fit for Since.
func (c *CPU) Read() (CPUReading, error) {
	cores, limitErr := c.cores.get()
	used, usedErr := c.used()
	r := CPUReading{Used: used, Cores: min(cores, float64(runtime.GOMAXPROCS(0)))}
	if err := errors.Join(usedErr, limitErr); err != nil {
		return r, fmt.Errorf("sampler: reading CPU: %w", err)
	}
	return r, nil
}

// Since returns the share of Cores, from 0 to 1, that the process used in the
// elapsed time between an earlier reading and r.
func (r CPUReading) Since(earlier CPUReading, elapsed time.Duration) float64 {
	if elapsed > 0 && r.Cores > 0 && r.Used > earlier.Used {
		return min(float64(r.Used-earlier.Used)/float64(elapsed)/r.Cores, 1)
	}
	return 0
}
