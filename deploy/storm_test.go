package deploy_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/adaptive/metrics"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

// shop is a service that uses everything the dashboard shows. Its handler waits
// for a pool of 4, and its inventory dependency is down.
type shop struct {
	api, metrics *httptest.Server
	// What its clients saw.
	served, overQuota, shed, substitutes atomic.Int64
}

func startShop(t *testing.T) *shop {
	client := redis.NewClient(&redis.Options{Addr: teststore.Redis(t).Addr})
	t.Cleanup(func() { check(t, client.Close()) })
	per := func(n int, d time.Duration) limiter.Rate { return limiter.Rate{Count: n, Per: d} }
	rt, err := adaptive.New(adaptive.Config{
		Logger: slog.New(slog.DiscardHandler),
		Stores: map[string]limiter.Store{"redis": redislimit.NewStore(client, redislimit.Options{})},
		Guards: map[string]adaptive.Policy{
			"api": {
				Rate: per(5000, time.Second), MaxConcurrency: 8, LatencyObjective: time.Minute,
				Routes: []adaptive.Route{{Match: "/checkout", Priority: degrade.Critical}},
				Quotas: []adaptive.Quota{
					{Name: "reports", Routes: []string{"/report"}, Rate: per(1, time.Hour)},
					{Name: "trial", Key: "address", Rate: per(5, time.Second), DryRun: true},
					{Name: "orders", Routes: []string{"/checkout"}, Rate: per(1000, time.Second), Store: "redis"},
				},
			},
			"<script>": {DryRun: true, Rate: per(1, time.Second)},
		},
	})
	check(t, err)
	t.Cleanup(func() { check(t, rt.Close()) })
	inventory, trial := rt.Outbound("inventory"), rt.Inbound("<script>")
	rt.Feature("recommendations")

	s, pool := &shop{}, make(chan struct{}, 4)
	s.api = httptest.NewServer(httpguard.Handler(rt.Inbound("api"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, _ := trial.Acquire(r.Context())
		defer p.Release()
		pool <- struct{}{}
		time.Sleep(25 * time.Millisecond)
		<-pool
		stock, _ := adaptive.Do(r.Context(), inventory, func(context.Context) (string, error) {
			return "", errors.New("inventory is down")
		}, degrade.Value("unknown"))
		w.Header().Set("Stock", stock)
	}), httpguard.Config{}))
	t.Cleanup(s.api.Close)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(metrics.NewCollector(rt))
	s.metrics = httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(s.metrics.Close)
	return s
}

// storm keeps 60 clients asking until stop is called, and lets their last calls finish.
func (s *shop) storm(t *testing.T) (stop func()) {
	const clients = 60
	transport := &http.Transport{MaxIdleConnsPerHost: clients}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for i := range clients {
		path := "/item"
		if i < 6 {
			path = []string{"/checkout", "/report"}[i%2]
		}
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				if err := s.get(&http.Client{Transport: transport}, path); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
		transport.CloseIdleConnections()
	}
}

func (s *shop) get(client *http.Client, path string) error {
	response, err := client.Get(s.api.URL + path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		s.served.Add(1)
	case http.StatusTooManyRequests:
		s.overQuota.Add(1)
	case http.StatusServiceUnavailable:
		s.shed.Add(1)
	default:
		return errors.New(response.Status)
	}
	if response.Header.Get("Stock") == "unknown" {
		s.substitutes.Add(1)
	}
	return nil
}

// dashboardQueries returns the queries of the panels and of the variables, as
// Grafana sends them with everything selected.
func dashboardQueries(t *testing.T) (queries []string) {
	text, err := os.ReadFile("dashboard.json")
	check(t, err)
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct{ List []struct{ Query string } }
	}
	all := strings.NewReplacer("$job", ".*", "$instance", ".*", "$guard", ".*", "$__rate_interval", "10s")
	check(t, json.Unmarshal([]byte(all.Replace(string(text))), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if m := labelValues.FindStringSubmatch(variable.Query); m != nil {
			queries = append(queries, m[1]+" unless on ("+m[2]+") vector(1)") // the series that have the label
		}
	}
	return queries
}

func TestPrometheusScrapesAStorm(t *testing.T) {
	program := need(t, "prometheus")
	// On many cores so small a storm would leave the backlog without a tolerance.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	s := startShop(t)
	p := startPrometheus(t, program, s.metrics.Listener.Addr().String())
	stop := s.storm(t)
	defer stop()

	alerts, err := os.ReadFile("alerts.yml")
	check(t, err)
	selectors := regexp.MustCompile(`spillway_\w+(\{[^}]*\})?`).FindAllString(string(alerts), -1)
	queries := dashboardQueries(t)
	if len(queries) == 0 || len(selectors) == 0 {
		t.Fatal("found nothing to ask")
	}
	// The breaker trips at once, and rate() sees that only if the 0 before it was exported.
	happened := []string{
		`rate(spillway_breaker_trips_total[1m]) > 0`,
		`spillway_refused_total{reason="concurrency"} > 0`,
		`spillway_quota_refused_total > 0`,
	}
	for _, query := range slices.Concat(queries, selectors, happened) {
		eventually(t, func() error { _, err := p.values(query); return err })
	}
	stop()

	t.Logf("%d dashboard queries have data; clients saw %d served, %d over quota and %d shed",
		len(queries), s.served.Load(), s.overQuota.Load(), s.shed.Load())
	for query, seen := range map[string]*atomic.Int64{
		`sum(spillway_admitted_total{guard="api"})`:                 &s.served,
		`spillway_outcomes_total{guard="api", outcome="success"}`:   &s.served,
		`spillway_latency_seconds_count{guard="api"}`:               &s.served,
		`sum(spillway_admitted_total{guard="<script>"})`:            &s.served,
		`sum(spillway_refused_total{guard="api", reason="quota"})`:  &s.overQuota,
		`sum(spillway_quota_refused_total)`:                         &s.overQuota,
		`sum(spillway_refused_total{guard="api", reason!="quota"})`: &s.shed,
		`spillway_fallbacks_total{guard="inventory"}`:               &s.substitutes,
	} {
		eventually(t, func() error { return p.shows(query, seen.Load()) })
	}
}
