package adaptive

import (
	"context"
	"log/slog"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

// Off is the duration in a [Policy] that switches off what zero would leave at its default.
const Off time.Duration = -1

// Config describes a [Runtime]. The zero value is safe in production.
type Config struct {
	// Guards holds policies by guard name. A guard that is not named here has
	// the zero Policy.
	Guards map[string]Policy
	// Features holds the settings of optional work by name; see [Runtime.Feature].
	Features map[string]degrade.FeatureConfig
	// DryRun counts what every guard would refuse, refuses nothing, and leaves
	// features on.
	DryRun bool

	// Stores holds the stores that a [Quota] may name. A reload cannot change it.
	Stores map[string]limiter.Store
	// Logger is told of state changes, never of single calls. A reload cannot
	// change it. Default: [slog.Default].
	Logger *slog.Logger
}

// Policy is what you know about one guard. No field is required.
type Policy struct {
	// Rate is the base of the sliding-window threshold: pressure scales the
	// threshold down from it, and calm brings it back. By default the threshold
	// is open until the first overload. A zero Count with a Per refuses everything.
	Rate limiter.Rate
	// MinRate is the lowest that pressure may take the threshold.
	// Default: one call a second, or a tenth of Rate if that is less.
	MinRate limiter.Rate
	// MaxRate lets calm raise the threshold above Rate while there is demand.
	// Default: Rate.
	MaxRate limiter.Rate
	// CPUCeiling is the share of its CPU, above 0 and at most 1, that the process
	// should stay under. Outbound guards ignore it. Default: 0.9 with a Rate,
	// and otherwise none.
	CPUCeiling float64
	// LatencyObjective is the p99 that successful calls should stay under.
	// Default: none, since slower is not the same as overloaded.
	LatencyObjective time.Duration

	// MaxConcurrency is the most calls in flight. Default: no limit until a
	// bottleneck shows.
	MaxConcurrency int
	// MinConcurrency is the lowest that the concurrency limit may go. Default 1.
	MinConcurrency int
	// MaxWait is the longest that a call waits for a slot; [Off] for never.
	// Default: 100 ms at MaxConcurrency, and otherwise what the loop sees fit.
	MaxWait time.Duration

	// Static switches off everything that adapts. Rate, MaxConcurrency, quotas
	// and the breaker then apply exactly as written.
	Static bool
	// DryRun counts what this guard would refuse, and refuses nothing.
	DryRun bool

	// Routes gives priorities, costs and exemptions by method and path.
	Routes []Route
	// Quotas are charged together: all that match a call, or none.
	Quotas []Quota
	// TenantKey says who a call belongs to, in the syntax of [Quota.Key]. In an
	// overload the heaviest tenants are shed first. Default: [Request.Tenant].
	TenantKey string
	// TierKey says where a call's tier is found, such as "header:X-Tier".
	// Default: [Request.Tier].
	TierKey string

	// Breaker configures the circuit breaker. By default an outbound guard has
	// one with default settings and an inbound guard has none.
	Breaker *breaker.Config
	// NoBreaker takes the breaker away from an outbound guard.
	NoBreaker bool
	// Timeout bounds each attempt made by [Do] or by a client adapter.
	// Default: only the caller's deadline.
	Timeout time.Duration
	// Retry repeats failed calls. Default: no retries.
	Retry Retry
	// Classify judges a call by its non-nil error. It never sees Spillway's own
	// refusals. Default: [Classify].
	Classify func(error) Outcome
}

// Retry says how failed calls are repeated. Refusals are never repeated.
type Retry struct {
	// Attempts is the most tries of one call, the first included; at most 10.
	// Default 1.
	Attempts int
	// Backoff is the longest pause before the first retry. It doubles with each
	// further one, and the pause is drawn at random from its upper half.
	// Default 50 ms.
	Backoff time.Duration
	// MaxBackoff is the longest pause. A dependency that asks for a longer one
	// is not tried again. Default 2 s, or Backoff if that is more.
	MaxBackoff time.Duration
	// Budget is the retries that each success earns, above 0 and at most 1, so
	// that retries cannot multiply an outage. Default 0.1.
	Budget float64
}

// Route describes the calls that match a pattern.
type Route struct {
	// Match is "[METHOD ]/path" as in [net/http.ServeMux]: "{name}" stands for
	// one segment, a final "/" or "{name...}" for everything below, and "{$}" for
	// nothing more. A gRPC method is the path "/package.Service/Method". Of
	// several routes that match, the most specific counts.
	Match string
	// Priority applies to calls whose context carries none but Normal.
	Priority degrade.Priority
	// Exempt calls are never refused, charged or sampled. It is for health checks.
	Exempt bool
	// Cost is what a call is charged by each quota, unless [Request.Cost] says.
	// Default 1.
	Cost int
}

// Quota limits the rate of calls for each value of a key.
type Quota struct {
	// Name appears in metrics, errors and response headers. Required, and unique
	// within the guard.
	Name string
	// Key is "user", "address", "route", "tenant" or "header:NAME", or several
	// joined by "+". A call that lacks a part is counted by its address instead.
	// Default: one count for all calls.
	Key string
	// KeyFunc computes a part of the key, which comes before those of Key.
	KeyFunc func(context.Context, Request) string
	// Routes narrows the quota to calls that match one of these patterns; see
	// [Route.Match]. Default: all calls.
	Routes []string

	// Rate is the limit for each key. Required.
	Rate limiter.Rate
	// Tiers holds other rates by the call's tier.
	Tiers map[string]limiter.Rate
	// Overrides holds other rates by the first part of the key, such as a user's
	// name or an address. They go before Tiers.
	Overrides map[string]limiter.Rate
	// Burst is the size of a token bucket at Rate; other rates get one in
	// proportion. Default: the rate's Count.
	Burst int
	// Algorithm is the way of counting. Default: the token bucket.
	Algorithm limiter.Algorithm
	// MaxKeys bounds the keys held in memory for each rate.
	// Default: as for [limiter.KeyedConfig].
	MaxKeys int
	// DryRun counts what this quota would refuse, and refuses nothing.
	DryRun bool

	// Store names an entry of [Config.Stores], and makes the quota hold across
	// all processes that share it. Default: this process only.
	Store string
	// Leased takes permits from the store ahead of need; see [limiter.SharedConfig].
	Leased bool
	// OnFailure says what happens while the store is down. Default: fair share.
	OnFailure limiter.FailurePolicy
}
