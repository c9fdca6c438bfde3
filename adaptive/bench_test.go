package adaptive

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// The share of calls that a benchmark expects to be refused.
const (
	admitted = 0.0
	refused  = 1.0
)

// measure runs call on every core that -cpu allows, with a number that counts up
// from a different place on each. It fails unless the wanted share is refused, to
// within a hundredth: a benchmark that fills the CPU may be taken for an overload.
func measure(b *testing.B, want float64, call func(i int) error) {
	var workers, refusals atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		var n int64
		for i := 4999 * int(workers.Add(1)); pb.Next(); i++ {
			if call(i) != nil {
				n++
			}
		}
		refusals.Add(n)
	})
	b.StopTimer()
	between(b, "share refused", float64(refusals.Load())/float64(b.N), want-0.01, want+0.01)
}

// sizes runs a benchmark for 1 and for 10,000 of something.
func sizes(b *testing.B, what string, bench func(b *testing.B, n int)) {
	for _, n := range []int{1, 10_000} {
		b.Run(fmt.Sprintf("%s=%d", what, n), func(b *testing.B) { bench(b, n) })
	}
}

func numbers(n int) (names []string) {
	for i := range n {
		names = append(names, strconv.Itoa(i))
	}
	return names
}

func numberedGuards(n int, p Policy) Config {
	config := Config{Guards: map[string]Policy{}}
	for _, name := range numbers(n) {
		config.Guards[name] = p
	}
	return config
}

func outboundGuards(r *rig, n int) (guards []*Guard) {
	for _, name := range numbers(n) {
		guards = append(guards, r.Outbound(name))
	}
	return guards
}

func hasBeenSampled(g *Guard) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.steering != nil
}

func BenchmarkAcquire(b *testing.B) {
	for _, c := range []struct {
		name   string
		policy Policy
		want   float64
		setUp  func(*testing.B, *Guard)
	}{
		{"admitted/default", Policy{}, admitted, nil},
		{"admitted/rate", Policy{Rate: perSecond(1e9)}, admitted, nil},
		{"refused/threshold", Policy{Rate: perSecond(0)}, refused, nil},
		{"refused/concurrency", Policy{MaxConcurrency: 1, MaxWait: Off, Static: true}, refused, func(b *testing.B, g *Guard) { hold(b, g) }},
		{"refused/breaker", Policy{Breaker: &breaker.Config{Backoff: time.Hour}}, refused, func(_ *testing.B, g *Guard) { g.plan.Load().breaker.Trip() }},
	} {
		b.Run(c.name, func(b *testing.B) {
			g := started(b, only(c.policy)).Inbound("g")
			if c.setUp != nil {
				c.setUp(b, g)
			}
			measure(b, c.want, func(int) error { return acquireAndEnd(g) })
		})
	}
}

// BenchmarkAcquireByName looks up each of the guards in turn, and calls it.
func BenchmarkAcquireByName(b *testing.B) {
	for _, c := range []struct {
		name string
		rate int
		want float64
	}{{"admitted", 1e9, admitted}, {"refused", 0, refused}} {
		sizes(b, c.name+"/guards", func(b *testing.B, n int) {
			r, names := started(b, numberedGuards(n, Policy{Rate: perSecond(c.rate)})), numbers(n)
			for _, g := range outboundGuards(r, n) {
				_ = acquireAndEnd(g)
			}
			for _, g := range outboundGuards(r, n) {
				for !hasBeenSampled(g) { // which allocates, once
					time.Sleep(ms)
				}
			}
			measure(b, c.want, func(i int) error { return acquireAndEnd(r.Outbound(names[i%n])) })
		})
	}
}

