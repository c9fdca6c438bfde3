package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/limiter"
)

// explain says what config will do, in YAML comments. Users' text is quoted, so
// that none can end its comment.
func explain(config adaptive.Config) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(config.Guards)) {
		policy := config.Guards[name]
		fmt.Fprintf(&text, "#\n# guard %q%s\n", name, dryRunNote(config.DryRun || policy.DryRun))
		fmt.Fprintf(&text, "#   threshold: %s\n#   concurrency: %s\n", explainThreshold(policy), explainConcurrency(policy))
		for _, q := range policy.Quotas {
			fmt.Fprintf(&text, "#   quota %q%s: %s\n#     %s\n", q.Name, dryRunNote(q.DryRun), explainAllowance(q), explainCounting(q))
		}
	}
	for _, warning := range idleSettings(&config, defaultGuard) {
		fmt.Fprintf(&text, "#\n# If this file is for spillway proxy: %s.\n", warning)
	}
	return text.String()
}

func dryRunNote(dry bool) string {
	if dry {
		return " (dry run: refuses nothing)"
	}
	return ""
}

func explainRate(r limiter.Rate) string {
	if r.Count == 0 {
		return r.String() + " (refuses everything)"
	}
	return r.String()
}

func explainThreshold(p adaptive.Policy) string {
	switch open := p.Rate == (limiter.Rate{}) || p.Rate == limiter.Unlimited(); {
	case open && p.Static:
		return "none"
	case open:
		return "open until an overload"
	case p.Static || p.Rate.Count == 0:
		return explainRate(p.Rate) + ", fixed"
	case p.MaxRate != limiter.Rate{}:
		return fmt.Sprintf("%v, lowered under pressure and raised in calm as far as %v", p.Rate, p.MaxRate)
	}
	return fmt.Sprintf("%v, lowered under pressure", p.Rate)
}

func explainConcurrency(p adaptive.Policy) string {
	switch {
	case p.MaxConcurrency == 0 && p.Static:
		return "no limit"
	case p.MaxConcurrency == 0:
		return "no limit until a bottleneck shows"
	case p.Static:
		return fmt.Sprintf("%d, fixed", p.MaxConcurrency)
	}
	return fmt.Sprintf("%d, lowered when a bottleneck shows", p.MaxConcurrency)
}

func explainAllowance(q adaptive.Quota) string {
	text := explainRate(q.Rate)
	switch {
	case q.Key == "":
		text += " for all callers together"
	case strings.EqualFold(q.Key, "address"):
		text += " for each address"
	default:
		text += fmt.Sprintf(" for each %q (or address, if a call lacks it)", q.Key)
	}
	if len(q.Tiers)+len(q.Overrides) > 0 {
		text += ", tiers and overrides aside"
	}
	return text
}

func explainCounting(q adaptive.Quota) string {
	calls, algorithm, where := "all calls", q.Algorithm.String(), "by each process alone"
	if len(q.Routes) > 0 {
		calls = fmt.Sprintf("%q", q.Routes)
	}
	if q.Algorithm == limiter.AlgTokenBucket && q.Rate.Count > 0 && q.Rate != limiter.Unlimited() {
		algorithm += fmt.Sprint(" with a burst of ", cmp.Or(q.Burst, q.Rate.Count))
	}
	if q.Store != "" {
		where = fmt.Sprintf("across the cluster in %s, and %v while that is down", q.Store, q.OnFailure)
	}
	return fmt.Sprintf("on %s; %s; counted %s", calls, algorithm, where)
}

// idleSettings describes valid rules that do less in a proxy than they seem to.
func idleSettings(config *adaptive.Config, guard string) (warnings []string) {
	policy, named := config.Guards[guard]
	if !named && len(config.Guards) > 0 {
		warnings = append(warnings, "the rules do not name the proxy's guard, so none applies: rename one, or give --guard")
	}
	if policy.Retry.Attempts > 1 {
		warnings = append(warnings, "retry has no effect: the proxy does not repeat requests")
	}
	for _, q := range policy.Quotas {
		for part := range strings.SplitSeq(strings.ToLower(q.Key), "+") {
			if part = strings.TrimSpace(part); part == "user" || part == "tenant" {
				warnings = append(warnings, fmt.Sprintf("quota %q counts by address, since the proxy knows no %s: use header:NAME", q.Name, part))
			}
		}
	}
	return warnings
}
