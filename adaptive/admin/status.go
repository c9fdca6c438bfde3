package admin

import (
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
)

// status is the JSON form of a runtime. Times are in seconds and rates are per
// second; a limit or target that does not apply is left out.
type status struct {
	Time           time.Time     `json:"time"`
	Writable       bool          `json:"writable"`
	DryRun         bool          `json:"dryRun"`
	Level          degrade.Level `json:"level"`
	LevelForcedFor float64       `json:"levelForcedFor,omitzero"`
	Signals        signals       `json:"signals"`
	Rules          rulesStatus   `json:"rules"`
	Totals         totals        `json:"totals"`

	Guards   []guardStatus   `json:"guards"`
	Quotas   []quotaStatus   `json:"quotas"`
	Features []featureStatus `json:"features"`
	Events   []event         `json:"events"`
}

// totals counts everything, listed or not.
type totals struct {
	Guards   int `json:"guards"`
	Quotas   int `json:"quotas"`
	Features int `json:"features"`
}

type signals struct {
	CPU     signal  `json:"cpu"`
	Memory  signal  `json:"memory"`
	Backlog signal  `json:"backlog"`
	Cores   float64 `json:"cores"`
}

type signal struct {
	Value   float64 `json:"value"`
	Target  float64 `json:"target,omitzero"`
	Healthy bool    `json:"healthy"`
	Error   string  `json:"error,omitzero"`
}

type rulesStatus struct {
	Version   string    `json:"version"`
	LoadedAt  time.Time `json:"loadedAt,omitzero"`
	Reloads   uint64    `json:"reloads"`
	Errors    uint64    `json:"errors"`
	LastError string    `json:"lastError,omitzero"`
}

type featureStatus struct {
	Name  string  `json:"name"`
	Share float64 `json:"share"`
}

type event struct {
	Time  time.Time     `json:"time"`
	Guard string        `json:"guard,omitzero"`
	Kind  adaptive.Kind `json:"kind"`
	Cause string        `json:"cause"`
	Text  string        `json:"text"`
}

type guardStatus struct {
	Name      string             `json:"name"`
	Direction adaptive.Direction `json:"direction"`
	DryRun    bool               `json:"dryRun"`

	Admitted    uint64                     `json:"admitted"`
	Refused     map[adaptive.Reason]uint64 `json:"refused"`
	WouldRefuse map[adaptive.Reason]uint64 `json:"wouldRefuse"`
	Fallbacks   uint64                     `json:"fallbacks"`
	Retries     uint64                     `json:"retries"`
	InFlight    int                        `json:"inFlight"`
	Queued      int                        `json:"queued"`

	Throughput float64 `json:"throughput"`
	ErrorRate  float64 `json:"errorRate"`
	P50        float64 `json:"p50,omitzero"`
	P99        float64 `json:"p99,omitzero"`

	Threshold         *float64 `json:"threshold,omitzero"` // 0 refuses everything
	Throttled         bool     `json:"throttled"`
	ThresholdReason   string   `json:"thresholdReason,omitzero"`
	ConcurrencyLimit  int      `json:"concurrencyLimit,omitzero"`
	ConcurrencyReason string   `json:"concurrencyReason,omitzero"`
	BaseRate          float64  `json:"baseRate,omitzero"`
	CPUCeiling        float64  `json:"cpuCeiling,omitzero"`
	LatencyObjective  float64  `json:"latencyObjective,omitzero"`

	Breaker *breakerStatus `json:"breaker,omitzero"`
}

type breakerStatus struct {
	State     string  `json:"state"`
	ForcedFor float64 `json:"forcedFor,omitzero"`
	Trips     uint64  `json:"trips"`
	Calls     uint64  `json:"calls"`
	Failures  uint64  `json:"failures"`
}

