package redislimit

import (
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

// BenchmarkTakeInOutage times the fair share. Decisions that Redis makes are timed
// beside a peer's in bench/cluster.
func BenchmarkTakeInOutage(b *testing.B) {
	for _, keys := range []int{1, 10_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			sharetest.BenchTake(b, keys, func(b *testing.B, r limiter.Rate) limiter.Shared {
				client := redis.NewClient(&redis.Options{Addr: teststore.Redis(b).Addr})
				client.Close() // so every command fails
				l := open(b, client, Config{Name: "bench", Rate: r})
				eventually(b, "the outage began", func() bool { return !l.Health().Healthy })
				return l
			})
		})
	}
}
