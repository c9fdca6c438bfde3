package adaptive

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

const (
	maxNameBytes = 256
	maxAttempts  = 10
	maxRoutes    = 1000
	maxQuotas    = 100 // they are tried one by one for each call
)

// FieldError is a setting that makes no sense. [Config.Validate] joins one for
// each with [errors.Join].
type FieldError struct {
	// Path leads from Config to the field. Map keys and indexes are in brackets:
	// {"Guards", "[api]", "Quotas", "[0]", "Rate"}.
	Path []string
	Err  error
}

func (e *FieldError) Error() string {
	var path strings.Builder
	for i, step := range e.Path {
		if i > 0 && !strings.HasPrefix(step, "[") {
			path.WriteByte('.')
		}
		path.WriteString(step)
	}
	return fmt.Sprintf("adaptive: %s: %v", path.String(), e.Err)
}

// Unwrap returns what is wrong with the field.
func (e *FieldError) Unwrap() error { return e.Err }

// checker gathers the problems under one path.
type checker struct {
	path     []string
	problems *[]error
}

func (c checker) at(steps ...string) checker {
	return checker{slices.Concat(c.path, steps), c.problems}
}

func (c checker) key(field, key string) checker { return c.at(field, "["+key+"]") }

func (c checker) index(field string, i int) checker { return c.key(field, strconv.Itoa(i)) }

func (c checker) add(err error) {
	if err != nil {
		*c.problems = append(*c.problems, &FieldError{c.path, err})
	}
}

func (c checker) want(ok bool, field, expected string) {
	if !ok {
		c.at(field).add(errors.New("must be " + expected))
	}
}

func (c checker) name(name string) {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) {
		c.add(fmt.Errorf("a name must be 1 to %d bytes of UTF-8", maxNameBytes))
	}
}

func (c checker) optionalRate(field string, r limiter.Rate) {
	if !r.IsZero() {
		c.at(field).add(r.Validate())
	}
}

// Validate reports every setting that makes no sense, as joined [*FieldError]s.
// Whether a quota's store exists and can serve it is left to [New] and
// [Runtime.Reload].
func (c Config) Validate() error {
	root := checker{problems: new([]error)}
	for _, name := range slices.Sorted(maps.Keys(c.Guards)) {
		at := root.key("Guards", name)
		at.name(name)
		c.Guards[name].check(at)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Features)) {
		at := root.key("Features", name)
		at.name(name)
		at.add(c.Features[name].Validate())
	}
	return errors.Join(*root.problems...)
}

func (p Policy) check(c checker) {
	c.optionalRate("Rate", p.Rate)
	c.optionalRate("MinRate", p.MinRate)
	c.optionalRate("MaxRate", p.MaxRate)
	base := p.Rate.PerSecond()
	c.want(p.Rate.IsZero() || p.MinRate.PerSecond() <= max(base, 0), "MinRate", "at most the base rate")
	c.want(p.MaxRate.IsZero() || base > 0 && p.MaxRate.PerSecond() >= base, "MaxRate", "at least the base rate, which it needs")
	c.want(p.CPUCeiling >= 0 && p.CPUCeiling <= 1, "CPUCeiling", "a share from 0 to 1, such as 0.8 for 80%")
	c.want(p.LatencyObjective == 0 || p.LatencyObjective >= 10*time.Microsecond, "LatencyObjective", "at least 10µs")
	c.want(p.MaxConcurrency >= 0, "MaxConcurrency", "0 or more")
	c.want(p.MinConcurrency >= 0, "MinConcurrency", "0 or more")
	c.want(p.MaxConcurrency <= 0 || p.MinConcurrency <= p.MaxConcurrency, "MinConcurrency", "at most the maximum concurrency")
	c.want(p.MaxWait >= Off, "MaxWait", "0 or more, or off")
	c.want(p.Timeout >= Off, "Timeout", "0 or more, or off")
	adapts := p.CPUCeiling != 0 || p.LatencyObjective != 0 || !p.MinRate.IsZero() || !p.MaxRate.IsZero() || p.MinConcurrency != 0
	c.want(!p.Static || !adapts, "Static", "false when a ceiling, an objective or an adaptive bound is set")

	if p.Breaker != nil {
		c.at("Breaker").add(p.Breaker.Validate())
		c.want(!p.NoBreaker, "NoBreaker", "false when a breaker is configured")
	}
	p.Retry.check(c.at("Retry"))
	_, err := parseKey(p.TenantKey)
	c.at("TenantKey").add(err)
	tier, err := parseKey(p.TierKey)
	c.at("TierKey").add(err)
	c.want(len(tier) == 0 || len(tier) == 1 && tier[0].kind != kindAddress, "TierKey", "a single part other than address, such as header:X-Tier")

	c.want(len(p.Routes) <= maxRoutes, "Routes", fmt.Sprintf("at most %d", maxRoutes))
	shapes := map[string]bool{}
	for i, r := range p.Routes {
		at := c.index("Routes", i)
		pattern, err := parsePattern(r.Match)
		at.at("Match").add(err)
		at.want(err != nil || !shapes[pattern.shape()], "Match", "different from every earlier route")
		if err == nil {
			shapes[pattern.shape()] = true
		}
		at.want(r.Cost >= 0, "Cost", "0 or more")
		at.want(r.Priority >= degrade.Background && r.Priority <= degrade.Critical, "Priority", "from background to critical")
	}
	c.want(len(p.Quotas) <= maxQuotas, "Quotas", fmt.Sprintf("at most %d", maxQuotas))
	names := map[string]bool{}
	for i, q := range p.Quotas {
		at := c.index("Quotas", i)
		at.want(q.Name == "" || !names[q.Name], "Name", "unique within the guard")
		names[q.Name] = true
		q.check(at)
	}
}

