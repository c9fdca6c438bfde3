package sampler

import (
	"errors"
	"net"
	"time"
)

// socketCarrier carries probes over a loopback connection, for Windows, whose
// anonymous pipes bypass the poller. It builds everywhere so that it is tested
// everywhere.
type socketCarrier struct {
	reader, writer net.Conn
	probe          [1]byte
}

// socketSetupTime is ample for loopback, unless a firewall drops the connection.
const socketSetupTime = 2 * time.Second

// newSocketCarrier listens only until it has connected to itself.
func newSocketCarrier() (carrier, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	if err := listener.SetDeadline(time.Now().Add(socketSetupTime)); err != nil {
		return nil, err
	}
	writer, err := net.DialTimeout("tcp4", listener.Addr().String(), socketSetupTime)
	if err != nil {
		return nil, err
	}
	for {
		reader, err := listener.Accept()
		if err != nil {
			return nil, errors.Join(err, writer.Close())
		}
		if reader.RemoteAddr().String() == writer.LocalAddr().String() {
			return &socketCarrier{reader: reader, writer: writer}, nil
		}
		reader.Close() // another program got in first
	}
}

// send does not block, since the few bytes under way cannot fill the buffer.
func (s *socketCarrier) send() error {
	_, err := s.writer.Write(s.probe[:])
	return err
}

func (s *socketCarrier) receive(ready, arrived func()) error {
	var buffer [64]byte
	ready()
	for {
		if _, err := s.reader.Read(buffer[:]); err != nil {
			return err
		}
		arrived()
	}
}

// parkTime is ample for one system call. A Read that found its byte already
// there would return without the poller, and report no backlog.
func (s *socketCarrier) parkTime() time.Duration { return 100 * time.Microsecond }

func (s *socketCarrier) close() error {
	return errors.Join(s.writer.Close(), s.reader.Close())
}
