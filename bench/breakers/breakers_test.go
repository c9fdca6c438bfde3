package breakers

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/go-kratos/aegis/circuitbreaker/sre"
	"github.com/sony/gobreaker/v2"
	gozero "github.com/zeromicro/go-zero/core/breaker"
	"github.com/zeromicro/go-zero/core/logx"

	"github.com/spillway-go/spillway/breaker"
)

var errDown = errors.New("dependency is down")

// Each contender returns a function that makes one call, through a new breaker, to
// a dependency that returns result at once.
var contenders = []struct {
	name string
	wrap func(tb testing.TB, result error) (call func() error)
}{
	{"spillway", func(tb testing.TB, result error) func() error {
		b, err := breaker.New(breaker.Config{Backoff: time.Minute})
		if err != nil {
			tb.Fatal(err)
		}
		fn := returning(result)
		return func() error { return b.Do(fn) }
	}},
	{"gobreaker", func(_ testing.TB, result error) func() error {
		b := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
		fn := func() (struct{}, error) { return struct{}{}, result } //nolint:unparam // Execute wants a value
		return func() error { _, err := b.Execute(fn); return err }
	}},
	{"failsafe", func(_ testing.TB, result error) func() error {
		executor, fn := failsafe.With(circuitbreaker.NewWithDefaults[struct{}]()), returning(result)
		return func() error { return executor.Run(fn) }
	}},
	// failsafe-go's cheapest use, without its executor.
	{"failsafe-permit", func(_ testing.TB, result error) func() error {
		b := circuitbreaker.NewWithDefaults[struct{}]()
		return twoStep(b.TryAcquirePermit, b.RecordSuccess, b.RecordFailure, returning(result))
	}},
	{"go-zero", func(_ testing.TB, result error) func() error {
		logx.Disable()
		b, fn := gozero.NewBreaker(), returning(result)
		return func() error { return b.Do(fn) }
	}},
	{"aegis", func(_ testing.TB, result error) func() error {
		b := sre.NewBreaker()
		return twoStep(func() bool { return b.Allow() == nil }, b.MarkSuccess, b.MarkFailed, returning(result))
	}},
}

func returning(result error) func() error { return func() error { return result } }

// twoStep builds Do for a breaker that has none.
func twoStep(allow func() bool, succeeded, failed func(), fn func() error) func() error {
	return func() error {
		if !allow() {
			return breaker.ErrOpen
		}
		err := fn()
		if err == nil {
			succeeded()
		} else {
			failed()
		}
		return err
	}
}

// warmUp is enough failures for every contender to be refusing nearly all calls.
const warmUp = 2000

// refusals makes calls while more says so, and counts those that did not end with
// the dependency's own result.
func refusals(call func() error, result error, more func() bool) (n int64) {
	for more() {
		if call() != result { //nolint:errorlint // no contender wraps it, and errors.Is would be timed too
			n++
		}
	}
	return n
}

func times(n int) func() bool { return func() bool { n--; return n >= 0 } }

func run(b *testing.B, result error, parallel bool) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			call := c.wrap(b, result)
			refusals(call, result, times(warmUp))
			var refused atomic.Int64
			b.ReportAllocs()
			b.ResetTimer()
			if parallel {
				b.RunParallel(func(pb *testing.PB) { refused.Add(refusals(call, result, pb.Next)) })
			} else {
				refused.Add(refusals(call, result, times(b.N)))
			}
			b.ReportMetric(float64(refused.Load())/float64(b.N), "refused/op")
		})
	}
}

func BenchmarkClosed(b *testing.B)         { run(b, nil, false) }
func BenchmarkClosedParallel(b *testing.B) { run(b, nil, true) }
func BenchmarkOpen(b *testing.B)           { run(b, errDown, false) }
func BenchmarkOpenParallel(b *testing.B)   { run(b, errDown, true) }

func TestContendersAreInTheStateThatIsMeasured(t *testing.T) {
	for _, c := range contenders {
		if n := refusals(c.wrap(t, nil), nil, times(warmUp)); n != 0 {
			t.Errorf("%s refused %d healthy calls", c.name, n)
		}
		if n := refusals(c.wrap(t, errDown), errDown, times(warmUp)); n < warmUp*8/10 {
			t.Errorf("%s refused only %d of %d failing calls", c.name, n, warmUp)
		}
	}
}
