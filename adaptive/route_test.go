package adaptive

import (
	"slices"
	"strings"
	"testing"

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
			equal(t, call, findRoute(routes, method, cleanPath(path)).Match, want)
		}
		equal(t, "a call without a path", findRoute(routes, "GET", ""), nil)
	}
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
