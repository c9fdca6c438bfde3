//go:build unix

package storm

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

// lowPriority goes through nice because Linux sets priority thread by thread,
// and a Go program has several before main starts.
func lowPriority(ctx context.Context, program string) *exec.Cmd {
	return exec.CommandContext(ctx, "nice", "-n", "15", program)
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

// descriptorLimit returns how many files the process may open, up to most.
func descriptorLimit(most int) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return most
	}
	return int(min(uint64(limit.Cur), uint64(most))) //nolint:unconvert // Cur is signed on FreeBSD
}
