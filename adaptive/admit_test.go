package adaptive

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/adaptive/internal/control"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/window"
	"github.com/spillway-go/spillway/sampler"
)

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func TestPermitEndsOnce(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		other, p := hold(t, g), hold(t, g)
		time.Sleep(40 * ms)
		p.Done(nil)
		p.Done(errBroken)
		p.Release()
		new(Permit).Done(nil)
		s := g.Stats()
		equal(t, "outcomes", s.Outcomes, [5]uint64{Success: 1})
		equal(t, "in flight", s.InFlight, 1)
		between(t, "latency", s.Latency.Sum, 0.0399, 0.0401)
		other.Release()
		equal(t, "no verdict", g.Stats().Outcomes[NoVerdict], 1)
	})
}

func TestQueueServesHigherPrioritiesFirst(t *testing.T) {
	inBubble(t, Policy{MaxConcurrency: 1}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		first := hold(t, g)
		var order []degrade.Priority
		var wg sync.WaitGroup
		for _, priority := range []degrade.Priority{degrade.Low, degrade.Critical, degrade.Background, degrade.Normal, degrade.High} {
			wg.Go(func() {
				_ = run(degrade.WithPriority(bg, priority), g, func(context.Context) error { order = append(order, priority); return nil })
			})
			time.Sleep(ms)
		}
		equal(t, "queued", g.Stats().Queued, 5)
		first.Done(nil)
		wg.Wait()
		if want := []degrade.Priority{2, 1, 0, -1, -2}; !slices.Equal(order, want) {
			t.Errorf("served %v, want %v", order, want)
		}
		s := g.Stats()
		equal(t, "waits", s.QueueWait.Count(), 5)
		between(t, "latency, of which waiting is no part", s.Latency.Sum, 0.0049, 0.0051)
	})
}

func TestHowLongACallWaits(t *testing.T) {
	for _, c := range []struct {
		maxWait, deadline, want time.Duration
		reason                  Reason
	}{
		{0, time.Hour, 100 * ms, ReasonConcurrency},
		{Off, time.Hour, 0, ReasonConcurrency},
		{3 * time.Second, time.Hour, 3 * time.Second, ReasonConcurrency},
		{time.Second, 30 * ms, 30 * ms, ReasonDeadline},
	} {
		inBubble(t, Policy{MaxConcurrency: 1, MaxWait: c.maxWait, Static: true}, func(t *testing.T, r *rig) {
			defer hold(t, r.Inbound("g")).Release()
			ctx, cancel := context.WithTimeout(bg, c.deadline)
			defer cancel()
			start := time.Now()
			_, err := r.Inbound("g").Acquire(ctx)
			refusedFor(t, err, c.reason)
			equal(t, "waited", time.Since(start), c.want)
		})
	}
}

func TestDeadlineThatNoCallMeetsIsRefusedAtOnce(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		within := func(d time.Duration) error {
			ctx, cancel := context.WithTimeout(bg, d)
			defer cancel()
			_, err := once(ctx, g, Request{})
			return err
		}
		drive(2*time.Second, &stream{guard: g, rate: 200, work: takes(100 * ms)})
		refusedFor(t, within(10*ms), ReasonDeadline)
		r.reload(t, only(Policy{Static: true}))
		equal(t, "under a static policy", within(10*ms), nil)
	})
}

func TestBacklogRefusesOnlyInboundCallsOverTheirTolerance(t *testing.T) {
	r := unstarted(t, only(Policy{Static: true}))
	defer r.process.close()
	in := r.Inbound("in")
	if in.plan.Load().backlog == nil {
		t.Skip("this platform has no backlog probe")
	}
	for class := range r.tolerance {
		r.tolerance[class].Store(-1)
	}
	r.tolerance[classOf(degrade.Critical, false)].Store(int64(time.Hour))
	_, err := in.Acquire(bg)
	refusedFor(t, err, ReasonBacklog)
	equal(t, "critical", run(degrade.WithPriority(bg, degrade.Critical), in, returns(nil)), nil)
	equal(t, "outbound", run(bg, r.Outbound("out"), returns(nil)), nil)
	equal(t, "static", run(bg, r.Inbound("g"), returns(nil)), nil)
}

