package main

import (
	_ "embed" // for the rules
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/adaptive/metrics"
	"github.com/spillway-go/spillway/adaptive/rules"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/storm"
)

// rulesVariable tells the server where fullRules are saved.
const rulesVariable = "SPILLWAY_OVERLOAD_RULES"

//go:embed full.yaml
var fullRules []byte

// saveRules is for the parent, since a server is killed and could not clean up.
func saveRules(dir string) error {
	path := filepath.Join(dir, "rules.yaml")
	return errors.Join(os.WriteFile(path, fullRules, 0o600), os.Setenv(rulesVariable, path))
}

// spillway uses the zero Config, unless the scenario is about a target that an
// operator sets.
func spillway(spec storm.Spec, work http.Handler) (http.Handler, error) {
	s := spec.Scenario
	var config adaptive.Config
	if s.CPUCeiling > 0 || s.Objective > 0 {
		config.Guards = map[string]adaptive.Policy{"api": {CPUCeiling: s.CPUCeiling, LatencyObjective: s.Objective}}
	}
	rt, err := adaptive.New(config)
	if err != nil {
		return nil, err
	}
	if spec.Guard != spillwayName {
		go scrape(rt)
	}
	if spec.Guard == fullName {
		if _, err := rules.Watch(rt, os.Getenv(rulesVariable), rules.WatchConfig{}); err != nil {
			return nil, err
		}
	}

	var requests httpguard.Config
	if s.Critical > 0 {
		requests.Priority = func(r *http.Request) degrade.Priority {
			if critical(r) {
				return degrade.Critical
			}
			return degrade.Normal
		}
	}
	if s.Tenants {
		requests.Tenant = func(r *http.Request) string { return r.Header.Get(storm.TenantHeader) }
	}
	protect := func(name string) http.Handler {
		guard := rt.Inbound(name)
		if spec.Trace > 0 {
			go trace(guard, spec.Trace)
		}
		return httpguard.Handler(guard, work, requests)
	}
	if s.Bystander > 0 {
		return split(protect("api"), protect("bystander")), nil
	}
	return protect("api"), nil
}

// scrape gathers the runtime's metrics each second, more often than Prometheus would.
func scrape(rt *adaptive.Runtime) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(rt))
	for range time.Tick(time.Second) {
		if _, err := registry.Gather(); err != nil {
			log.Fatal(err)
		}
	}
}

// trace turns on the log of every decision, and adds the guard's state and its
// new refusals at each interval.
func trace(guard *adaptive.Guard, interval time.Duration) {
	log.SetFlags(0) // the rig stamps each line with the time of the run
	slog.SetLogLoggerLevel(slog.LevelDebug)

	var before adaptive.GuardStats
	for range time.Tick(interval) {
		now := guard.Stats()
		line := fmt.Sprintf("%s: in flight %d, queued %d", now.Name, now.InFlight, now.Queued)
		line += when(now.ConcurrencyLimit > 0, fmt.Sprintf(", limit %d", now.ConcurrencyLimit))
		line += when(!now.ThresholdOpen, fmt.Sprintf(", threshold %.0f/s", now.Threshold))
		for reason := range adaptive.Reason(adaptive.Reasons) {
			n := now.Refused[reason].Total() - before.Refused[reason].Total()
			line += when(n > 0, fmt.Sprintf(", %d refused by %s", n, reason))
		}
		log.Print(line)
		before = now
	}
}
