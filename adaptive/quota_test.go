package adaptive

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

func quotas(list ...Quota) Policy { return Policy{Quotas: list} }

func from(address string) Request { return Request{Address: netip.MustParseAddr(address)} }

func TestRefusedRouteSpendsNothingOfItsGroup(t *testing.T) {
	inBubble(t, quotas(
		Quota{Name: "group", Rate: perMinute(10)},
		Quota{Name: "search", Rate: perMinute(3), Routes: []string{"/search"}},
	), func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		equal(t, "searches", passes(g, 6, Request{Path: "/search"}), 3)
		equal(t, "other spellings", passes(g, 1, Request{Path: "/x/..//search/"}), 0)
		equal(t, "left for the group", passes(g, 20, Request{Path: "/other"}), 7)
	})
}

func TestShedCallsSpendNoQuota(t *testing.T) {
	user := Quota{Name: "user", Key: "user", Rate: perMinute(100)}
	for name, p := range map[string]Policy{
		"global quota": quotas(user, Quota{Name: "all", Rate: perMinute(10)}),
		"threshold":    {Rate: perSecond(10), Quotas: []Quota{user}},
		"concurrency":  {MaxConcurrency: 10, MaxWait: Off, Quotas: []Quota{user}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, p, func(t *testing.T, r *rig) {
				g, ann := r.Inbound("g"), Request{User: "ann"}
				for range 100 {
					p, _, _ := g.AcquireFor(bg, ann)
					defer p.Release()
				}
				equal(t, "admitted", g.Stats().Admitted.Total(), 10)
				r.reload(t, only(quotas(user)))
				equal(t, "left for the user", passes(g, 200, ann), 90)
			})
		})
	}
}

func TestCallThatFindsNoSlotSpendsNoThreshold(t *testing.T) {
	inBubble(t, Policy{Rate: perMinute(10), MaxConcurrency: 1}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		p := hold(t, g)
		equal(t, "while full", passes(g, 5, Request{}), 0)
		p.Done(nil)
		equal(t, "afterwards", passes(g, 20, Request{}), 9)
	})
}

func TestRacingCallsAreChargedByAllQuotasOrNone(t *testing.T) {
	for algorithm := limiter.AlgTokenBucket; algorithm <= limiter.AlgSlidingLog; algorithm++ {
		if algorithm == limiter.AlgLeakyBucket {
			continue // it lets one call through at an instant
		}
		user := Quota{Name: "user", Key: "user", Rate: perHour(100), Algorithm: algorithm}
		inBubble(t, quotas(user, Quota{Name: "all", Rate: perHour(150), Algorithm: algorithm}), func(t *testing.T, r *rig) {
			g := r.Inbound("g")
			var admitted [4]atomic.Int64
			var wg sync.WaitGroup
			for i := range 200 {
				wg.Go(func() { admitted[i%4].Add(int64(passes(g, 5, Request{User: strconv.Itoa(i % 4)}))) })
			}
			wg.Wait()
			equal(t, algorithm.String(), g.Stats().Admitted.Total(), 150)
			r.reload(t, only(quotas(user)))
			for i := range admitted {
				equal(t, "left for a user", passes(g, 200, Request{User: strconv.Itoa(i)}), 100-int(admitted[i].Load()))
			}
		})
	}
}

func TestPanicInKeyFuncSpendsNothing(t *testing.T) {
	inBubble(t, quotas(
		Quota{Name: "all", Rate: perHour(2)},
		Quota{Name: "custom", Rate: perHour(9), KeyFunc: func(_ context.Context, req Request) string { return req.User[:1] }},
	), func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		equal(t, "panicked", panics(func() { passes(g, 1, Request{}) }), true)
		equal(t, "left", passes(g, 5, Request{User: "ann"}), 2)
	})
}

func TestTiersAndOverrides(t *testing.T) {
	inBubble(t, Policy{TierKey: "header:x-tier", Quotas: []Quota{{
		Name: "user", Key: "user", Rate: perMinute(10), Burst: 5,
		Tiers:     map[string]limiter.Rate{"vip": perMinute(30)},
		Overrides: map[string]limiter.Rate{"root": limiter.Unlimited(), "banned": perMinute(0), "bot": perMinute(2)},
	}}}, func(t *testing.T, r *rig) {
		for _, c := range []struct {
			user, tier string
			want       int
		}{{"ann", "", 5}, {"bob", "unheard of", 5}, {"cy", "vip", 15}, {"di", "vip", 15}, {"bot", "vip", 1}, {"banned", "vip", 0}, {"root", "", 99}} {
			req := Request{User: c.user, Header: http.Header{"X-Tier": {c.tier}}}
			equal(t, c.user, passes(r.Inbound("g"), 99, req), c.want)
		}
	})
}

