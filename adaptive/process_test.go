package adaptive

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

func TestALateCPUReadingIsNotFollowedByOneOverNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unstarted(t, Config{})
		var late atomic.Bool
		r.process.readCPU = func() (sampler.CPUReading, error) {
			if late.Swap(false) {
				time.Sleep(signalTick + signalTick/4) // in a storm's run queue
			}
			time.Sleep(10 * time.Microsecond)
			// The core is full, and CPU time moves in steps.
			return sampler.CPUReading{Used: r.now().Truncate(10 * ms), Cores: 1}, nil
		}
		r.start()
		defer r.Close()
		g := r.Inbound("g")
		for i := range 100 {
			if i == 50 {
				late.Store(true)
			}
			passes(g, 1, Request{})
			time.Sleep(10 * ms)
			r.process.mu.Lock()
			share := r.process.latest.cpu
			r.process.mu.Unlock()
			if i >= 20 || !math.IsNaN(share) {
				between(t, "CPU as the law sees it", share, 0.8, 1.2)
			}
		}
	})
}