func TestABacklogThatGrewDuringTheWaitRefusesTheWaiter(t *testing.T) {
	r := unstarted(t, only(Policy{MaxConcurrency: 1, MaxWait: time.Minute}))
	defer r.process.close()
	g := r.Inbound("g")
	if g.plan.Load().backlog == nil {
		t.Skip("this platform has no backlog probe")
	}
	tolerance := &r.tolerance[classOf(degrade.Normal, false)]
	tolerance.Store(int64(time.Hour))
	first, waited := hold(t, g), make(chan error)
	go func() { waited <- acquireAndEnd(g) }()
	for g.slots.Stats().Queued == 0 {
		runtime.Gosched()
	}
	g.steering = new(steering)
	sample := func() control.Sample { return g.sample(&round{now: r.now()}, g.plan.Load(), new(sampler.Totals)) }
	before := sample()
	tolerance.Store(-1)
	first.Release()
	refusedFor(t, <-waited, ReasonBacklog)
	equal(t, "slots in use", g.slots.Stats().InFlight, 0)

	// The law counted the waiter as an arrival when it queued.
	after := sample()
	equal(t, "further arrivals", int(after.Traffic.Begun())+after.Shed+after.Queued-before.Queued, 0)
	equal(t, "refusals that the law sees", after.Shed+after.Backlogged, 1)
}

func TestEveryCallIsCountedOnceAndEverySlotComesBack(t *testing.T) {
	const calls, slots = 3000, 8
	for _, dry := range []bool{false, true} {
		inBubble(t, Policy{
			Rate: perSecond(1500), MaxConcurrency: slots, MaxWait: 10 * ms, DryRun: dry,
			Breaker: &breaker.Config{FailureRatio: 0.3, Backoff: 20 * ms},
			Quotas:  []Quota{{Name: "all", Rate: perSecond(1200), Burst: 20}},
		}, func(t *testing.T, r *rig) {
			g, random := r.Inbound("g"), rand.New(rand.NewPCG(1, 2))
			upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
			var wg sync.WaitGroup
			for range calls {
				ctx, cancel := context.WithTimeout(degrade.WithPriority(bg, degrade.Priority(random.IntN(5)-2)), upTo(60*ms))
				time.AfterFunc(upTo(60*ms), cancel)
				fate, lasts := random.IntN(12), upTo(15*ms)
				wg.Go(func() {
					ran := false
					panicked := panics(func() {
						_ = run(ctx, g, func(ctx context.Context) error {
							ran = true
							time.Sleep(lasts)
							return [12]func() error{0: func() error { panic("bug") }, 1: func() error { return errBroken },
								2: func() error { return errBusy }, 3: ctx.Err}[min(fate, 3)]()
						})
					})
					equal(t, "the panic goes on up", panicked, ran && fate == 0)
				})
				time.Sleep(upTo(ms))
			}
			wg.Wait()
			s := g.Stats()
			equal(t, "admitted and refused", s.Admitted.Total()+totalOf(s.Refused), calls)
			equal(t, "some were refused", totalOf(s.Refused) > 0, !dry)
			equal(t, "in flight or queued", s.InFlight+s.Queued+g.slots.Stats().InFlight, 0)
		})
	}
}

func TestEachWindowOfTheThresholdIsSparedWhatTheOtherRefuses(t *testing.T) {
	g := unstarted(t, only(Policy{Rate: perHour(3)})).Outbound("g")
	base, throttle := g.plan.Load().base, window.New(1, time.Hour)
	g.live.throttle = throttle
	g.live.throttled.Store(true)
	equal(t, "admitted", passes(g, 5, Request{}), 1)
	equal(t, "left of the base rate", base.Remaining(0), 2)
	equal(t, "wait while it has room", refusedFor(t, acquireAndEnd(g), ReasonThreshold).RetryAfter, shedRetryAfter)

	throttle.SetRate(0, 10, time.Hour)
	equal(t, "admitted", passes(g, 5, Request{}), 2)
	equal(t, "left of the throttle", throttle.Remaining(0), 7)
	throttle.SetRate(0, 1, time.Hour)
	between(t, "wait when both are full", refusedFor(t, acquireAndEnd(g), ReasonThreshold).RetryAfter, 50*time.Minute, 70*time.Minute)
}

