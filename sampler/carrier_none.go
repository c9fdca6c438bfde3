//go:build !unix && !windows

package sampler

import (
	"errors"
	"fmt"
	"runtime"
)

func newCarrier() (carrier, error) {
	return nil, fmt.Errorf("no network poller to probe on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}
