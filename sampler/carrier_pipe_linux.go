package sampler

import (
	"syscall"
	"unsafe"
)

// These calls cannot block, so they are made without telling the scheduler. In
// an ordinary system call a busy scheduler may give the caller's processor
// away, which would send the request that starts a probe to the back of the
// queue, and make the reader queue twice.

func writeNow(fd uintptr, p []byte) syscall.Errno {
	_, _, errno := syscall.RawSyscall(syscall.SYS_WRITE, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	return errno
}

func readNow(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)))
	return int(n), errno
}