func (r Retry) check(c checker) {
	c.want(r.Attempts >= 0 && r.Attempts <= maxAttempts, "Attempts", fmt.Sprintf("from 1 to %d", maxAttempts))
	c.want(r.Backoff >= 0 && r.Backoff <= time.Hour, "Backoff", "from 0 to an hour")
	c.want(r.MaxBackoff == 0 || r.MaxBackoff >= max(r.Backoff, 0), "MaxBackoff", "at least the first back-off")
	c.want(r.Budget >= 0 && r.Budget <= 1, "Budget", "a share from 0 to 1")
}

func (q Quota) check(c checker) {
	c.at("Name").name(q.Name)
	key, err := q.parseKey()
	c.at("Key").add(err)
	c.want(len(q.Routes) <= maxRoutes, "Routes", fmt.Sprintf("at most %d", maxRoutes))
	for i, route := range q.Routes {
		_, err := parsePattern(route)
		c.index("Routes", i).add(err)
	}
	c.want(q.Burst >= 0, "Burst", "0 or more")
	c.want(q.MaxKeys >= 0, "MaxKeys", "0 or more")
	_, unknown := q.Algorithm.MarshalText()
	c.at("Algorithm").add(unknown)
	bucket := q.Algorithm == limiter.AlgTokenBucket || q.Algorithm == limiter.AlgLeakyBucket
	c.want(q.Burst <= 0 || bucket || unknown != nil, "Burst", "left out unless the algorithm is a token or leaky bucket")
	c.want(q.Store != "" || !q.Leased, "Leased", "false without a store")
	c.want(q.Store != "" || q.OnFailure == 0, "OnFailure", "left out without a store")
	_, unknown = q.OnFailure.MarshalText()
	c.at("OnFailure").add(unknown)
	c.want(err != nil || len(q.Overrides) == 0 || len(key) > 0, "Overrides", "empty without a key")

	c.at("Rate").requiredRate(q.Rate)
	for _, tier := range slices.Sorted(maps.Keys(q.Tiers)) {
		c.key("Tiers", tier).name(tier)
		c.key("Tiers", tier).requiredRate(q.Tiers[tier])
	}
	seen := map[string]bool{}
	for _, value := range slices.Sorted(maps.Keys(q.Overrides)) {
		at := c.key("Overrides", value)
		at.requiredRate(q.Overrides[value])
		if len(key) == 0 {
			continue
		}
		encoded, err := key[0].encodeText(value)
		if err == nil && seen[encoded] {
			err = errors.New("another override names the same address or IPv6 /64")
		}
		at.add(err)
		seen[encoded] = true
	}
}

func (c checker) requiredRate(r limiter.Rate) {
	if r.IsZero() {
		c.add(errors.New("must be set, such as 100/min"))
	} else {
		c.add(r.Validate())
	}
}
