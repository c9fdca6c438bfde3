//go:build !unix

package teststore

import "errors"

// Pause needs Unix signals.
func (s *Server) Pause(bool) error { return errors.ErrUnsupported }
