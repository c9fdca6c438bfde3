package storm

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"
	"unsafe"
)

// nap is how often the generator wakes: as often as a Go timer would.
const nap = time.Millisecond

// startPacing returns a way to wait for the next call that leaves the cores to
// the server. Left to the runtime, the generator wakes a thread or two for each
// reply, which takes a tenth of two cores in a storm. Instead it runs on one
// thread until stop is called, and sends and reads all that is due once a nap.
func startPacing() (sleep func(time.Duration), stop func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	pipe, err := reader.SyscallConn()
	if err != nil {
		return nil, nil, errors.Join(err, reader.Close(), writer.Close())
	}
	// Waiting for a byte of our own makes the runtime poll every connection.
	var b [1]byte
	sent := false
	echo := func(fd uintptr) bool {
		if !sent {
			_, err := writer.Write(b[:])
			sent = true
			return err != nil
		}
		_, err := syscall.Read(int(fd), b[:])
		return !errors.Is(err, syscall.EAGAIN)
	}
	length := syscall.NsecToTimespec(int64(nap))
	sleep = func(d time.Duration) {
		for due := time.Now().Add(d); time.Now().Before(due); {
			sent = false
			_ = pipe.Read(echo) // a failure shows as lag
			runtime.Gosched()
			// A raw call keeps the runtime from handing the processor to another thread.
			_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
		}
	}
	threads := runtime.GOMAXPROCS(1)
	return sleep, func() {
		runtime.GOMAXPROCS(threads)
		reader.Close()
		writer.Close()
	}, nil
}
