package adaptive

import (
	"context"
	"sync/atomic"

	"github.com/spillway-go/spillway/limiter"
)

// quota is a compiled [Quota]. Its counters and tables outlive reloads.
type quota struct {
	name      string
	dryRun    bool
	key       keySpec
	routes    *routeTree // nil for all calls
	standard  *allowance
	tiers     map[string]*allowance
	overrides map[string]*allowance // by encoded first part
	all       map[string]*allowance // by variant name
	counts    *quotaCounts
}

type quotaCounts struct{ refused, wouldRefuse atomic.Uint64 }

// allowance counts the keys that share one rate. With neither table it is unlimited.
type allowance struct {
	rate    limiter.Rate
	local   *limiter.Keyed
	shared  limiter.Shared
	retired atomic.Bool // a reload has closed shared

	// What the table was made from, to tell whether a reload can keep it.
	key, store string
	config     limiter.SharedConfig
}

func (a *allowance) take(ctx context.Context, key []byte, cost int) limiter.Decision {
	if a.local != nil {
		return a.local.Take(borrow(key), cost)
	}
	// The decision follows the failure policy, and Health reports the error.
	d, err := a.shared.Take(ctx, string(key), cost)
	if err != nil && a.retired.Load() {
		// The call raced a reload, which is no failure of the store.
		return limiter.Decision{Allowed: true}
	}
	return d
}

func (a *allowance) refund(key []byte, d limiter.Decision) {
	if a.local != nil {
		a.local.Refund(borrow(key), d)
	} else {
		a.shared.Refund(string(key), d)
	}
}

func (q *quota) applies(req *Request) bool {
	return q.routes == nil || q.routes.find(req.Method, req.Path) != nil
}

func (q *quota) allowanceFor(firstPart []byte, tier string) *allowance {
	if a := q.overrides[string(firstPart)]; a != nil {
		return a
	}
	if a := q.tiers[tier]; a != nil {
		return a
	}
	return q.standard
}

// charge takes the call through the given quotas and the checks after them.
// Each quota keeps its charge on the stack and gives it back if anything
// further on refuses, or panics.
func (g *Guard) charge(ctx context.Context, c *call, req *Request, quotas []*quota) *Rejection {
	for len(quotas) > 0 && !quotas[0].applies(req) {
		quotas = quotas[1:]
	}
	if len(quotas) == 0 {
		return g.enter(ctx, c)
	}
	q := quotas[0]
	var buf [keyBytes]byte
	key, first := q.key.encode(ctx, buf[:0], req)
	a := q.allowanceFor(key[:first], req.Tier)
	if a.local == nil && a.shared == nil {
		return g.charge(ctx, c, req, quotas[1:])
	}

	d := a.take(ctx, key, req.cost())
	if a.shared != nil {
		c.now = g.rt.now() // the store's time is not the call's latency
	}
	if !d.Allowed && q.dryRun {
		q.counts.wouldRefuse.Add(1)
		c.spared = true
		return g.charge(ctx, c, req, quotas[1:])
	}
	status := QuotaStatus{q.name, a.rate, d.Remaining, d.Reset, d.RetryAfter}
	if !d.Allowed {
		return g.overQuota(ctx, c, req, quotas, status)
	}
	if !q.dryRun && !c.plan.DryRun && (c.quota.Name == "" || d.Remaining < c.quota.Remaining) {
		c.quota = status
	}

	admitted := false
	defer func() {
		if !admitted {
			a.refund(key, d)
		}
	}()
	refusal := g.charge(ctx, c, req, quotas[1:])
	admitted = refusal == nil
	return refusal
}

// overQuota refuses a call that the first of the quotas has no room for. It
// answers for whichever of them has the longest wait, so that a caller who waits
// that long gets in. Stores are not asked: a refusal is not worth a round trip.
func (g *Guard) overQuota(ctx context.Context, c *call, req *Request, quotas []*quota, status QuotaStatus) *Rejection {
	binding := quotas[0]
	var buf [keyBytes]byte
	for _, q := range quotas[1:] {
		if q.dryRun || q.standard.store != "" || !q.applies(req) {
			continue
		}
		key, first := q.key.encode(ctx, buf[:0], req)
		a := q.allowanceFor(key[:first], req.Tier)
		if a.local == nil || a.take(ctx, key, 0).Remaining >= req.cost() {
			continue
		}
		if d := a.take(ctx, key, req.cost()); d.Allowed {
			a.refund(key, d)
		} else if d.RetryAfter > status.RetryAfter {
			binding, status = q, QuotaStatus{q.name, a.rate, d.Remaining, d.Reset, d.RetryAfter}
		}
	}
	if c.plan.DryRun {
		binding.counts.wouldRefuse.Add(1)
	} else {
		binding.counts.refused.Add(1)
		c.quota = status
	}
	return g.rejections.quota(status.Name).get(g, ReasonQuota, status.Name, status.RetryAfter)
}

func (r *Request) cost() int {
	if r.Cost == 0 {
		return 1
	}
	return r.Cost
}
