package breaker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
)

// BenchmarkCall runs on every core that -cpu allows. The package bench/breakers
// times Do beside other breakers.
func BenchmarkCall(b *testing.B) {
	failure := errors.New("down")
	allow := func(cb *breaker.Breaker) error {
		ticket, err := cb.Allow()
		ticket.Done(breaker.Success)
		return err
	}
	doContext := func(err error) func(*breaker.Breaker) error {
		return func(cb *breaker.Breaker) error {
			return cb.DoContext(context.Background(), func(context.Context) error { return err })
		}
	}
	for _, c := range []struct {
		name  string
		setUp func(*breaker.Breaker)
		call  func(*breaker.Breaker) error
		want  error
	}{
		{"Allow/admitted", (*breaker.Breaker).Reset, allow, nil},
		{"Allow/refused", (*breaker.Breaker).Trip, allow, breaker.ErrOpen},
		{"DoContext/admitted", (*breaker.Breaker).Reset, doContext(nil), nil},
		{"DoContext/failed", (*breaker.Breaker).ForceClose, doContext(failure), failure},
		{"DoContext/refused", (*breaker.Breaker).Trip, doContext(nil), breaker.ErrOpen},
	} {
		b.Run(c.name, func(b *testing.B) {
			cb, err := breaker.New(breaker.Config{Backoff: time.Hour})
			if err != nil {
				b.Fatal(err)
			}
			c.setUp(cb)
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					if err := c.call(cb); !errors.Is(err, c.want) {
						b.Errorf("got %v, want %v", err, c.want)
						for pb.Next() {
						}
					}
				}
			})
		})
	}
}
