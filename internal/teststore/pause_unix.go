//go:build unix

package teststore

import (
	"errors"
	"syscall"
)

// Pause freezes a real server, or lets it run again. Connections stay open.
func (s *Server) Pause(paused bool) error {
	if s.process == nil {
		return errors.ErrUnsupported
	}
	if paused {
		return s.process.Signal(syscall.SIGSTOP)
	}
	return s.process.Signal(syscall.SIGCONT)
}