func BenchmarkAcquireFor(b *testing.B) {
	run := func(b *testing.B, p Policy, want float64, req Request) {
		g := started(b, only(p)).Inbound("g")
		measure(b, want, func(int) error { _, err := once(bg, g, req); return err })
	}
	b.Run("admitted/default", func(b *testing.B) { run(b, Policy{}, admitted, busyRequest()) })
	b.Run("admitted/everything", func(b *testing.B) { run(b, busyPolicy(), admitted, busyRequest()) })
	for _, n := range []int{1, maxRoutes} {
		b.Run("admitted/routes="+strconv.Itoa(n), func(b *testing.B) {
			var p Policy
			for _, name := range numbers(n) {
				p.Routes = append(p.Routes, Route{Match: "GET /api/" + name + "/{id}"})
			}
			p.Routes[n-1].Priority = degrade.High
			req := Request{Method: "GET", Path: fmt.Sprintf("/api/%d/7", n-1)}
			v, _ := once(bg, unstarted(b, only(p)).Outbound("g"), req)
			equal(b, "the last route's priority", v.Priority, degrade.High)
			run(b, p, admitted, req)
		})
	}
	for _, c := range []struct {
		name  string
		quota Quota
		want  float64
	}{
		{"admitted", Quota{Name: "q", Key: "user", Rate: perHour(1e9)}, admitted},
		{"refused", Quota{Name: "q", Key: "user", Rate: perHour(1)}, refused},
	} {
		sizes(b, c.name+"/keys", func(b *testing.B, n int) {
			g, users := started(b, only(Policy{Quotas: []Quota{c.quota}})).Inbound("g"), numbers(n)
			for _, user := range users {
				passes(g, 1, Request{User: user})
			}
			measure(b, c.want, func(i int) error { _, err := once(bg, g, Request{User: users[i%n]}); return err })
		})
	}
}

// BenchmarkDo runs a call that returns at once. Every refused one is answered by its fallback.
func BenchmarkDo(b *testing.B) {
	const fetched, substitute = 1, 2
	do := func(g *Guard, fallback *degrade.Fallback[int]) error {
		v, err := Do(bg, g, func(context.Context) (int, error) { return fetched, nil }, fallback)
		if err != nil {
			b.Error(err)
		}
		if v != fetched {
			return ErrRejected
		}
		return nil
	}
	for _, c := range []struct {
		name string
		rate int
		want float64
	}{{"admitted", 1e9, admitted}, {"refused", 0, refused}} {
		guard := func(b *testing.B) *Guard {
			return started(b, only(Policy{Rate: perSecond(c.rate), MaxConcurrency: 1000})).Outbound("g")
		}
		b.Run(c.name+"/Value", func(b *testing.B) {
			g := guard(b)
			measure(b, c.want, func(int) error { return do(g, degrade.Value(substitute)) })
		})
		b.Run(c.name+"/Chain", func(b *testing.B) {
			g, declines := guard(b), func(_ context.Context, cause error) (int, error) { return 0, cause }
			measure(b, c.want, func(int) error { return do(g, degrade.Chain(degrade.Func(declines), degrade.Value(substitute))) })
		})
		sizes(b, c.name+"/LastGood/keys", func(b *testing.B, n int) {
			g := guard(b)
			last, err := degrade.NewLastGood[int, int](degrade.LastGoodConfig{})
			equal(b, "making the store", err, nil)
			for key := range n {
				last.For(key).Remember(substitute)
			}
			measure(b, c.want, func(i int) error { return do(g, last.For(i%n)) })
		})
	}
}

// BenchmarkHandOver times a slot's passing to the next of the waiters.
func BenchmarkHandOver(b *testing.B) {
	sizes(b, "waiters", func(b *testing.B, waiters int) {
		// The queue is as long as the limit.
		g := started(b, only(Policy{MaxConcurrency: waiters, MaxWait: time.Hour, Static: true})).Inbound("g")
		for range waiters - 1 {
			hold(b, g)
		}
		p := *hold(b, g)
		ctx, cancel := context.WithCancel(bg)
		permits := make(chan Permit, waiters)
		var wg sync.WaitGroup
		for range waiters {
			wg.Go(func() {
				for ctx.Err() == nil {
					if p, err := g.Acquire(ctx); err == nil {
						permits <- p
					}
				}
			})
		}
		for g.Stats().Queued < waiters {
			time.Sleep(ms)
		}
		b.ReportAllocs()
		for b.Loop() {
			for g.slots.Stats().Queued == 0 {
				runtime.Gosched()
			}
			p.Done(nil)
			p = <-permits
		}
		stats := g.Stats()
		equal(b, "refused", totalOf(stats.Refused), 0)
		equal(b, "calls that waited", stats.QueueWait.Count(), uint64(b.N))
		cancel()
		wg.Wait()
	})
}
