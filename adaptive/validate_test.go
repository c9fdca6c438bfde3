package adaptive

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func wantOneError(t *testing.T, config Config, path string) {
	t.Helper()
	rt, err := New(config)
	if _, ok := errors.AsType[*FieldError](err); !ok || rt != nil {
		t.Errorf("%s: got %v, want a FieldError", path, err)
	} else if text := err.Error(); !strings.HasPrefix(text, "adaptive: "+path+": ") || strings.Contains(text, "\n") {
		t.Errorf("got %q, want one error for %s", text, path)
	}
}

func TestBadPolicyNamesItsField(t *testing.T) {
	var routes []Route
	var many []Quota
	for i := range maxRoutes + 1 {
		routes = append(routes, Route{Match: "/" + strconv.Itoa(i)})
		many = append(many, Quota{Name: strconv.Itoa(i), Rate: perSecond(1)})
	}
	for path, policies := range map[string][]Policy{
		"Rate":               {{Rate: perSecond(-1)}, {Rate: limiter.Rate{Count: 1}}},
		"MinRate":            {{MinRate: perSecond(-1)}, {Rate: perSecond(1), MinRate: perSecond(2)}},
		"MaxRate":            {{MaxRate: perSecond(1)}, {Rate: perSecond(2), MaxRate: perSecond(1)}},
		"CPUCeiling":         {{CPUCeiling: 80}, {CPUCeiling: -1}, {CPUCeiling: math.NaN()}},
		"LatencyObjective":   {{LatencyObjective: 200}, {LatencyObjective: -time.Second}},
		"MaxConcurrency":     {{MaxConcurrency: -1}},
		"MinConcurrency":     {{MinConcurrency: -1}, {MinConcurrency: 3, MaxConcurrency: 2}},
		"MaxWait":            {{MaxWait: -time.Second}},
		"Timeout":            {{Timeout: -time.Second}},
		"Static":             {{Static: true, CPUCeiling: 0.5}},
		"Breaker":            {{Breaker: &breaker.Config{Probes: -1}}},
		"NoBreaker":          {{Breaker: &breaker.Config{}, NoBreaker: true}},
		"Retry.Attempts":     {{Retry: Retry{Attempts: 11}}, {Retry: Retry{Attempts: -1}}},
		"Retry.Backoff":      {{Retry: Retry{Backoff: -1}}},
		"Retry.MaxBackoff":   {{Retry: Retry{Backoff: time.Second, MaxBackoff: ms}}},
		"Retry.Budget":       {{Retry: Retry{Budget: 10}}, {Retry: Retry{Budget: math.NaN()}}},
		"TenantKey":          {{TenantKey: "cookie"}},
		"TierKey":            {{TierKey: "header:"}, {TierKey: "user+tenant"}, {TierKey: "address"}},
		"Routes":             {{Routes: routes}},
		"Routes[1].Match":    {{Routes: []Route{{Match: "/a/{x}"}, {Match: "/a/{y}"}}}},
		"Routes[0].Cost":     {{Routes: []Route{{Match: "/", Cost: -1}}}},
		"Routes[0].Priority": {{Routes: []Route{{Match: "/", Priority: 3}}}},
		"Quotas":             {quotas(many...)},
		"Quotas[1].Name":     {quotas(many[0], many[0])},
	} {
		for _, p := range policies {
			wantOneError(t, only(p), "Guards[g]."+path)
		}
	}
	for _, match := range []string{"", "cart", "GET", "GET /a /b", "/a//b", "/a/../b", "/a/*", "/a{x}", "/{$}/a", "/{rest...}/a"} {
		wantOneError(t, only(Policy{Routes: []Route{{Match: match}}}), "Guards[g].Routes[0].Match")
	}
	wantOneError(t, Config{Guards: map[string]Policy{"": {}}}, "Guards[]")
	wantOneError(t, Config{Features: map[string]degrade.FeatureConfig{"f": {OffAt: 9}}}, "Features[f]")
}

func TestBadQuotaNamesItsField(t *testing.T) {
	type rates = map[string]limiter.Rate
	one := perSecond(1)
	for path, list := range map[string][]Quota{
		"Key":                    {{Key: "ip"}, {Key: "user+"}, {Key: "user:x"}, {Key: "header:a b"}, {Key: "user+user+user+user+user"}},
		"Routes[0]":              {{Routes: []string{"cart"}}},
		"Rate":                   {{Rate: perSecond(-1)}},
		"Burst":                  {{Burst: -1}, {Burst: 2, Algorithm: limiter.AlgFixedWindow}},
		"Algorithm":              {{Algorithm: 9}},
		"MaxKeys":                {{MaxKeys: -1}},
		"Store":                  {{Store: "absent"}},
		"Leased":                 {{Leased: true}},
		"OnFailure":              {{OnFailure: limiter.FailDeny}, {Store: "s", OnFailure: 9}},
		"Tiers[vip]":             {{Tiers: rates{"vip": {}}}},
		"Overrides":              {{Overrides: rates{"ann": one}}},
		"Overrides[ann]":         {{Key: "address", Overrides: rates{"ann": one}}, {Key: "user", Overrides: rates{"ann": {}}}},
		"Overrides[2001:db8::2]": {{Key: "address", Overrides: rates{"2001:db8::1": one, "2001:db8::2": one}}},
	} {
		for _, q := range list {
			if q.Name = "q"; q.Rate.IsZero() {
				q.Rate = one
			}
			wantOneError(t, only(quotas(q)), "Guards[g].Quotas[0]."+path)
		}
	}
	wantOneError(t, only(quotas(Quota{Rate: one})), "Guards[g].Quotas[0].Name")
	wantOneError(t, only(quotas(Quota{Name: "q"})), "Guards[g].Quotas[0].Rate")
}

func TestEveryErrorIsReportedAtOnce(t *testing.T) {
	err := Config{Guards: map[string]Policy{"a": {CPUCeiling: 2, Timeout: -2}, "b": {MaxConcurrency: -1}}}.Validate()
	equal(t, "errors", strings.Count(err.Error(), "adaptive: Guards["), 3)
}

func TestExtremeSettingsWork(t *testing.T) {
	for _, p := range []Policy{
		{Rate: limiter.Rate{Count: 1, Per: math.MaxInt64}},
		{Rate: perSecond(math.MaxInt), MaxRate: limiter.Unlimited(), MaxConcurrency: math.MaxInt, MaxWait: math.MaxInt64},
		{MinRate: limiter.Unlimited(), MinConcurrency: math.MaxInt},
		{Timeout: math.MaxInt64, Retry: Retry{Attempts: maxAttempts, Backoff: time.Hour, MaxBackoff: math.MaxInt64}},
	} {
		inBubble(t, p, func(t *testing.T, r *rig) {
			g := r.Inbound("g")
			equal(t, "first call", run(bg, g, returns(nil)), nil)
			r.heap.Store(99)
			drive(2*time.Second, &stream{guard: g, rate: 100, work: returns(errBusy)})
			between(t, "available", g.Stats().Available, 0, math.MaxInt)
		})
	}
}
