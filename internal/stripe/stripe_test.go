package stripe

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestSpreadingLosesNoCountAndSeparatesGoroutines(t *testing.T) {
	const workers, adds = 64, 100
	var s Set[atomic.Int64]
	var added, ended sync.WaitGroup
	added.Add(workers)
	for range workers {
		ended.Go(func() {
			for i := range adds {
				if s.At(Index()).Add(1); i == adds/2 {
					s.Spread()
				}
			}
			added.Done()
			added.Wait() // so that no two share a stack
		})
	}
	ended.Wait()
	var total, used int64
	for n := range s.All {
		total += n.Load()
		used += min(n.Load(), 1)
	}
	if total != workers*adds || used < Count/2 {
		t.Errorf("counted %d in %d stripes", total, used)
	}
}
