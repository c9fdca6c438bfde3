package httpguard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/limiter"
)

func TestRetryAfterIsTheRealWait(t *testing.T) {
	for _, per := range []time.Duration{300 * time.Millisecond, time.Second, 10500 * time.Millisecond, 61 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			h := guarded(inbound(t, quota("address", limiter.Rate{Count: 1, Per: per})), hello().ServeHTTP)
			serve(h, request("/"))
			w := serve(h, request("/"))
			equal(t, "status", w.Code, http.StatusTooManyRequests)
			equal(t, "caching", w.Header().Get("Cache-Control"), "no-store")
			wait := must(strconv.Atoi(w.Header().Get("Retry-After")))
			equal(t, "RateLimit", w.Header().Get("RateLimit"), fmt.Sprintf(`"q";r=0;t=%d`, wait))
			time.Sleep(time.Duration(wait-1) * time.Second)
			equal(t, "a second early", served(h, 1, "/"), 0)
			time.Sleep(time.Second)
			equal(t, "on time", served(h, 1, "/"), 1)
		})
	}
}

func TestRateLimitFields(t *testing.T) {
	for _, c := range []struct {
		name          string
		rate          limiter.Rate
		policy, state string
	}{
		{"user", perMinute(100), `"user";q=100;w=60`, `"user";r=99;t=1`},
		{"fast", limiter.Rate{Count: 5, Per: 100 * time.Millisecond}, `"fast";q=50;w=1`, `"fast";r=4;t=1`},
		{"odd", limiter.Rate{Count: 3, Per: 1500 * time.Millisecond}, `"odd";q=4;w=2`, `"odd";r=2;t=1`},
		{"closed", perMinute(0), `"closed";q=0;w=60`, `"closed";r=0;t=60`},
		{"a\"\\é\r\n", perMinute(1), `"a\"\\%C3%A9%0D%0A";q=1;w=60`, `"a\"\\%C3%A9%0D%0A";r=0;t=60`},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{{Name: c.name, Rate: c.rate}}})
			header := serve(guarded(g, hello().ServeHTTP), request("/")).Header()
			equal(t, "RateLimit-Policy", header.Get("RateLimit-Policy"), c.policy)
			equal(t, "RateLimit", header.Get("RateLimit"), c.state)
		})
	}
}

func TestNestedGuardsBothDescribeTheirQuotas(t *testing.T) {
	h := guarded(inbound(t, quota("", perHour(5))), guarded(inbound(t, quota("", perHour(2))), hello().ServeHTTP).ServeHTTP)
	equal(t, "policies", strings.Join(serve(h, request("/")).Header().Values("RateLimit-Policy"), ", "), `"q";q=5;w=3600, "q";q=2;w=3600`)
}

func TestUsersTiersAndCosts(t *testing.T) {
	policy := quota("user", perHour(6))
	policy.Quotas[0].Tiers = map[string]limiter.Rate{"vip": perHour(9)}
	h := httpguard.Handler(inbound(t, policy), hello(), httpguard.Config{
		User: httpguard.Header("x-user"),
		Tier: httpguard.Cookie("tier"),
		Cost: func(r *http.Request) int {
			n, _ := strconv.Atoi(httpguard.Query("cost")(r))
			return n
		},
	})
	equal(t, "ann", served(h, 20, "/", "X-User", "ann"), 6)
	equal(t, "vip", served(h, 20, "/", "X-User", "bo", "Cookie", "tier=vip"), 9)
	equal(t, "cost 3", served(h, 20, "/?cost=3", "X-User", "cy"), 2)
	equal(t, "negative cost", served(h, 20, "/?cost=-3", "X-User", "di"), 6)
	equal(t, "cost above the burst", served(h, 2, "/?cost=7", "X-User", "ed"), 0)
	equal(t, "huge name", served(h, 8, "/", "X-User", strings.Repeat("x", 1<<20)), 6)
	equal(t, "no user", served(h, 20, "/", "peer", "192.0.2.1:1"), 6)
	equal(t, "no user, elsewhere", served(h, 20, "/", "peer", "192.0.2.2:1"), 6)
}

func TestTenantAndHostKeys(t *testing.T) {
	for _, key := range []string{"tenant", "header:host"} {
		h := httpguard.Handler(inbound(t, quota(key, perHour(2))), hello(), httpguard.Config{Tenant: httpguard.Header("host")})
		equal(t, key, served(h, 5, "http://a.test/")+served(h, 5, "http://b.test/"), 4)
	}
}

func TestGroupAndRouteQuotasAreChargedTogether(t *testing.T) {
	h := guarded(inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{
		{Name: "group", Rate: perHour(10)},
		{Name: "search", Rate: perHour(3), Routes: []string{"/search"}},
	}}), hello().ServeHTTP)
	equal(t, "the route", served(h, 6, "/search"), 3)
	equal(t, "left for the group", served(h, 20, "/"), 7)
}

func TestShedRequestsSpendNoQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := quota("address", perHour(100))
		policy.Rate = limiter.Rate{Count: 10, Per: time.Second}
		h := guarded(inbound(t, policy), hello().ServeHTTP)
		equal(t, "served", served(h, 100, "/"), 10)
		time.Sleep(2 * time.Second)
		equal(t, "left after one more", strings.Split(serve(h, request("/")).Header().Get("RateLimit"), ";")[1], "r=89")
	})
}

