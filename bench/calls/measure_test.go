package calls

import (
	"log/slog"
	"math"
	"os"
	"sync/atomic"
	"testing"

	"github.com/zeromicro/go-zero/core/logx"

	"github.com/spillway-go/spillway/adaptive"
)

func TestMain(m *testing.M) {
	logx.Disable() // go-zero logs every refusal
	os.Exit(m.Run())
}

// What a benchmark expects to have refused, in percent.
const (
	admitted = 0
	refused  = 100
)

// measure times the call that setUp returns, on one goroutine and on all cores.
// The call reports whether it was admitted.
func measure(b *testing.B, name string, want float64, setUp func(*testing.B) func() bool) {
	b.Run(name+"/serial", func(b *testing.B) {
		call := setUp(b)
		b.ReportAllocs()
		var refusals int64
		for b.Loop() {
			if !call() {
				refusals++
			}
		}
		checkRefusals(b, refusals, want)
	})
	b.Run(name+"/parallel", func(b *testing.B) {
		call := setUp(b)
		parallel(b, want, func() func() bool { return call })
	})
}

// parallel times the calls that newCaller returns, one for each goroutine.
func parallel(b *testing.B, want float64, newCaller func() func() bool) {
	var refusals atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		call := newCaller()
		var n int64
		for pb.Next() {
			if !call() {
				n++
			}
		}
		refusals.Add(n)
	})
	b.StopTimer()
	checkRefusals(b, refusals.Load(), want)
}

func checkRefusals(b *testing.B, refusals int64, want float64) {
	got := 100 * float64(refusals) / float64(b.N)
	b.ReportMetric(got, "%refused")
	if math.Abs(got-want) > 0.1 {
		b.Errorf("%d of %d calls were refused, want %v%%: this timed the wrong path", refusals, b.N, want)
	}
}

func newRuntime(b *testing.B, c adaptive.Config) *adaptive.Runtime {
	c.Logger = slog.New(slog.DiscardHandler) // its lines would break up the results
	rt, err := adaptive.New(c)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { rt.Close() })
	return rt
}
