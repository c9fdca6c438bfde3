//go:build unix

package sampler

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// pipeCarrier carries probes over a non-blocking pipe.
type pipeCarrier struct {
	reader, writer *os.File
	in, out        syscall.RawConn

	write func(fd uintptr) // made once, as a closure for each probe would allocate
	errno atomic.Uintptr   // of the latest write
	probe [1]byte
}

func newCarrier() (carrier, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in, inErr := reader.SyscallConn()
	out, outErr := writer.SyscallConn()
	p := &pipeCarrier{reader: reader, writer: writer, in: in, out: out}
	p.write = func(fd uintptr) { p.errno.Store(uintptr(writeNow(fd, p.probe[:]))) }
	// Only a file that the poller has accepted takes a deadline.
	err = cmp.Or(inErr, outErr, reader.SetDeadline(time.Time{}), writer.SetDeadline(time.Time{}))
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *pipeCarrier) send() error {
	// Control keeps the descriptor from being closed and reused under the
	// write. Unlike Write it takes no lock and never waits for room.
	if err := p.out.Control(p.write); err != nil {
		return err
	}
	if errno := syscall.Errno(p.errno.Load()); errno != 0 {
		return os.NewSyscallError("write", errno)
	}
	return nil
}

// receive stays inside one raw Read, which waits for the poller each time the
// callback returns false. A loop of ordinary Reads would try the descriptor
// first, and so could pick up the next probe without its having queued at all.
func (p *pipeCarrier) receive(ready, arrived func()) error {
	var (
		buffer  [64]byte
		started bool
		broken  error
	)
	err := p.in.Read(func(fd uintptr) (done bool) {
		if !started {
			started = true
			ready()
			return false
		}
		switch n, errno := readNow(fd, buffer[:]); {
		case errno == syscall.EAGAIN: // the poller may wake us for nothing
		case errno != 0:
			broken = os.NewSyscallError("read", errno)
		case n == 0:
			broken = io.EOF
		default:
			arrived()
		}
		return broken != nil
	})
	return cmp.Or(broken, err)
}

func (p *pipeCarrier) parkTime() time.Duration { return 0 }

// close shuts the writing end first, which waits for a send under way, so that
// no write meets a pipe without a reader and raises SIGPIPE.
func (p *pipeCarrier) close() error {
	return errors.Join(p.writer.Close(), p.reader.Close())
}
