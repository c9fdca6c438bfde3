//go:build linux || !unix

package sampler

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/shirou/gopsutil/v3/common"
	"github.com/shirou/gopsutil/v3/process"
)

// processTime returns the user and system time of this process. On Linux gopsutil
// also looks up the boot time, and allocates for both, so read a few times a second
// at most. Its cache of that is left off, being a switch for the whole program.
func processTime() (time.Duration, error) {
	// Monitoring agents point HOST_PROC at the host's /proc, where our process
	// ID belongs to somebody else.
	ctx := context.WithValue(context.Background(), common.EnvKey, common.EnvMap{common.HostProcEnvKey: "/proc"})
	self := process.Process{Pid: int32(os.Getpid())}
	times, err := self.TimesWithContext(ctx)
	if err != nil {
		return 0, err
	}
	return time.Duration(math.Round((times.User + times.System) * float64(time.Second))), nil
}