type quotaStatus struct {
	Guard       string       `json:"guard"`
	Name        string       `json:"name"`
	Rate        string       `json:"rate"`
	DryRun      bool         `json:"dryRun"`
	Refused     uint64       `json:"refused"`
	WouldRefuse uint64       `json:"wouldRefuse"`
	Keys        int          `json:"keys"`
	Overflows   uint64       `json:"overflows"`
	Store       *storeStatus `json:"store,omitzero"`
}

type storeStatus struct {
	Name      string `json:"name"`
	Healthy   bool   `json:"healthy"`
	Nodes     int    `json:"nodes"`
	Fallbacks uint64 `json:"fallbacks"`
	Errors    uint64 `json:"errors"`
	LastError string `json:"lastError,omitzero"`
}

func newStatus(s adaptive.Stats, events []adaptive.Event, want selection) status {
	out := status{
		Time: time.Now(), DryRun: s.DryRun, Level: s.Level, LevelForcedFor: s.LevelForcedFor.Seconds(),
		Signals: signals{signal(s.Signals.CPU), signal(s.Signals.Memory), signal(s.Signals.Backlog), s.Signals.Cores},
		Rules:   rulesStatus(s.Rules),
		Totals:  totals{len(s.Guards), len(s.Quotas), len(s.Features)},
		Guards:  top(s.Guards, want.limit, want.rankGuard, newGuardStatus),
		Quotas:  top(s.Quotas, want.limit, want.rankQuota, newQuotaStatus),
		Features: top(s.Features, want.limit, want.rankFeature,
			func(f *adaptive.FeatureStats) featureStatus { return featureStatus(*f) }),
		Events: make([]event, len(events)),
	}
	for i, e := range events {
		out.Events[len(events)-1-i] = event(e)
	}
	return out
}

func newGuardStatus(g *adaptive.GuardStats) guardStatus {
	s := guardStatus{
		Name: g.Name, Direction: g.Direction, DryRun: g.DryRun,
		Admitted: g.Admitted.Total(), Refused: byReason(&g.Refused), WouldRefuse: byReason(&g.WouldRefuse),
		Fallbacks: g.Fallbacks, Retries: g.Retries, InFlight: g.InFlight, Queued: g.Queued,
		Throughput: g.Recent.Throughput, ErrorRate: g.Recent.ErrorRate,
		P50: g.Recent.P50.Seconds(), P99: g.Recent.P99.Seconds(),
		Throttled: throttled(g), ThresholdReason: g.ThresholdReason,
		ConcurrencyLimit: g.ConcurrencyLimit, ConcurrencyReason: g.ConcurrencyReason,
		BaseRate: g.BaseRate, CPUCeiling: g.CPUCeiling, LatencyObjective: g.LatencyObjective.Seconds(),
	}
	if !g.ThresholdOpen {
		s.Threshold = new(g.Threshold)
	}
	if b := g.Breaker; b != nil {
		s.Breaker = &breakerStatus{b.State.String(), g.BreakerForcedFor.Seconds(), b.Trips, b.Calls, b.Failures}
	}
	return s
}

func byReason(counts *[adaptive.Reasons]adaptive.ByPriority) map[adaptive.Reason]uint64 {
	totals := map[adaptive.Reason]uint64{}
	for reason, byPriority := range counts {
		if n := byPriority.Total(); n > 0 {
			totals[adaptive.Reason(reason)] = n
		}
	}
	return totals
}

func newQuotaStatus(q *adaptive.QuotaStats) quotaStatus {
	s := quotaStatus{
		Guard: q.Guard, Name: q.Name, Rate: q.Rate.String(), DryRun: q.DryRun,
		Refused: q.Refused, WouldRefuse: q.WouldRefuse, Keys: q.Keys, Overflows: q.Overflows,
	}
	if h := q.StoreHealth; q.Store != "" {
		s.Store = &storeStatus{q.Store, h.Healthy, h.Nodes, h.Fallbacks, h.Errors, h.LastError}
	}
	return s
}