func TestRetryAfterIsRoundedUpByAtMostAnEighth(t *testing.T) {
	g := unstarted(t, Config{}).Outbound("g")
	rapid.Check(t, func(t *rapid.T) {
		wait := time.Duration(rapid.Int64Range(0, 1<<rapid.IntRange(0, 62).Draw(t, "bits")).Draw(t, "wait"))
		reason := rapid.SampledFrom([]Reason{ReasonBreaker, ReasonThreshold, ReasonQuota}).Draw(t, "reason")
		quota, waits := "", &g.rejections.breaker
		switch reason {
		case ReasonThreshold:
			waits = &g.rejections.threshold
		case ReasonQuota:
			quota = strconv.Itoa(rapid.IntRange(0, 3*maxQuotas).Draw(t, "quota"))
			waits = g.rejections.quota(quota)
		}
		r := waits.get(g, reason, quota, wait)
		if r.RetryAfter < wait || r.RetryAfter-wait > max(wait/8, ms) || r.Reason != reason || r.Quota != quota {
			t.Fatalf("%v, %q and %v gave %+v", reason, quota, wait, *r)
		}
	})
}

func TestWhatARejectionMatches(t *testing.T) {
	behind := map[Reason]error{ReasonBreaker: breaker.ErrOpen, ReasonCanceled: context.Canceled, ReasonDeadline: context.DeadlineExceeded}
	for reason := range Reason(Reasons) {
		err := &Rejection{Reason: reason}
		equal(t, reason.String(), errors.Is(err, ErrRejected), true)
		for _, target := range behind {
			equal(t, reason.String()+" is "+target.Error(), errors.Is(err, target), errors.Is(behind[reason], target))
		}
	}
}

func TestDryRunAtEachScope(t *testing.T) {
	quota := Quota{Name: "q", Rate: perHour(3)}
	trial := quota
	trial.DryRun = true
	everything := only(quotas(quota))
	everything.DryRun = true
	for scope, config := range map[string]Config{
		"runtime": everything, "guard": only(Policy{DryRun: true, Quotas: []Quota{quota}}), "quota": only(quotas(trial)),
	} {
		synctest.Test(t, func(t *testing.T) {
			r := started(t, config)
			equal(t, scope+": admitted", passes(r.Inbound("g"), 10, Request{}), 10)
			s := r.Stats()
			equal(t, scope+": by quota", s.Quotas[0], QuotaStats{Guard: "g", Name: "q", Rate: perHour(3), DryRun: true, WouldRefuse: 7, Keys: 1})
			equal(t, scope+": by guard", s.Guards[0].WouldRefuse[ReasonQuota].Total(), 7)
			r.reload(t, only(quotas(quota)))
			equal(t, scope+": once it is enforced", passes(r.Inbound("g"), 10, Request{}), 0)
		})
	}
}

func TestDryRunCountsEveryKindOfRefusal(t *testing.T) {
	inBubble(t, Policy{DryRun: true, Rate: perHour(2), MaxConcurrency: 1}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		p := hold(t, g)
		passes(g, 3, Request{})
		equal(t, "calls without a slot free none", g.slots.Stats().InFlight, 1)
		p.Done(nil)
		passes(g, 3, Request{})
		equal(t, "forcing", r.ForceBreaker("g", Outbound, breaker.Open, time.Minute), nil)
		passes(g, 1, Request{})
		s := g.Stats()
		equal(t, "admitted", s.Admitted.Total(), 8)
		for reason, want := range map[Reason]uint64{ReasonConcurrency: 3, ReasonThreshold: 2, ReasonBreaker: 1} {
			equal(t, reason.String(), s.WouldRefuse[reason].Total(), want)
		}
	})
}
