package adaptive

import (
	"runtime"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive/internal/control"
)

func ratedPolicy() Policy {
	return Policy{Rate: perSecond(1e9), Quotas: []Quota{{Name: "q", Key: "user", Rate: perSecond(1e9)}}}
}

// BenchmarkTick times the loop alone, while every guard has 100 calls a second by
// a clock that it winds on. It also reports the share of a core that this makes.
func BenchmarkTick(b *testing.B) {
	sizes(b, "guards", func(b *testing.B, n int) {
		r := unstarted(b, numberedGuards(n, Policy{Rate: perSecond(1e9)}))
		guards := outboundGuards(r, n)
		var now time.Duration
		tick := func() time.Duration {
			for _, g := range guards {
				passes(g, 2, Request{})
			}
			now += control.Tick
			start := time.Now()
			r.origin = start.Add(-now)
			r.tick(false)
			return time.Since(start)
		}
		for range 2 * longestTurn {
			tick()
		}
		var spent time.Duration
		for b.Loop() {
			spent += tick()
		}
		equal(b, "busy guards", r.loop.turns.counts[busy], n)
		b.ReportMetric(float64(spent)/float64(b.N), "ns/op")
		b.ReportMetric(100*float64(spent)/float64(b.N)/float64(control.Tick), "%core")
	})
}

func BenchmarkTickAtRest(b *testing.B) {
	sizes(b, "guards", func(b *testing.B, n int) {
		r := unstarted(b, numberedGuards(n, ratedPolicy()))
		outboundGuards(r, n)
		b.ReportAllocs()
		for b.Loop() {
			if r.tick(false) {
				b.Fatal("a guard has traffic")
			}
		}
	})
}

func BenchmarkReload(b *testing.B) {
	sizes(b, "guards", func(b *testing.B, n int) {
		config := numberedGuards(n, ratedPolicy())
		r := unstarted(b, config)
		outboundGuards(r, n)
		b.ReportAllocs()
		for b.Loop() {
			r.reload(b, config)
		}
	})
}

func BenchmarkStats(b *testing.B) {
	sizes(b, "guards", func(b *testing.B, n int) {
		r := unstarted(b, numberedGuards(n, ratedPolicy()))
		outboundGuards(r, n)
		b.ReportAllocs()
		for b.Loop() {
			equal(b, "guards", len(r.Stats().Guards), n)
		}
	})
}

// BenchmarkGuardMemory reports the live heap of a default outbound guard, before
// its first call and once the loop has sampled it.
func BenchmarkGuardMemory(b *testing.B) {
	const n = 1000
	live := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc) / n
	}
	var unused, used float64
	for b.Loop() {
		r := unstarted(b, Config{})
		before := live()
		guards := outboundGuards(r, n)
		unused = live() - before
		for _, g := range guards {
			equal(b, "calling", acquireAndEnd(g), nil)
		}
		r.tick(true) // which samples them all
		used = live() - before
		runtime.KeepAlive(r)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(unused, "B/unused")
	b.ReportMetric(used, "B/used")
}
