package adaptive

import (
	"net/netip"
	"time"

	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

// Request is what routes, quotas and fairness may know about a call.
// Every field is optional.
type Request struct {
	// Method and Path are matched against [Policy.Routes] and [Quota.Routes].
	Method, Path string
	// Route is the value of the key "route": a pattern such as "/user/{id}",
	// never a raw path. Default: the pattern of the policy's matching route.
	// Calls with neither share one count.
	Route string
	// User, Tenant and Address are the values of the keys of those names.
	// An IPv6 address counts by its /64.
	User, Tenant string
	Address      netip.Addr
	// Tier selects among [Quota.Tiers].
	Tier string
	// Header gives the values of "header:NAME" keys.
	Header Header
	// Cost is what each quota is charged. Default: the route's cost, or 1.
	Cost int
}

// Header gives a request's header values by name, as [net/http.Header] does.
type Header interface {
	Get(name string) string
}

// Verdict is what a guard found out about a [Request], admitted or not.
type Verdict struct {
	Priority degrade.Priority // from the context, or else from the route
	Exempt   bool
	// Quota is the quota that refused the call or, of those charged, the one with
	// the least left. Its Name is empty if none was, and quotas in a dry run
	// never appear.
	Quota QuotaStatus
}

// QuotaStatus is where one key stands with one quota.
type QuotaStatus struct {
	Name       string
	Rate       limiter.Rate
	Remaining  int
	Reset      time.Duration // until the whole quota is available again
	RetryAfter time.Duration // when refused, the exact wait
}
