//go:build unix && !linux

package sampler

import (
	"errors"
	"syscall"
)

// Raw system calls are not a stable interface outside Linux. A caller here may
// lose its processor during the call, which delays it but not its probe.

func writeNow(fd uintptr, p []byte) syscall.Errno {
	_, err := syscall.Write(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return errno
}

func readNow(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Read(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}
