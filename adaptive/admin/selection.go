package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
)

// The most entries in each list of a status.
const (
	defaultLimit = 50
	maxLimit     = 1000
)

// selection says which guards, quotas and features a status lists.
type selection struct {
	match string // in lower case
	guard string // listed whatever its rank
	limit int
}

func parseSelection(query url.Values) (selection, error) {
	s := selection{match: strings.ToLower(strings.TrimSpace(query.Get("match"))), guard: query.Get("guard"), limit: defaultLimit}
	if text := query.Get("limit"); text != "" {
		var err error
		if s.limit, err = strconv.Atoi(text); err != nil || s.limit < 1 || s.limit > maxLimit {
			return s, fmt.Errorf("limit: want a number from 1 to %d, not %.40q", maxLimit, text)
		}
	}
	return s, nil
}

func (s selection) matches(name string) bool {
	return s.match == "" || strings.Contains(strings.ToLower(name), s.match)
}

// rank orders a list: by trouble, and then by size.
type rank struct {
	listed  bool
	trouble int
	size    float64
}

// top describes the listed items of highest rank, highest first.
func top[T, Status any](items []T, limit int, rankOf func(*T) rank, describe func(*T) Status) []Status {
	type entry struct {
		rank
		item *T
	}
	entries := make([]entry, 0, len(items))
	for i := range items {
		if r := rankOf(&items[i]); r.listed {
			entries = append(entries, entry{r, &items[i]})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.trouble, a.trouble), cmp.Compare(b.size, a.size))
	})
	list := make([]Status, min(len(entries), limit))
	for i := range list {
		list[i] = describe(entries[i].item)
	}
	return list
}

func (s selection) rankGuard(g *adaptive.GuardStats) rank {
	r := rank{listed: s.matches(g.Name), size: g.Recent.Throughput + float64(g.InFlight)}
	switch {
	case g.Name == s.guard:
		r.listed, r.trouble = true, 4
	case g.Breaker != nil && (g.Breaker.State != breaker.Closed || g.Breaker.Forced):
		r.trouble = 3
	case throttled(g) || g.Queued > 0:
		r.trouble = 2
	case g.Recent.ErrorRate > 0:
		r.trouble = 1
	}
	return r
}

// throttled reports whether pressure holds the threshold below its value at rest.
func throttled(g *adaptive.GuardStats) bool {
	return !g.ThresholdOpen && g.Threshold > 0 && (g.BaseRate == 0 || g.Threshold < g.BaseRate)
}

func (s selection) rankQuota(q *adaptive.QuotaStats) rank {
	r := rank{listed: s.matches(q.Guard) || s.matches(q.Name), size: float64(q.Refused + q.WouldRefuse)}
	if q.Store != "" && !q.StoreHealth.Healthy {
		r.trouble = 1
	}
	return r
}

func (s selection) rankFeature(f *adaptive.FeatureStats) rank {
	return rank{listed: s.matches(f.Name), size: 1 - f.Share}
}