func TestCosts(t *testing.T) {
	inBubble(t, Policy{
		Routes: []Route{{Match: "/report", Cost: 4}},
		Quotas: []Quota{{Name: "user", Key: "user", Rate: perMinute(12)}},
	}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		equal(t, "by route", passes(g, 20, Request{User: "a", Path: "/report"}), 3)
		equal(t, "by request", passes(g, 20, Request{User: "b", Path: "/report", Cost: 6}), 2)
		equal(t, "too much", passes(g, 1, Request{User: "c", Cost: 13}), 0)
		equal(t, "negative", passes(g, 1, Request{User: "c", Cost: -5}), 0)
		equal(t, "neither changed anything", passes(g, 20, Request{User: "c"}), 12)
	})
}

func TestWhoSharesAKey(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		key   string
		a, b  Request
		share bool
	}{
		{"user", from("192.0.2.1"), from("192.0.2.2"), false},
		{"user", from("192.0.2.1"), from("192.0.2.1"), true},
		{"user", from("192.0.2.1"), Request{User: "192.0.2.1"}, false},
		{"header:X-User", from("192.0.2.1"), from("192.0.2.2"), false},
		{"address", from("192.0.2.1"), from("::ffff:192.0.2.1"), true},
		{"address", from("2001:db8::1"), from("2001:db8::2:3%eth0"), true},
		{"address", from("2001:db8::1"), from("2001:db8:0:1::1"), false},
		{"user", Request{User: long + "a"}, Request{User: long + "b"}, false},
		{"user", Request{User: long}, Request{User: long}, true},
		{" User + TENANT ", Request{User: "ab", Tenant: "c"}, Request{User: "a", Tenant: "bc"}, false},
		{"route", Request{Path: "/user/1"}, Request{Path: "/user/6000"}, true},
		{"route", Request{Path: "/user/1"}, Request{Path: "/new"}, false},
		{"route", Request{Path: "/new"}, Request{Path: "/newer"}, true},
	} {
		p := Policy{Routes: []Route{{Match: "/user/{id}"}}, Quotas: []Quota{{Name: "q", Key: c.key, Rate: perHour(1)}}}
		inBubble(t, p, func(t *testing.T, r *rig) {
			what := fmt.Sprintf("%s: %.20v and %.20v", c.key, c.a, c.b)
			equal(t, what, passes(r.Inbound("g"), 2, c.a), 1)
			equal(t, what+" share", passes(r.Inbound("g"), 2, c.b) == 0, c.share)
		})
	}
}

func TestFloodOfKeysFreesNobody(t *testing.T) {
	inBubble(t, quotas(Quota{Name: "q", Key: "user", Rate: perHour(5), MaxKeys: 100}), func(t *testing.T, r *rig) {
		g, ann := r.Inbound("g"), Request{User: "ann"}
		passes(g, 5, ann)
		for i := range 5000 {
			passes(g, 1, Request{User: strconv.Itoa(i)})
		}
		equal(t, "throttled key", passes(g, 1, ann), 0)
		s := r.Stats().Quotas[0]
		between(t, "keys", s.Keys, 1, 100)
		between(t, "overflows", s.Overflows, 4900, 5000)
	})
}

func TestWaitingAsLongAsToldGetsIn(t *testing.T) {
	inBubble(t, quotas(
		Quota{Name: "second", Rate: perSecond(1)},
		Quota{Name: "slow", Rate: limiter.Rate{Count: 1, Per: 10 * time.Second}},
		Quota{Name: "roomy", Rate: perHour(2)},
	), func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		passes(g, 1, Request{})
		time.Sleep(300 * ms)
		v, err := once(bg, g, Request{})
		refusal := refusedFor(t, err, ReasonQuota)
		equal(t, "quota", refusal.Quota, "slow")
		equal(t, "exact wait", v.Quota.RetryAfter, 9700*ms)
		between(t, "rounded wait", refusal.RetryAfter, 9700*ms, 9700*ms*9/8)
		time.Sleep(v.Quota.RetryAfter - ms)
		equal(t, "just before", passes(g, 1, Request{}), 0)
		time.Sleep(ms)
		equal(t, "on time", passes(g, 1, Request{}), 1)
	})
}

func TestLongThresholdSaysWhenToComeBack(t *testing.T) {
	inBubble(t, Policy{Rate: perMinute(2)}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		passes(g, 2, Request{})
		_, err := g.Acquire(bg)
		time.Sleep(refusedFor(t, err, ReasonThreshold).RetryAfter)
		equal(t, "admitted", passes(g, 3, Request{}), 2)
	})
}

func TestVerdictNamesTheTightestQuota(t *testing.T) {
	inBubble(t, Policy{MaxConcurrency: 1, MaxWait: Off, Quotas: []Quota{
		{Name: "wide", Rate: perMinute(100)}, {Name: "tight", Rate: perMinute(6)}, {Name: "trial", Rate: perMinute(1), DryRun: true},
	}}, func(t *testing.T, r *rig) {
		p, v, _ := r.Inbound("g").AcquireFor(bg, Request{})
		defer p.Release()
		equal(t, "admitted", v.Quota, QuotaStatus{Name: "tight", Rate: perMinute(6), Remaining: 5, Reset: 10 * time.Second})
		v, _ = once(bg, r.Inbound("g"), Request{})
		equal(t, "shed", v.Quota, QuotaStatus{})
	})
}
