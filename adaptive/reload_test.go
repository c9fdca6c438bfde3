package adaptive

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func TestReloadKeepsWhatWasSpentAndLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := started(t, Config{Guards: map[string]Policy{"quota": quotas(Quota{Name: "q", Rate: perHour(5)}), "rate": {Rate: perHour(5)}}})
		learner := r.Inbound("learner")
		defer launch(4*time.Second, &stream{guard: learner, rate: 600, work: pool(4)}).Wait()
		time.Sleep(3 * time.Second)
		passes(r.Inbound("quota"), 5, Request{})
		passes(r.Inbound("rate"), 5, Request{})
		trip(t, r.Outbound("down"))
		synctest.Wait()
		before := learner.Stats()
		r.reload(t, r.Config())
		equal(t, "quota", passes(r.Inbound("quota"), 1, Request{}), 0)
		equal(t, "threshold", passes(r.Inbound("rate"), 1, Request{}), 0)
		equal(t, "breaker", state(r.Outbound("down")), breaker.Open)
		between(t, "learned limit", learner.Stats().ConcurrencyLimit, max(before.ConcurrencyLimit, 1), before.ConcurrencyLimit)
		equal(t, "learned threshold", learner.Stats().Threshold, before.Threshold)
	})
}

func TestChangedQuotaTakesEffect(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Quota)
		want   int // of 50, after 4 of 10 were spent
	}{
		"nothing":   {func(*Quota) {}, 6},
		"Rate up":   {func(q *Quota) { q.Rate.Count = 20 }, 16},
		"Rate down": {func(q *Quota) { q.Rate.Count = 3 }, 0},
		"Burst":     {func(q *Quota) { q.Burst = 7 }, 3},
		"Name":      {func(q *Quota) { q.Name = "other" }, 10},
		"Key":       {func(q *Quota) { q.Key = "tenant" }, 10},
		"Algorithm": {func(q *Quota) { q.Algorithm = limiter.AlgSlidingLog }, 10},
		"Routes":    {func(q *Quota) { q.Routes = []string{"/other"} }, 50},
		"Tiers":     {func(q *Quota) { q.Tiers = map[string]limiter.Rate{"vip": perHour(30)} }, 30},
		"Overrides": {func(q *Quota) { q.Overrides = map[string]limiter.Rate{"ann": perHour(2)} }, 2},
		"DryRun":    {func(q *Quota) { q.DryRun = true }, 50},
	} {
		inBubble(t, quotas(Quota{Name: "q", Key: "user", Rate: perHour(10)}), func(t *testing.T, r *rig) {
			g, ann := r.Inbound("g").For("child"), Request{User: "ann", Tier: "vip", Path: "/"}
			passes(g, 4, ann)
			config := r.Config()
			c.change(&config.Guards["g"].Quotas[0])
			r.reload(t, config)
			equal(t, name, passes(g, 50, ann), c.want)
		})
	}
}

func TestChangedPolicyTakesEffect(t *testing.T) {
	inBubble(t, Policy{Rate: perHour(5)}, func(t *testing.T, r *rig) {
		g := r.Outbound("g")
		passes(g, 5, Request{})
		time.Sleep(time.Second)
		for _, c := range []struct {
			policy Policy
			want   int
		}{
			{Policy{Rate: perHour(8)}, 3}, {Policy{Rate: perHour(0)}, 0}, {Policy{}, 50},
			{Policy{Rate: perHour(8)}, 8}, {Policy{Rate: limiter.Unlimited()}, 50},
		} {
			r.reload(t, only(c.policy))
			equal(t, "under "+c.policy.Rate.String(), passes(g, 50, Request{}), c.want)
		}
		r.reload(t, only(Policy{MaxConcurrency: 3, Timeout: time.Second, Retry: Retry{Attempts: 2}, Breaker: &breaker.Config{MinCalls: 1, FailureRatio: 0.001}}))
		equal(t, "limit", g.Stats().ConcurrencyLimit, 3)
		equal(t, "timeout and retries", g.Timeout() == time.Second && g.Retries(), true)
		hold(t, g).Done(errBroken)
		equal(t, "breaker", state(g), breaker.Open)
		r.reload(t, only(Policy{NoBreaker: true}))
		equal(t, "without it", passes(g, 1, Request{}), 1)
	})
}

