package sampler

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

func readMemory(tb testing.TB, m *Memory) MemoryReading {
	tb.Helper()
	r, err := m.Read()
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func TestMemoryLimitIsTheLesser(t *testing.T) {
	m := newMemory(host("0::/", unifiedMount, map[string]string{"memory.max": "8589934592"}))
	for soft, want := range map[int64]uint64{math.MaxInt64: 8 << 30, 16 << 30: 8 << 30, 4 << 30: 4 << 30} {
		setSoftLimit(t, soft)
		if got := readMemory(t, m).Limit; got != want {
			t.Errorf("with GOMEMLIMIT %d, Limit = %d, want %d", soft, got, want)
		}
	}
}

func TestMemoryPressure(t *testing.T) {
	for r, want := range map[MemoryReading]float64{{Live: 3, Limit: 4}: 0.75, {Live: 3}: 0} {
		if got := r.Pressure(); got != want {
			t.Errorf("%+v: Pressure = %v, want %v", r, got, want)
		}
	}
}

func TestMemoryMarksAnOldFigureStale(t *testing.T) {
	const size = 64 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(nil)
		held := make([]byte, size)
		runtime.GC()
		runtime.KeepAlive(held)
		if r := readMemory(t, m); r.Live < size || r.Stale {
			t.Errorf("just after a collection: %+v", r)
		}
		time.Sleep(staleAfter)
		if r := readMemory(t, m); r.Live < size || !r.Stale {
			t.Errorf("let go long ago, but not collected: %+v", r)
		}
		runtime.GC()
		if r := readMemory(t, m); r.Live >= size || r.Stale {
			t.Errorf("collected: %+v", r)
		}
	})
}

func BenchmarkMemoryRead(b *testing.B) {
	m := NewMemory()
	b.ReportAllocs()
	for b.Loop() {
		readMemory(b, m)
	}
}
