//go:build !linux

package storm

import "time"

func startPacing() (sleep func(time.Duration), stop func(), err error) {
	return time.Sleep, func() {}, nil
}