func TestReloadThatLiftsALimitLetsWaitersIn(t *testing.T) {
	for _, next := range []Policy{{}, {MaxConcurrency: 1, DryRun: true}} {
		inBubble(t, Policy{MaxConcurrency: 1}, func(t *testing.T, r *rig) {
			defer hold(t, r.Inbound("g")).Release()
			done := make(chan error)
			go func() { done <- run(bg, r.Inbound("g"), returns(nil)) }()
			synctest.Wait()
			r.reload(t, only(next))
			equal(t, "waiter", <-done, nil)
		})
	}
}

func TestBadReloadKeepsTheLastGoodRules(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		r.reload(t, only(quotas(Quota{Name: "q", Rate: perHour(2)})))
		bad := only(quotas(Quota{Name: "q", Rate: perHour(9)}, Quota{Name: "r", Rate: perHour(9), Store: "absent"}))
		equal(t, "failed", r.Reload(bad, "bad") != nil, true)
		equal(t, "admitted", passes(r.Inbound("g"), 9, Request{}), 2)
		s := r.Stats().Rules
		equal(t, "stats", s.Version == "next" && s.Reloads == 1 && s.Errors == 1 && strings.Contains(s.LastError, "absent"), true)
		equal(t, "announced", r.announced(KindRules, "keeping the last good rules"), true)
		r.reload(t, Config{})
		equal(t, "last error", r.Stats().Rules.LastError, "")
	})
}

func TestRuntimeSharesNoMemoryWithItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := only(Policy{Breaker: &breaker.Config{}, Routes: []Route{{Match: "/"}}, Quotas: []Quota{{
			Name: "q", Rate: perHour(50), Routes: []string{"/"}, Tiers: map[string]limiter.Rate{"vip": perHour(1)},
		}}})
		config.Features = map[string]degrade.FeatureConfig{"f": {DependsOn: []string{"g"}}}
		r := started(t, config)
		for _, c := range []Config{config, r.Config()} {
			p := c.Guards["g"]
			p.Breaker.Probes, p.Routes[0].Match, p.Quotas[0].Routes[0], p.Quotas[0].Name = -1, "", "", ""
			p.Quotas[0].Tiers["vip"], c.Features["f"].DependsOn[0] = limiter.Rate{}, ""
		}
		equal(t, "in force", r.Config().Validate(), nil)
		trip(t, r.Outbound("g"))
	})
}

func TestBreakerCallbackMayUseTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *rig
		var seen []string
		r = started(t, only(Policy{Breaker: &breaker.Config{Backoff: 100 * ms, OnChange: func(e breaker.Event) {
			seen = append(seen, e.To.String())
			r.Stats()
			r.Inbound(strconv.Itoa(len(seen)))
			r.reload(t, r.Config())
		}}}))
		g := r.Outbound("g")
		time.Sleep(500 * ms)
		// Without a call the loop does not look, so the reload finds the back-off over.
		g.plan.Load().breaker.Trip()
		time.Sleep(200 * ms)
		r.reload(t, r.Config())
		passes(g, 3, Request{})
		equal(t, "events", strings.Join(seen, " "), "open half-open closed")
	})
}

func TestReloadsUnderLoadFailNoCallAndRefillNoQuota(t *testing.T) {
	config := func(i int) Config {
		return only(Policy{Rate: perHour(1e6 + i), MaxConcurrency: 100 + i, Breaker: &breaker.Config{Probes: 1 + i%3},
			Quotas: []Quota{{Name: "q", Rate: perHour(100), Routes: []string{"/limited"}}}})
	}
	synctest.Test(t, func(t *testing.T) {
		r := started(t, config(0))
		var wg sync.WaitGroup
		for worker := range 4 {
			wg.Go(func() {
				for i := range 250 {
					if err := r.Reload(config(i), "v"); err != nil {
						t.Error(err)
					}
					r.Stats()
					time.Sleep(ms)
				}
			})
			wg.Go(func() {
				for range 250 {
					equal(t, "admitted", passes(r.Inbound("g").For(strconv.Itoa(worker)), 4, Request{Tenant: "t"}), 4)
					passes(r.Inbound("g"), 1, Request{Path: "/limited"})
					time.Sleep(ms)
				}
			})
		}
		wg.Wait()
		equal(t, "within the quota", r.Inbound("g").Stats().Admitted.Total(), 100)
		equal(t, "reloads", r.Stats().Rules.Reloads, 1000)
	})
}
