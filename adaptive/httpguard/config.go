package httpguard

import (
	"net/http"
	"net/netip"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
)

const (
	// PriorityHeader carries a call's priority to the next service, as a name
	// such as "critical". See [Config.TrustedCallers].
	PriorityHeader = "Spillway-Priority"
	// DegradedHeader marks a response from [Config.Fallback]. Its value is the
	// [adaptive.Reason] for which the request was shed.
	DegradedHeader = "Spillway-Degraded"
	// RefusedHeader has the value "quota" on a 429 that says nothing of the
	// server's load, so that guards give it no verdict. A [Handler] sets it for
	// its quotas; set it yourself where another limiter refuses one user.
	RefusedHeader = "Spillway-Refused"
)

// Config says how a [Handler] reads and refuses requests. No field is required.
// The functions run before admission, for refused requests too, so they should
// be cheap and leave the body alone.
type Config struct {
	// Priority says how much a request matters. A trusted caller's priority goes
	// before it, and where it returns Normal, the context's and then the policy's
	// route's apply. The handler finds the result in its context.
	Priority func(*http.Request) degrade.Priority
	// Exempt picks requests that are never refused, charged or sampled, such as
	// health checks; see [Paths]. Default: only the policy's exempt routes.
	Exempt func(*http.Request) bool

	// User and Tenant give the values of the quota keys of those names; see
	// [Header], [Cookie] and [Query]. A request without one counts by its
	// address. In an overload the heaviest tenants are shed first.
	User, Tenant func(*http.Request) string
	// Tier selects among [adaptive.Quota.Tiers].
	Tier func(*http.Request) string
	// Cost is what each quota is charged. Less than 1 means the default: the
	// cost of the policy's route, or 1.
	Cost func(*http.Request) int

	// Route gives a request's pattern, such as "/user/{id}", never its raw path.
	// Default: the pattern of the [http.ServeMux] that the handler wraps, or else
	// of the one that it is mounted in.
	Route func(*http.Request) string
	// PerRoute gives each route a guard of its own, by [adaptive.Guard.For], so
	// that one which is stuck does not get the others refused.
	PerRoute bool

	// TrustedProxies are the peers whose X-Forwarded-For is believed. It is read
	// from the right, up to the first address that is not one of them.
	// Default: nobody.
	TrustedProxies []netip.Prefix
	// Address finds the client's address in another way, and TrustedProxies is
	// then not used. If it returns the zero Addr, the peer's counts.
	Address func(*http.Request) netip.Addr
	// TrustedCallers are the clients whose [PriorityHeader] is believed. Behind a
	// trusted proxy it is the forwarded address that must match. Default: nobody.
	TrustedCallers []netip.Prefix

	// Fallback may return a cheap handler to answer a request that is shed, or
	// nil to have it refused. The answer carries [DegradedHeader] and is counted
	// in [adaptive.GuardStats.Fallbacks]. It is not asked about a request that is
	// over its quota, or whose client has gone.
	Fallback func(*http.Request) http.Handler
	// Refuse writes the response to a refused request. The status is 429 or 503,
	// and Retry-After, Cache-Control and the RateLimit headers are already set.
	// Default: the status, with no body.
	Refuse func(w http.ResponseWriter, r *http.Request, status int, why *adaptive.Rejection)
}

// Header returns a function for a [Config] that reads the named header. Clients
// can send any value, so use one that your gateway sets or checks.
func Header(name string) func(*http.Request) string {
	name = http.CanonicalHeaderKey(name)
	if name == "Host" { // net/http moves it out of the header map
		return func(r *http.Request) string { return r.Host }
	}
	return func(r *http.Request) string { return r.Header.Get(name) }
}

// Cookie returns a function for a [Config] that reads the named cookie.
func Cookie(name string) func(*http.Request) string {
	return func(r *http.Request) string {
		if cookie, err := r.Cookie(name); err == nil {
			return cookie.Value
		}
		return ""
	}
}

// Query returns a function for a [Config] that reads the named query parameter.
func Query(name string) func(*http.Request) string {
	return func(r *http.Request) string { return r.URL.Query().Get(name) }
}

// Paths returns a function for [Config.Exempt] that picks exactly these paths.
// An escaped slash does not match, since a router may send it elsewhere.
func Paths(paths ...string) func(*http.Request) bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return func(r *http.Request) bool { return set[r.URL.Path] && !ambiguous(r.URL) }
}
