package adaptive

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

// call is one call on its way through the checks.
type call struct {
	plan   *plan
	now    time.Duration
	class  int // see classOf
	ticket breaker.Ticket
	quota  QuotaStatus
	around bool // it took no slot
	spared bool // by a quota in a dry run of its own
}

// classOf ranks a call among the others: by priority, and within a priority
// with a heavy tenant's surplus last.
func classOf(p degrade.Priority, heavy bool) int {
	if heavy {
		return 2 * p.Index()
	}
	return 2*p.Index() + 1
}

// byPriority sums counts that are by class.
func byPriority(classes *[sampler.Classes]uint64) (sums ByPriority) {
	for class, n := range classes {
		sums[class/2] += n
	}
	return sums
}

// Acquire asks to make one call, at the priority that ctx carries. It may wait
// briefly for a slot. The error, if any, is a [*Rejection]; otherwise the caller
// must end the permit:
//
//	p, err := g.Acquire(ctx)
//	if err != nil {
//		return err
//	}
//	defer p.Release()
//	err = work(ctx)
//	p.Done(err)
func (g *Guard) Acquire(ctx context.Context) (p Permit, err error) {
	err = g.acquire(ctx, &p)
	return p, err
}

// acquire fills p in place, which spares Do the copy.
func (g *Guard) acquire(ctx context.Context, p *Permit) error {
	c := call{plan: g.plan.Load(), class: classOf(degrade.PriorityFrom(ctx), false)}
	return g.admit(ctx, &c, nil, p)
}

// AcquireFor is [Guard.Acquire] for a call that routes, quotas or fairness
// between tenants apply to.
func (g *Guard) AcquireFor(ctx context.Context, req Request) (p Permit, v Verdict, err error) {
	c := call{plan: g.plan.Load()}
	v.Priority = degrade.PriorityFrom(ctx)
	if c.plan.routes != nil || len(c.plan.quotas) > 0 {
		raw := req.Path
		req.Path = cleanPath(raw)
		if r := c.plan.routes.find(req.Method, req.Path); r != nil {
			if v.Exempt = r.Exempt && r.pattern.plainly(raw, req.Path); v.Exempt {
				return p, v, nil
			}
			r.fill(&req, &v)
		}
		if c.plan.tier != nil {
			req.Tier = c.plan.tier[0].value(ctx, &req)
		}
	}
	c.class = classOf(v.Priority, g.isHeavy(ctx, c.plan, &req))
	err = g.admit(ctx, &c, &req, &p)
	if err == nil || c.quota.RetryAfter > 0 {
		v.Quota = c.quota
	}
	return p, v, err
}

// fill supplies what the call itself leaves open.
func (r *route) fill(req *Request, v *Verdict) {
	if v.Priority == degrade.Normal {
		v.Priority = r.Priority
	}
	if req.Route == "" {
		req.Route = r.Match
	}
	if req.Cost == 0 {
		req.Cost = r.Cost
	}
}

// admit runs the checks and fills p if the call may go ahead. req may be nil.
func (g *Guard) admit(ctx context.Context, c *call, req *Request, p *Permit) error {
	if !g.live.active.Load() {
		g.rt.wake(g)
	}
	c.now = g.rt.now()
	refusal := g.check(ctx, c, req)
	if refusal != nil {
		c.ticket.Done(breaker.NoVerdict)
		// A reload that starts a dry run also empties the queue.
		if !c.plan.DryRun && (refusal.Reason != ReasonConcurrency || !g.plan.Load().DryRun) {
			g.refused.count(refusal.Reason, c.class)
			noteRefusal(ctx)
			return refusal
		}
		g.wouldRefuse.count(refusal.Reason, c.class)
	} else if c.spared {
		g.wouldRefuse.count(ReasonQuota, c.class)
	}
	p.guard, p.start, p.ticket, p.slot = g, c.now, c.ticket, refusal == nil && !c.around
	p.call = g.traffic.Begin(c.class)
	return nil
}

func (g *Guard) check(ctx context.Context, c *call, req *Request) *Rejection {
	if refusal := g.checkContext(ctx, c.now); refusal != nil {
		return refusal
	}
	if g.direction == Inbound && c.class < int(g.rt.lowestClass.Load()) {
		return &g.rejections.plain[ReasonLevel]
	}
	if b := c.plan.breaker; b != nil {
		// Asking for the wait first spares a refusal one reading of the clock.
		if wait := b.RetryAfter(); wait > 0 {
			return g.rejections.breaker.get(g, ReasonBreaker, "", wait)
		}
		var err error
		if c.ticket, err = b.Allow(); err != nil {
			return g.rejections.breaker.get(g, ReasonBreaker, "", b.RetryAfter())
		}
	}
	if g.backlogged(c) {
		return &g.rejections.plain[ReasonBacklog]
	}
	if len(c.plan.quotas) == 0 {
		return g.enter(ctx, c)
	}
	if req == nil {
		req = new(Request)
	}
	return g.charge(ctx, c, req, c.plan.quotas)
}

