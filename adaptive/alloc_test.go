package adaptive

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

// busyPolicy and busyRequest use every feature that a call can pay for.
func busyPolicy() Policy {
	plenty := perSecond(1e9)
	return Policy{
		Rate: plenty, MaxConcurrency: 1000, TenantKey: "header:X-Org",
		Routes: []Route{{Match: "/healthz", Exempt: true}, {Match: "GET /user/{id}", Priority: degrade.High}},
		Quotas: []Quota{
			{Name: "user", Key: "user+route", Rate: plenty, Tiers: map[string]limiter.Rate{"vip": plenty}},
			{Name: "address", Key: "address", Rate: plenty},
		},
	}
}

func busyRequest() Request {
	return Request{Method: "GET", Path: "/user/7", User: "ann", Tier: "vip", Address: netip.MustParseAddr("2001:db8::1"), Header: http.Header{"X-Org": {"acme"}}}
}

func TestAdmittingAllocatesNothing(t *testing.T) {
	inBubble(t, busyPolicy(), func(t *testing.T, r *rig) {
		plain, busy, out, req, n := r.Inbound("plain"), r.Inbound("g"), r.Outbound("out"), busyRequest(), 0
		long, host := Request{User: strings.Repeat("x", 999), Tenant: "acme"}, strings.Repeat("h", 40)
		for name, call := range map[string]func() error{
			"Acquire":             func() error { p, err := plain.Acquire(bg); p.Done(nil); return err },
			"Acquire with quotas": func() error { p, err := busy.Acquire(bg); p.Done(errBroken); return err },
			"AcquireFor":          func() error { _, err := once(bg, busy, req); return err },
			"a long key":          func() error { _, err := once(bg, busy, long); return err },
			"a tenant":            func() error { _, err := once(bg, plain, long); return err },
			"looking up":          func() error { _, err := once(bg, r.Outbound(host).For(host), req); return err },
			"Do": func() error {
				_, err := Do(bg, out, func(context.Context) (int, error) { return n, nil }, degrade.Value(n))
				return err
			},
			"Do with a failure": func() error {
				_, err := Do(bg, plain, func(context.Context) (int, error) { return n, errBroken }, degrade.Value(n))
				return err
			},
		} {
			equal(t, name, call(), nil)
			equal(t, name, testing.AllocsPerRun(100, func() { n++; _ = call() }), 0)
		}
	})
}

func TestRefusingAllocatesNothing(t *testing.T) {
	canceled, cancel := context.WithCancel(bg)
	cancel()
	expired, cancel := context.WithTimeout(bg, 0)
	defer cancel()
	for reason := range Reason(Reasons) {
		// Without a loop, so that the tolerance stays where it is put.
		r := unstarted(t, only(Policy{Breaker: &breaker.Config{}, MaxConcurrency: 1, MaxWait: Off, Rate: perHour(2), Quotas: []Quota{
			{Name: "a", Rate: perHour(2)}, {Name: "b", Rate: perHour(0), Routes: []string{"/closed"}}, {Name: "c", Key: "user", Rate: perHour(9)},
		}}))
		defer r.process.close()
		g, ctx, req, tolerance := r.Inbound("g"), bg, Request{User: "ann"}, time.Hour
		switch reason {
		case ReasonCanceled:
			ctx = canceled
		case ReasonDeadline:
			ctx = expired
		case ReasonLevel:
			ctx = &Nested{Context: degrade.WithPriority(bg, degrade.Low)}
			equal(t, "forcing", r.ForceLevel(degrade.Severe, time.Hour), nil)
		case ReasonBreaker:
			equal(t, "forcing", r.ForceBreaker("g", Inbound, breaker.Open, time.Hour), nil)
		case ReasonBacklog:
			if tolerance = -1; g.plan.Load().backlog == nil {
				continue
			}
		case ReasonQuota:
			req.Path = "/closed"
		case ReasonThreshold:
			g.plan.Load().base.Take(0, 2, 0)
		case ReasonConcurrency:
			g.slots.Allow()
		}
		r.tolerance[classOf(degrade.Normal, false)].Store(int64(tolerance))
		_, err := once(ctx, g, req)
		refusedFor(t, err, reason)
		equal(t, reason.String(), testing.AllocsPerRun(100, func() { _, _ = once(ctx, g, req) }), 0)
	}
}
