package storm

import (
	"context"
	"os/exec"
	"syscall"
	"time"
)

func lowPriority(ctx context.Context, program string) *exec.Cmd {
	const belowNormalPriorityClass = 0x4000
	cmd := exec.CommandContext(ctx, program)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: belowNormalPriorityClass}
	return cmd
}

func cpuTime() (time.Duration, error) {
	self, err := syscall.GetCurrentProcess()
	if err != nil {
		return 0, err
	}
	var created, exited, kernel, user syscall.Filetime
	err = syscall.GetProcessTimes(self, &created, &exited, &kernel, &user)
	span := func(t syscall.Filetime) time.Duration {
		return (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime)) * 100
	}
	return span(kernel) + span(user), err
}

// descriptorLimit returns most: Windows has no such limit.
func descriptorLimit(most int) int { return most }
