package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/storm"
)

const chainLegend = `Three services in a chain; the last takes 20 ms in a pool of 8. They are offered 0.5 times its capacity for 3 s and then
3 times for 12 s, a fifth of it critical. The first two make up to three attempts. Spillway guards both sides of each service;
the peers are breakers on the calls, with retries by hand. Goodput is timely answers over capacity, onset included.
Amplification is the calls that reach the second or third service, whichever is more, per request offered.
Calls per arrival counts only the requests that reach the third at all.`

const attempts = 3

// A link is one service's protection.
type link struct {
	protect func(http.Handler) http.Handler
	call    func(ctx context.Context, url string) error
}

func spillwayLink(t *trial, name string) (link, error) {
	out := name + "-calls"
	rt, err := t.runtime(map[string]adaptive.Policy{out: {Retry: adaptive.Retry{Attempts: attempts}}})
	if err != nil {
		return link{}, err
	}
	// Only the first service sees the query; the others depend on the header.
	config := httpguard.Config{
		TrustedCallers: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Priority: func(r *http.Request) degrade.Priority {
			if r.URL.RawQuery == "critical" {
				return degrade.Critical
			}
			return degrade.Normal
		},
	}
	transport := httpguard.Transport(rt.Outbound(out), t.transport())
	return link{
		protect: func(h http.Handler) http.Handler { return httpguard.Handler(rt.Inbound(name), h, config) },
		call:    func(ctx context.Context, url string) error { return get(ctx, transport, url) },
	}, nil
}

// peerLink retries with Spillway's default back-off, and never after a refusal.
func peerLink(t *trial, b peerBreaker) link {
	transport := t.transport()
	return link{
		protect: func(h http.Handler) http.Handler { return h },
		call: func(ctx context.Context, url string) error {
			for attempt, backoff := 1, 50*time.Millisecond; ; attempt, backoff = attempt+1, 2*backoff {
				sent := false
				err := b(func() error { sent = true; return get(ctx, transport, url) })
				if err == nil || !sent || attempt == attempts || ctx.Err() != nil {
					return err
				}
				time.Sleep(backoff - rand.N(backoff/2))
			}
		},
	}
}

// arrivals counts the calls that reach a service, by the request that caused them.
type arrivals struct {
	mu   sync.Mutex
	byID map[string]int
}

func (a *arrivals) count(next http.Handler) http.Handler {
	a.byID = map[string]int{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		a.byID[r.URL.Path]++
		a.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

// of returns how many calls arrived for cs, and for how many of cs any did.
func (a *arrivals) of(cs calls) (total, distinct float64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range cs {
		n := a.byID[c.path()]
		total, distinct = total+float64(n), distinct+float64(min(n, 1))
	}
	return total, distinct
}

func (c call) path() string { return "/" + strconv.Itoa(c.id) }

func forward(l link, to *server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.call(r.Context(), "http://"+to.addr+r.URL.Path) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

// capacityOf keeps the pool full for a second and counts what it completes.
func capacityOf(spec storm.Spec) float64 {
	spec.EvenCosts = true
	work, start := storm.NewWorkload(spec), time.Now()
	var perSecond atomic.Int64 // in thousandths
	var running sync.WaitGroup
	for range spec.Scenario.Work.Pool {
		running.Go(func() {
			done := 0.0
			for time.Since(start) < time.Second && work.Do(context.Background(), storm.Request{}) == nil {
				done++
			}
			perSecond.Add(int64(1000 * done / time.Since(start).Seconds()))
		})
	}
	running.Wait()
	return float64(perSecond.Load()) / 1000
}

func chain(t *trial) ([]figure, error) {
	const onset, end = 3 * time.Second, 15 * time.Second
	spec := storm.Spec{Scenario: storm.Scenario{Work: storm.Work{Wait: 20 * time.Millisecond, Sigma: 0.25, Pool: 8}}}
	capacity := capacityOf(spec)

	var reached [3]arrivals
	var next *server
	for i := len(reached) - 1; i >= 0; i-- {
		l, err := t.guard.link(t, [...]string{"first", "second", "third"}[i])
		if err != nil {
			return nil, err
		}
		var h http.Handler = storm.NewWorkload(spec)
		if next != nil {
			h = forward(l, next)
		}
		if next, err = t.serve(reached[i].count(l.protect(h))); err != nil {
			return nil, err
		}
	}

	transport := t.transport()
	t.start = time.Now()
	t.offer([]phase{{onset, capacity / 2}, {end, 3 * capacity}}, 0.2, func(ctx context.Context, c *call) {
		url := "http://" + next.addr + c.path()
		if c.critical {
			url += "?critical"
		}
		c.sent, c.served = true, get(ctx, transport, url) == nil
	})

	during := t.calls.between(onset, end)
	timely := t.calls.count(func(c call) bool { return c.served && onset <= c.ended && c.ended < end })
	second, _ := reached[1].of(during)
	third, distinct := reached[2].of(during)
	return []figure{
		{"Goodput %", 100 * timely / (capacity * (end - onset).Seconds()), "≥", 85},
		{"Critical served %", during.where(func(c call) bool { return c.critical }).percent(served), "≥", 99},
		{"Amplification", max(second, third) / float64(len(during)), "≤", 1.1},
		{name: "Calls per arrival", value: third / distinct},
	}, nil
}