func (g *Guard) backlogged(c *call) bool {
	b := c.plan.backlog
	return b != nil && b.Age(c.now) > time.Duration(g.rt.tolerance[c.class].Load())
}

func (g *Guard) checkContext(ctx context.Context, now time.Duration) *Rejection {
	if err := ctx.Err(); err != nil {
		return g.rejectionFor(err)
	}
	if deadline, ok := ctx.Deadline(); ok && deadline.Sub(g.rt.origin) < now+time.Duration(g.live.fastCall.Load()/2) {
		return &g.rejections.plain[ReasonDeadline]
	}
	return nil
}

// rejectionFor takes the error of a context or of a wait for a slot.
func (g *Guard) rejectionFor(err error) *Rejection {
	switch {
	case err == limiter.ErrQueueFull: //nolint:errorlint // the usual one in a storm, and never wrapped
	case errors.Is(err, context.Canceled):
		return &g.rejections.plain[ReasonCanceled]
	case errors.Is(err, context.DeadlineExceeded):
		return &g.rejections.plain[ReasonDeadline]
	}
	return &g.rejections.plain[ReasonConcurrency]
}

// enter takes the call past the threshold and into a slot. The threshold is two
// windows: the base rate's own, and under pressure a short one that spreads the
// lowered rate evenly. That one refuses most, so it goes first: a refusal then
// has nothing to give back, and takes no lock.
func (g *Guard) enter(ctx context.Context, c *call) *Rejection {
	now, base := int64(c.now), c.plan.base
	throttled := g.live.throttled.Load() && !c.ticket.Probe()
	if throttled && !g.live.throttle.Take(now, 1, int(g.live.throttleReserve[c.class].Load())) {
		return g.overThreshold(c)
	}
	var refusal *Rejection
	if base != nil && !base.Take(now, 1, int(g.live.baseReserve[c.class].Load())) {
		refusal = g.overThreshold(c)
	} else if refusal = g.takeSlot(ctx, c); refusal != nil && base != nil {
		base.Refund(now, 1)
	}
	if refusal != nil && throttled {
		g.live.throttle.Refund(now, 1)
	}
	return refusal
}

// overThreshold names the wait if it is for a base rate with a long period.
func (g *Guard) overThreshold(c *call) *Rejection {
	if c.plan.Rate.Per > shedRetryAfter {
		if wait := c.plan.base.RetryAfter(int64(c.now), 1+int(g.live.baseReserve[c.class].Load())); wait > shedRetryAfter {
			return g.rejections.threshold.get(g, ReasonThreshold, "", wait)
		}
	}
	return &g.rejections.plain[ReasonThreshold]
}

func (g *Guard) takeSlot(ctx context.Context, c *call) *Rejection {
	if c.plan.DryRun && rand.Uint32() < g.live.dryShare.Load() {
		return &g.rejections.plain[ReasonConcurrency]
	}
	if c.around = g.slots.bypassed.Load(); c.around || g.slots.Allow() {
		return nil
	}
	if c.plan.DryRun {
		return &g.rejections.plain[ReasonConcurrency]
	}
	return g.waitForSlot(ctx, c)
}

// extraWaits returns how often a call may queue anew when its wait runs out.
// The loop keeps waits short for the bulk of a storm, and those who outrank the
// bulk should not be lost to a moment in which many of them arrive together.
func (g *Guard) extraWaits(c *call) int {
	normal := classOf(degrade.Normal, false)
	if c.plan.MaxWait != 0 || !g.live.shedding.Load() || c.class < normal || c.class == normal && g.tenants.Load() == nil {
		return 0
	}
	return 2
}

func (g *Guard) waitForSlot(ctx context.Context, c *call) *Rejection {
	err := g.slots.WaitPriority(ctx, c.class)
	for again := g.extraWaits(c); again > 0 && errors.Is(err, limiter.ErrQueueTimeout); again-- {
		err = g.slots.WaitPriority(ctx, c.class)
	}
	if err != nil {
		g.shed.Add(1)
		return g.rejectionFor(err)
	}
	arrived := c.now
	c.now = g.rt.now()
	if refusal := g.checkContext(ctx, c.now); refusal != nil {
		g.slots.Release()
		g.shed.Add(1)
		return refusal
	}
	// A lifted limit lets the whole queue in at once, which the CPU may not bear.
	if g.backlogged(c) {
		g.slots.Release()
		g.shed.Add(1)
		g.shedForBacklog.Add(1)
		return &g.rejections.plain[ReasonBacklog]
	}
	g.queueWait.Record(c.now-arrived, 1)
	return nil
}
