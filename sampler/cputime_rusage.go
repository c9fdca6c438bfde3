//go:build unix && !linux

package sampler

import (
	"os"
	"syscall"
	"time"
)

// processTime returns the user and system time of this process. gopsutil
// would start ps for each reading on macOS.
func processTime() (time.Duration, error) {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return 0, os.NewSyscallError("getrusage", err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), nil
}
