package httpguard_test

import (
	"net/http"
	"testing"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
)

func muxOf(h http.Handler, patterns ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.Handle(pattern, h)
	}
	return mux
}

func TestEscapesDoNotLeadOutOfAQuota(t *testing.T) {
	for _, c := range []struct{ mounted, limited, path string }{
		{"GET /search/{text}", "/search/{text}", "/search/a%2Fb"},
		{"GET /search/{text}", "/search/{text}", "/search/%2e%2e"},
		{"GET /search/{text}", "/search/{text}", "/se%61rch/..%2Fx"},
		{"/files/", "/files/", "/files/..%2F..%2Fx"},
		{"/files/{rest...}", "/files/", "/files/%2E%2E/x"},
		// What is mounted on a subtree may be a router that unescapes first.
		{"/api/", "/api/v1/search", "/api/v1%2Fsearch"},
		{"/", "/api/search", "/api%2Fsearch"},
	} {
		policy := quota("", perHour(1))
		policy.Quotas[0].Routes = []string{c.limited}
		h := httpguard.Handler(inbound(t, policy), muxOf(hello(), c.mounted), httpguard.Config{})
		equal(t, c.path, served(h, 3, c.path), 1)
	}
}

func TestEscapesBorrowNoPriority(t *testing.T) {
	g := inbound(t, adaptive.Policy{Routes: []adaptive.Route{{Match: "/checkout/", Priority: degrade.Critical}}})
	h := httpguard.Handler(g, muxOf(echoPriority(), "/browse/{item}", "/checkout/"), httpguard.Config{})
	equal(t, "browsing", serve(h, request("/browse/..%2Fcheckout%2Fx")).Body.String(), "normal")
	equal(t, "checkout", serve(h, request("/checkout/a%2Fb")).Body.String(), "critical")
}

func TestAnEscapedSlashIsNeverExempt(t *testing.T) {
	policy := refuseAll()
	policy.Routes = []adaptive.Route{{Match: "/health/live", Exempt: true}}
	for name, h := range map[string]http.Handler{
		"policy": httpguard.Handler(inbound(t, policy), hello(), httpguard.Config{}),
		"Paths":  httpguard.Handler(inbound(t, refuseAll()), hello(), httpguard.Config{Exempt: httpguard.Paths("/health/live")}),
	} {
		equal(t, name+", plain", served(h, 1, "/health/live"), 1)
		equal(t, name+", a letter", served(h, 1, "/health/l%69ve"), 1)
		equal(t, name+", a slash", served(h, 1, "/health%2Flive"), 0) // a mux sends it to "/{name}"
	}
}
