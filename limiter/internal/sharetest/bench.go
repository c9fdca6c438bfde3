package sharetest

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

// BenchTake times Take on so many keys, admitted and refused, serially and in
// parallel. A single key is "". Open must return a limit that is ready to decide.
func BenchTake(b *testing.B, keyCount int, open func(*testing.B, limiter.Rate) limiter.Shared) {
	keys := make([]string, keyCount)
	for i := 1; i < keyCount; i++ {
		keys[i] = "user-" + strconv.Itoa(i)
	}
	run := func(name string, r limiter.Rate, admit bool) {
		b.Run(name, func(b *testing.B) {
			l, ctx := open(b, r), b.Context()
			for _, key := range keys {
				_, _ = l.Take(ctx, key, 1) // spends the refusing rate's only permit
			}
			loop := func(b *testing.B, next func() bool) {
				wrong := 0
				for i := rand.IntN(keyCount); next(); i = (i + 1) % keyCount {
					if d, _ := l.Take(ctx, keys[i], 1); d.Allowed != admit {
						wrong++
					}
				}
				if wrong > 0 {
					b.Errorf("%d calls were not %s", wrong, name)
				}
			}
			b.Run("serial", func(b *testing.B) {
				b.ReportAllocs()
				left := b.N
				loop(b, func() bool { left--; return left >= 0 })
			})
			b.Run("parallel", func(b *testing.B) {
				b.ReportAllocs()
				b.RunParallel(func(pb *testing.PB) { loop(b, pb.Next) })
			})
		})
	}
	run("admitted", limiter.Rate{Count: 1e9, Per: time.Second}, true)
	run("refused", limiter.Rate{Count: 1, Per: 24 * time.Hour}, false)
}
