package adaptive

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/degrade"
)

func TestMostSpecificRouteCounts(t *testing.T) {
	var configs []Route
	for _, match := range []string{
		"/", "/{$}", "/user/", "/user/{id}", "get /user/{id}", "/user/me", "/user/{id}/files/{rest...}",
		"/{any}/edit", "GET /ping", "HEAD /ping", "/shop.Cart/Add", "/a%20b",
	} {
		configs = append(configs, Route{Match: match})
	}
	for range 2 {
		slices.Reverse(configs)
		routes := compileRoutes(configs)
		for call, want := range map[string]string{
			"GET /":                  "/{$}",
			"GET /users":             "/",
			"GET /user":              "/user/",
			"PUT /user/7":            "/user/{id}",
			"GET /user/7":            "get /user/{id}",
			"HEAD /user/7":           "get /user/{id}",
			"GET /user/me":           "/user/me",
			"GET /x/../user//me/":    "/user/me",
			"GET /user/7/x":          "/user/",
			"GET /user/7/files/a/b":  "/user/{id}/files/{rest...}",
			"PUT /user/edit":         "/user/{id}",
			"PUT /post/edit":         "/{any}/edit",
			"HEAD /ping":             "HEAD /ping",
			"POST /ping":             "/",
			" /shop.Cart/Add":        "/shop.Cart/Add",
			"POST /shop.Cart/AddAll": "/",
			"GET /a b":               "/a%20b",
		} {
			method, path, _ := strings.Cut(call, " ")
			equal(t, call, routes.find(method, cleanPath(path)).Match, want)
		}
		equal(t, "a call without a path", routes.find("GET", ""), nil)
	}
}

// The model scores each pattern that matches, one character to a criterion.
func TestRouteTreeAgreesWithTryingEveryPattern(t *testing.T) {
	segments := func(choices ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(choices), 0, 3)
	}
	rapid.Check(t, func(t *rapid.T) {
		method, path := rapid.SampledFrom([]string{"GET", "HEAD", "PUT"}).Draw(t, "method"), segments("a", "b").Draw(t, "path")
		var routes []Route
		var want, best string
		for range rapid.IntRange(0, 20).Draw(t, "routes") {
			m, parts := rapid.SampledFrom([]string{"", "GET", "HEAD"}).Draw(t, "m"), segments("a", "b", "{x}").Draw(t, "parts")
			end := rapid.SampledFrom([]string{"", "{$}"}).Draw(t, "end")
			match := m + " /" + strings.Join(append(slices.Clone(parts), end), "/")
			routes = append(routes, Route{Match: match})
			ok := (m == "" || m == method || m == "GET" && method == "HEAD") && (len(parts) == len(path) || end == "" && len(parts) < len(path))
			var score string
			for i, part := range parts {
				ok = ok && (part == "{x}" || part == path[i])
				score += map[bool]string{true: "1", false: "2"}[part == "{x}"]
			}
			if score += "0" + strconv.Itoa(len(end)) + strconv.Itoa(len(m)); ok && score > best {
				want, best = match, score
			}
		}
		var got string
		if r := compileRoutes(routes).find(method, "/"+strings.Join(path, "/")); r != nil {
			got = r.Match
		}
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestExemptRouteIsServedAndNotSampled(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(0), Routes: []Route{
		{Match: "GET /healthz", Exempt: true}, {Match: "/debug/", Exempt: true}, {Match: "/up/{$}", Exempt: true},
	}}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		for _, path := range []string{"/healthz", "/debug/", "/debug/vars", "/up/"} {
			v, err := once(bg, g, Request{Method: "GET", Path: path})
			equal(t, path, err == nil && v.Exempt, true)
		}
		equal(t, "counted", g.Stats().Admitted.Total()+g.Stats().Outcomes[Success], 0)
		for _, path := range []string{"/a/../healthz", "//healthz", "/healthz/", "/debug/../buy", "/debug//x"} {
			equal(t, path, passes(g, 1, Request{Method: "GET", Path: path}), 0)
		}
	})
}

func TestRouteGivesAPriorityUnlessTheContextDoes(t *testing.T) {
	inBubble(t, Policy{Routes: []Route{{Match: "/pay", Priority: degrade.Critical}}}, func(t *testing.T, r *rig) {
		g, pay := r.Inbound("g"), Request{Path: "/pay"}
		v, _ := once(bg, g, pay)
		equal(t, "from the route", v.Priority, degrade.Critical)
		v, _ = once(degrade.WithPriority(bg, degrade.Low), g, pay)
		equal(t, "from the context", v.Priority, degrade.Low)
		equal(t, "counts", g.Stats().Admitted, ByPriority{0, 1, 0, 0, 1})
	})
}
