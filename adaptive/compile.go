package adaptive

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"

	"github.com/spillway-go/spillway/limiter"
)

// rules is a compiled [Policy]. All guards of one name share it, quotas included.
type rules struct {
	Policy
	routes       *routeTree
	quotas       []*quota
	tenant, tier keySpec
}

// compiler builds the rules of a valid configuration beside those in force.
// Nothing in force changes before commit.
type compiler struct {
	stores  map[string]limiter.Store
	kept    map[*allowance]bool // old ones whose shared limit lives on
	opened  []limiter.Shared
	changes []func()
}

func (c *compiler) compile(guards map[string]Policy, old map[string]*rules) (map[string]*rules, error) {
	c.kept = map[*allowance]bool{}
	root := checker{problems: new([]error)}
	compiled := make(map[string]*rules, len(guards))
	for _, name := range slices.Sorted(maps.Keys(guards)) {
		policy := guards[name]
		r := &rules{Policy: policy, routes: compileRoutes(policy.Routes)}
		r.tenant, _ = parseKey(policy.TenantKey)
		r.tier, _ = parseKey(policy.TierKey)
		// Local quotas go first, so that what they refuse costs no round trip.
		for _, shared := range []bool{false, true} {
			for i, config := range policy.Quotas {
				if shared == (config.Store != "") {
					q, err := c.quota(name, config, old[name].quota(config.Name))
					root.key("Guards", name).index("Quotas", i).at("Store").add(err)
					r.quotas = append(r.quotas, q)
				}
			}
		}
		compiled[name] = r
	}
	if err := errors.Join(*root.problems...); err != nil {
		return nil, err
	}
	return compiled, nil
}

// commit carries changed rates over to the tables that were kept.
func (c *compiler) commit() {
	for _, change := range c.changes {
		change()
	}
}

// closeShared closes the cluster-wide limits of the given rules, but for those kept.
func closeShared(compiled map[string]*rules, kept map[*allowance]bool) error {
	var errs []error
	for _, r := range compiled {
		for _, q := range r.quotas {
			for _, a := range q.all {
				if a.shared != nil && !kept[a] {
					a.retired.Store(kept != nil)
					errs = append(errs, a.shared.Close())
				}
			}
		}
	}
	return errors.Join(errs...)
}

func (r *rules) quota(name string) *quota {
	if r != nil {
		if i := slices.IndexFunc(r.quotas, func(q *quota) bool { return q.name == name }); i >= 0 {
			return r.quotas[i]
		}
	}
	return &quota{counts: new(quotaCounts)}
}

func (c *compiler) quota(guard string, config Quota, old *quota) (*quota, error) {
	q := &quota{name: config.Name, dryRun: config.DryRun, counts: old.counts, all: map[string]*allowance{}}
	q.key, _ = config.parseKey()
	routes := make([]Route, len(config.Routes))
	for i, match := range config.Routes {
		routes[i].Match = match
	}
	q.routes = compileRoutes(routes)
	var failure error
	// Stores keep the name that is built here: it must not change.
	build := func(variant string, rate limiter.Rate) *allowance {
		name := url.PathEscape(guard) + "/" + url.PathEscape(config.Name) + variant
		a, err := c.allowance(name, config, q.key, rate, old.all[variant])
		q.all[variant], failure = a, cmp.Or(failure, err)
		return a
	}
	q.standard = build("", config.Rate)
	if len(config.Tiers)+len(config.Overrides) > 0 {
		q.tiers, q.overrides = map[string]*allowance{}, map[string]*allowance{}
	}
	for tier, rate := range config.Tiers {
		q.tiers[tier] = build("/tier/"+url.PathEscape(tier), rate)
	}
	for value, rate := range config.Overrides {
		encoded, _ := q.key[0].encodeText(value)
		q.overrides[encoded] = build("/key/"+url.PathEscape(encoded), rate)
	}
	return q, failure
}

func (c *compiler) allowance(name string, q Quota, key keySpec, rate limiter.Rate, old *allowance) (*allowance, error) {
	local := q.keyedConfig(rate)
	a := &allowance{rate: rate, store: q.Store, config: limiter.SharedConfig{
		Name: name, Rate: rate, Burst: local.Burst, Algorithm: q.Algorithm, MaxKeys: q.MaxKeys,
		Keyed: len(key) > 0, Leased: q.Leased, OnFailure: q.OnFailure,
	}}
	for _, part := range key {
		a.key += string(part.kind) + part.header + " "
	}
	if old == nil {
		old = &allowance{}
	}
	var err error
	switch store := c.stores[q.Store]; {
	case q.Store != "" && store == nil:
		err = fmt.Errorf("no store named %.80q was given; there are %q", q.Store, slices.Sorted(maps.Keys(c.stores)))
	case rate == limiter.Unlimited():
	case q.Store != "" && old.shared != nil && old.store == a.store && old.config == a.config:
		a.shared, c.kept[old] = old.shared, true
	case q.Store != "":
		if a.shared, err = store.Open(a.config); err == nil {
			c.opened = append(c.opened, a.shared)
		}
	case old.local != nil && old.key == a.key && old.config.Algorithm == q.Algorithm && old.config.MaxKeys == q.MaxKeys:
		a.local = old.local
		if old.config != a.config {
			// These check nothing that Validate has not.
			c.changes = append(c.changes, func() { _, _ = a.local.SetRate(rate), a.local.SetBurst(local.Burst) })
		}
	default:
		a.local, err = limiter.NewKeyed(local)
	}
	return a, err
}

// keyedConfig describes the table for one of q's rates.
func (q Quota) keyedConfig(r limiter.Rate) limiter.KeyedConfig {
	config := limiter.KeyedConfig{Rate: r, Burst: q.Burst, Algorithm: q.Algorithm, MaxKeys: q.MaxKeys}
	if q.Burst > 0 && r != q.Rate && q.Rate.PerSecond() > 0 && q.Rate != limiter.Unlimited() {
		scaled := math.Round(float64(q.Burst) * r.PerSecond() / q.Rate.PerSecond())
		config.Burst = int(min(max(scaled, 1), math.MaxInt32))
	}
	return config
}
