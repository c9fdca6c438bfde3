package limiters

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sethvargo/go-limiter/memorystore"
	"golang.org/x/time/rate"

	"github.com/spillway-go/spillway/limiter"
)

// A keyedPeer builds a table that can hold keys, and returns its one call.
type keyedPeer struct {
	name  string
	build func(b *testing.B, r limiter.Rate, keys int) func(key string) bool
}

func ourTable(a limiter.Algorithm) keyedPeer {
	return keyedPeer{a.String(), func(_ *testing.B, r limiter.Rate, keys int) func(string) bool {
		return must(limiter.NewKeyed(limiter.KeyedConfig{Rate: r, Algorithm: a, MaxKeys: keys})).Allow
	}}
}

var tables = []keyedPeer{
	ourTable(limiter.AlgTokenBucket),
	{"token-bucket-take", func(_ *testing.B, r limiter.Rate, keys int) func(string) bool {
		k := must(limiter.NewKeyed(limiter.KeyedConfig{Rate: r, MaxKeys: keys}))
		return func(key string) bool { return k.Take(key, 1).Allowed }
	}},
	ourTable(limiter.AlgFixedWindow),
	ourTable(limiter.AlgSlidingWindow),
	{"sethvargo", func(b *testing.B, r limiter.Rate, _ int) func(string) bool {
		ctx := context.Background()
		store := must(memorystore.New(&memorystore.Config{Tokens: uint64(r.Count), Interval: r.Per}))
		b.Cleanup(func() { _ = store.Close(ctx) })
		return func(key string) bool {
			_, _, _, ok, _ := store.Take(ctx, key)
			return ok
		}
	}},
	{"x-time-rate-in-sync-map", func(_ *testing.B, r limiter.Rate, _ int) func(string) bool {
		var limiters sync.Map
		return func(key string) bool {
			l, ok := limiters.Load(key)
			if !ok {
				l, _ = limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(r.PerSecond()), r.Count))
			}
			return l.(*rate.Limiter).Allow()
		}
	}},
}

// Every key stays in use for the whole run at these rates, so none expires.
var keyedOutcomes = []outcome{
	{"admitted", limiter.Rate{Count: 2_000_000_000, Per: 250 * 365 * 24 * time.Hour}, true},
	refused,
}

const keyLength = len("user:100000000")

// keyText holds n keys end to end. They are allocated before any table, so a
// peer's bytes a key leave out the text that it keeps alive.
func keyText(n int) string {
	text := make([]byte, 0, n*keyLength)
	for i := range n {
		text = strconv.AppendInt(append(text, "user:"...), int64(100_000_000+i), 10)
	}
	return string(text)
}

func keyAt(text string, i int) string { return text[i*keyLength : (i+1)*keyLength] }

// shuffled returns the keys in a seeded random order, so that a benchmark reads
// its keys in sequence and only the table misses the cache.
func shuffled(text string) string {
	out := make([]byte, 0, len(text))
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(text) / keyLength) {
		out = append(out, keyAt(text, i)...)
	}
	return string(out)
}

func liveHeap() float64 {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}

// fill adds every key and returns the growth of the live heap for each.
func fill(build func() func(string) bool, text string) (allow func(string) bool, bytesPerKey float64) {
	before, keys := liveHeap(), len(text)/keyLength
	allow = build()
	for i := range keys {
		allow(keyAt(text, i))
	}
	return allow, (liveHeap() - before) / float64(keys)
}

func eachSize(b *testing.B, run func(b *testing.B, keys int, text string)) {
	for _, keys := range []int{1, 1_000_000, 10_000_000} {
		if keys <= 1_000_000 || !testing.Short() {
			b.Run(fmt.Sprintf("keys=%d", keys), func(b *testing.B) { run(b, keys, keyText(keys)) })
		}
	}
}

// BenchmarkKeyed calls with known keys in random order.
func BenchmarkKeyed(b *testing.B) {
	eachSize(b, func(b *testing.B, keys int, text string) {
		order := shuffled(text)
		for _, o := range keyedOutcomes {
			for _, peer := range tables {
				b.Run(o.name+"/"+peer.name, func(b *testing.B) {
					// Twice the room, so that a table is timed and not its eviction.
					allow, bytes := fill(func() func(string) bool { return peer.build(b, o.rate, 2*keys) }, text)
					calls := func(b *testing.B, i int, next func() bool) {
						for ; next(); i++ {
							if i == keys {
								i = 0
							}
							if allow(keyAt(order, i)) != o.admit {
								b.Errorf("a call was not %s", o.name)
							}
						}
					}
					b.Run("serial", func(b *testing.B) {
						left := b.N
						calls(b, 0, func() bool { left--; return left >= 0 })
						b.ReportMetric(bytes, "B/key")
					})
					b.Run("parallel", func(b *testing.B) {
						b.RunParallel(func(pb *testing.PB) { calls(b, rand.IntN(keys), pb.Next) })
					})
				})
			}
		}
	})
}

// BenchmarkKeyedMemory reports bytes a key for every algorithm, at 100 a day with
// one call for each key. Its time is that of filling the whole table.
func BenchmarkKeyedMemory(b *testing.B) {
	r := limiter.Rate{Count: 100, Per: 24 * time.Hour}
	peers := append([]keyedPeer{ourTable(limiter.AlgLeakyBucket), ourTable(limiter.AlgSlidingLog)}, tables...)
	eachSize(b, func(b *testing.B, keys int, text string) {
		for _, peer := range peers {
			b.Run(peer.name, func(b *testing.B) {
				var bytes float64
				for b.Loop() {
					_, bytes = fill(func() func(string) bool { return peer.build(b, r, keys) }, text)
				}
				b.ReportMetric(bytes, "B/key")
			})
		}
	})
}

// BenchmarkKeyedFlood sends new keys to a full table.
func BenchmarkKeyedFlood(b *testing.B) {
	for name, count := range map[string]int{"evicting": 100, "refusing": 1} {
		b.Run(name, func(b *testing.B) {
			const keys = 100_000
			k := must(limiter.NewKeyed(limiter.KeyedConfig{Rate: limiter.Rate{Count: count, Per: 24 * time.Hour}, MaxKeys: keys}))
			var buf [20]byte
			next := int64(0)
			call := func() { next++; k.Allow(string(strconv.AppendInt(buf[:0], next, 10))) }
			for range keys {
				call()
			}
			for b.Loop() {
				call()
			}
			stats := k.Stats()
			if did := map[string]uint64{"evicting": stats.Evicted, "refusing": stats.Refused}[name]; did != uint64(b.N) {
				b.Errorf("%d new keys, but %+v", b.N, stats)
			}
		})
	}
}

// BenchmarkNew's B/op is the memory of one limiter.
func BenchmarkNew(b *testing.B) {
	r := limiter.Rate{Count: 100, Per: time.Second}
	for name, build := range map[string]func(){
		"token-bucket":   func() { must(limiter.NewTokenBucket(r, 0)) },
		"leaky-bucket":   func() { must(limiter.NewLeakyBucket(r, 10)) },
		"fixed-window":   func() { must(limiter.NewFixedWindow(r)) },
		"sliding-window": func() { must(limiter.NewSlidingWindow(r)) },
		"sliding-log":    func() { must(limiter.NewSlidingLog(r)) },
		"keyed":          func() { must(limiter.NewKeyed(limiter.KeyedConfig{Rate: r})) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				build()
			}
		})
	}
}
