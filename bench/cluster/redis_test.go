package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

type decider func(key string) (allowed bool, err error)

func newDecider(b *testing.B, name string, client *redis.Client, perSecond int) decider {
	ctx := context.Background()
	if name == "redis_rate" {
		l := redis_rate.NewLimiter(client)
		return func(key string) (bool, error) {
			r, err := l.Allow(ctx, key, redis_rate.PerSecond(perSecond))
			return err == nil && r.Allowed > 0, err
		}
	}
	// With this timeout a stall counts as time. By default it would bring quick
	// local decisions, which are not what is being compared.
	l, err := redislimit.New(client, redislimit.Config{
		Name: name, Rate: limiter.Rate{Count: perSecond, Per: time.Second}, Leased: name == "leased",
		Options: redislimit.Options{Timeout: 5 * time.Second},
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { l.Close() })
	return func(key string) (bool, error) {
		d, err := l.Take(ctx, key, 1)
		return d.Allowed, err
	}
}

// BenchmarkRedis runs token buckets on one real server. The limit is either too
// high to reach or mostly exceeded; "admitted-%" shows which.
func BenchmarkRedis(b *testing.B) {
	server := teststore.Redis(b)
	if !server.Real {
		b.Skip("needs redis-server")
	}
	for _, c := range []struct {
		name                     string
		callers, keys, perSecond int
	}{
		{"32 callers", 32, 1, 1e9},
		{"32 callers over the limit", 32, 1, 10_000},
		{"1 caller", 1, 1, 1e9},
		{"32 callers 100000 keys", 32, 100_000, 100},
	} {
		keys := make([]string, c.keys)
		for i := range keys {
			keys[i] = "user-" + strconv.Itoa(i)
		}
		for _, name := range []string{"redis_rate", "exact", "leased"} {
			b.Run(fmt.Sprint(c.name, "/", name), func(b *testing.B) {
				client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 32})
				b.Cleanup(func() { client.Close() })
				if err := client.FlushAll(b.Context()).Err(); err != nil {
					b.Fatal(err)
				}
				measure(b, newDecider(b, name, client, c.perSecond), c.callers, keys)
			})
		}
	}
}

func measure(b *testing.B, decide decider, callers int, keys []string) {
	var admitted atomic.Int64
	var running sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for caller := range callers {
		running.Go(func() {
			var mine int64
			for i := caller; i < b.N; i += callers {
				allowed, err := decide(keys[rand.IntN(len(keys))])
				if err != nil {
					b.Error(err)
					return
				}
				if allowed {
					mine++
				}
			}
			admitted.Add(mine)
		})
	}
	running.Wait()
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
	b.ReportMetric(100*float64(admitted.Load())/float64(b.N), "admitted-%")
}
