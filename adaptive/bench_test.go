package adaptive

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/spillway-go/spillway/degrade"
)

// parallel runs call on every core that -cpu allows.
func parallel(b *testing.B, call func()) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			call()
		}
	})
}

// benchmarkGuard also reports the share of calls refused, since a benchmark that
// fills the CPU is an overload, and refusing is quicker than admitting.
func benchmarkGuard(b *testing.B, g *Guard, call func()) {
	parallel(b, call)
	b.ReportMetric(float64(totalOf(g.Stats().Refused))/float64(b.N), "refused/op")
}

func BenchmarkAcquire(b *testing.B) {
	for _, c := range []struct {
		name   string
		policy Policy
	}{{"default", Policy{}}, {"rate", Policy{Rate: perSecond(1e9)}}, {"refused", Policy{Rate: perSecond(0)}}} {
		b.Run(c.name, func(b *testing.B) {
			g := started(b, only(c.policy)).Inbound("g")
			benchmarkGuard(b, g, func() {
				p, _ := g.Acquire(bg)
				p.Done(nil)
			})
		})
	}
}

func BenchmarkAcquireFor(b *testing.B) {
	for _, c := range []struct {
		name   string
		policy Policy
	}{{"default", Policy{}}, {"quotas", busyPolicy()}} {
		b.Run(c.name, func(b *testing.B) {
			g, req := started(b, only(c.policy)).Inbound("g"), busyRequest()
			benchmarkGuard(b, g, func() { _, _ = once(bg, g, req) })
		})
	}
}

func BenchmarkDo(b *testing.B) {
	g := started(b, only(Policy{Rate: perSecond(1e9), MaxConcurrency: 1000})).Outbound("g")
	benchmarkGuard(b, g, func() {
		_, _ = Do(bg, g, func(context.Context) (int, error) { return 1, nil }, degrade.Value(0))
	})
}

func withGuards(b *testing.B, bench func(*testing.B, *rig, []*Guard)) {
	for _, n := range []int{1, 10_000} {
		b.Run("guards="+strconv.Itoa(n), func(b *testing.B) {
			config := Config{Guards: map[string]Policy{}}
			for i := range n {
				config.Guards[strconv.Itoa(i)] = Policy{Rate: perSecond(1e9), Quotas: []Quota{{Name: "q", Key: "user", Rate: perSecond(1e9)}}}
			}
			r := unstarted(b, config)
			var guards []*Guard
			for name := range config.Guards {
				guards = append(guards, r.Outbound(name))
			}
			b.ReportAllocs()
			bench(b, r, guards)
		})
	}
}

// BenchmarkTick includes one call to every guard, which keeps them all busy.
func BenchmarkTick(b *testing.B) {
	withGuards(b, func(b *testing.B, r *rig, guards []*Guard) {
		round := func() {
			for _, g := range guards {
				passes(g, 1, Request{})
			}
			r.tick(false)
		}
		round()
		for b.Loop() {
			round()
		}
	})
}

func BenchmarkTickAtRest(b *testing.B) {
	withGuards(b, func(b *testing.B, r *rig, _ []*Guard) {
		for b.Loop() {
			r.tick(false)
		}
	})
}

func BenchmarkReload(b *testing.B) {
	withGuards(b, func(b *testing.B, r *rig, _ []*Guard) {
		config := r.Config()
		for b.Loop() {
			r.reload(b, config)
		}
	})
}

// BenchmarkTenThousandWaiters times a slot's passing to the next in a full queue.
func BenchmarkTenThousandWaiters(b *testing.B) {
	const waiters = 10_000 // the queue is as long as the limit
	g := started(b, only(Policy{MaxConcurrency: waiters, MaxWait: time.Hour, Static: true})).Inbound("g")
	for range waiters - 1 {
		hold(b, g)
	}
	p := *hold(b, g)
	ctx, cancel := context.WithCancel(bg)
	admitted := make(chan Permit, waiters)
	var wg sync.WaitGroup
	for range waiters {
		wg.Go(func() {
			for ctx.Err() == nil {
				if p, err := g.Acquire(ctx); err == nil {
					admitted <- p
				}
			}
		})
	}
	for g.Stats().Queued < waiters {
		time.Sleep(ms)
	}
	b.ReportAllocs()
	for b.Loop() {
		p.Done(nil)
		p = <-admitted
	}
	cancel()
	wg.Wait()
}