// seen returns what a guard is told of r.
func seen(t *testing.T, build func(*adaptive.Guard) http.Handler, r *http.Request) (got adaptive.Request) {
	policy := quota("", perHour(1))
	policy.Quotas[0].KeyFunc = func(_ context.Context, req adaptive.Request) string {
		got = req
		return "key"
	}
	serve(build(inbound(t, policy)), r)
	return got
}

func TestClientAddress(t *testing.T) {
	config := httpguard.Config{TrustedProxies: prefixes("10.0.0.0/8", "fe80::/10", "::ffff:172.16.0.0/108")}
	build := func(g *adaptive.Guard) http.Handler { return httpguard.Handler(g, hello(), config) }
	for _, c := range []struct{ peer, forwarded, want string }{
		{"192.0.2.1:80", "198.51.100.1", "192.0.2.1"},
		{"192.0.2.1", "", "192.0.2.1"},
		{"2001:db8::1", "", "2001:db8::1"},
		{"@", "198.51.100.1", "invalid IP"},
		{"10.0.0.1:80", "", "10.0.0.1"},
		{"10.0.0.1:80", "203.0.113.9, 198.51.100.1 ,10.0.0.2", "198.51.100.1"},
		{"10.0.0.1:80", "203.0.113.9\n198.51.100.1\n10.0.0.2", "198.51.100.1"},
		{"10.0.0.1:80", ",198.51.100.1:4711,, ", "198.51.100.1"},
		{"10.0.0.1:80", "[2001:db8::1]:4711", "2001:db8::1"},
		{"10.0.0.1:80", "::ffff:198.51.100.1", "198.51.100.1"},
		{"10.0.0.1:80", "10.0.0.3, 10.0.0.2", "10.0.0.3"},
		{"10.0.0.1:80", "203.0.113.9, unknown, 10.0.0.2", "10.0.0.2"},
		{"[::ffff:10.0.0.1]:80", "198.51.100.1", "198.51.100.1"},
		{"[fe80::1%eth0]:80", "198.51.100.1", "198.51.100.1"},
		{"172.16.0.1:80", "198.51.100.1", "198.51.100.1"},
	} {
		r := request("/", "peer", c.peer)
		r.Header["X-Forwarded-For"] = strings.Split(c.forwarded, "\n")
		equal(t, c.peer+" for "+c.forwarded, seen(t, build, r).Address.String(), c.want)
	}

	config = httpguard.Config{}
	equal(t, "nobody by default", seen(t, build, request("/", "peer", "127.0.0.1:1", "X-Forwarded-For", "198.51.100.1")).Address.String(), "127.0.0.1")
	config.Address = func(r *http.Request) netip.Addr {
		address, _ := netip.ParseAddr(r.Header.Get("X-Real-IP"))
		return address
	}
	equal(t, "own function", seen(t, build, request("/", "X-Real-IP", "198.51.100.1")).Address.String(), "198.51.100.1")
	equal(t, "own function fails", seen(t, build, request("/", "peer", "192.0.2.5:1")).Address.String(), "192.0.2.5")
}

func TestIPv6CountsByNetwork(t *testing.T) {
	h := guarded(inbound(t, quota("address", perHour(1))), hello().ServeHTTP)
	equal(t, "one /64", served(h, 1, "/", "peer", "[2001:db8::1]:1")+served(h, 1, "/", "peer", "[2001:db8::2]:1"), 1)
	equal(t, "another", served(h, 1, "/", "peer", "[2001:db8:0:1::1]:1"), 1)
}

func TestRoutePatterns(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/user/{id}/", hello())
	around := func(g *adaptive.Guard) http.Handler { return httpguard.Handler(g, mux, httpguard.Config{}) }
	inside := func(g *adaptive.Guard) http.Handler {
		outer := http.NewServeMux()
		outer.Handle("/user/{name}/", guarded(g, hello().ServeHTTP))
		return outer
	}
	given := func(g *adaptive.Guard) http.Handler {
		return httpguard.Handler(g, mux, httpguard.Config{Route: func(*http.Request) string { return "mine" }})
	}
	equal(t, "around a mux", seen(t, around, request("/user/1/")).Route, "/user/{id}/")
	equal(t, "redirected", seen(t, around, request("/user/1")).Route, "/user/{id}/")
	equal(t, "not found", seen(t, around, request("/other")).Route, "")
	equal(t, "CONNECT", seen(t, around, httptest.NewRequest(http.MethodConnect, "/user/1", nil)).Route, "")
	equal(t, "inside a mux", seen(t, inside, request("/user/1/")).Route, "/user/{name}/")
	equal(t, "given", seen(t, given, request("/user/1/")).Route, "mine")
}

func TestManyPathsAreOneRoute(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/user/{id}", hello())
	mux.Handle("/new", hello())
	rt := newRuntime(t, quota("route", perHour(5)))
	h := httpguard.Handler(rt.Inbound("g"), mux, httpguard.Config{PerRoute: true})
	total := 0
	for id := range 6000 {
		total += served(h, 1, fmt.Sprint("/user/", id))
	}
	equal(t, "users", total, 5)
	equal(t, "a new route", served(h, 9, "/new"), 5)
	equal(t, "guards", len(rt.Stats().Guards), 3)
}
