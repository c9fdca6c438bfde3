package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func newRuntime(t testing.TB, guards map[string]adaptive.Policy) *adaptive.Runtime {
	t.Helper()
	rt, err := adaptive.New(adaptive.Config{Guards: guards, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rt.Close() })
	return rt
}

// exposition holds values by series, written without the "spillway_" prefix.
type exposition map[string]float64

func scrape(t testing.TB, collectors ...prometheus.Collector) exposition {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.Code != http.StatusOK {
		t.Fatal(w.Body)
	}
	e := exposition{}
	for line := range strings.Lines(w.Body.String()) {
		if line, ok := strings.CutPrefix(strings.TrimSpace(line), "spillway_"); ok {
			cut := strings.LastIndexByte(line, ' ')
			e[line[:cut]], _ = strconv.ParseFloat(line[cut+1:], 64)
		}
	}
	return e
}

var absent = math.Inf(-1)

func (e exposition) want(t *testing.T, want exposition) {
	t.Helper()
	for series, value := range want {
		if got, ok := e[series]; ok != (value != absent) || ok && math.Abs(got-value) > 1e-6 {
			t.Errorf("%s = %v (present: %v), want %v", series, got, ok, value)
		}
	}
}

func call(ctx context.Context, g *adaptive.Guard, d time.Duration, result error) {
	_, _ = adaptive.Do(ctx, g, func(context.Context) (int, error) {
		time.Sleep(d)
		return 0, result
	}, degrade.Value(1))
}

func TestCountsFollowCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, map[string]adaptive.Policy{"db": {Quotas: []adaptive.Quota{
			{Name: "hourly", Rate: limiter.Rate{Count: 4, Per: time.Hour}},
		}}})
		db, c := rt.Outbound("db"), NewCollector(rt)
		const labels = `{direction="outbound",guard="db"`
		t.Log("what can happen is there as 0 before it does")
		scrape(t, c).want(t, exposition{
			`refused_total` + labels + `,priority="normal",reason="quota"}`:      0,
			`refused_total` + labels + `,priority="normal",reason="breaker"}`:    0,
			`refused_total` + labels + `,priority="normal",reason="backlog"}`:    absent,
			`refused_total` + labels + `,priority="critical",reason="quota"}`:    absent,
			`would_refuse_total` + labels + `,priority="normal",reason="quota"}`: absent,
			`threshold_per_second` + labels + `}`:                                absent,
			`concurrency_limit` + labels + `}`:                                   absent,
		})

		call(degrade.WithPriority(t.Context(), degrade.Critical), db, 100*time.Microsecond, nil)
		call(t.Context(), db, 124*time.Millisecond, nil)
		call(t.Context(), db, 126*time.Millisecond, nil)
		for range 3 {
			call(t.Context(), db, 0, errors.New("broken"))
		}
		scrape(t, c).want(t, exposition{
			`admitted_total` + labels + `,priority="normal"}`:                 3,
			`admitted_total` + labels + `,priority="critical"}`:               1,
			`refused_total` + labels + `,priority="normal",reason="quota"}`:   2,
			`refused_total` + labels + `,priority="critical",reason="quota"}`: 0,
			`quota_refused_total{guard="db",quota="hourly"}`:                  2,
			`outcomes_total` + labels + `,outcome="success"}`:                 3,
			`outcomes_total` + labels + `,outcome="failure"}`:                 1,
			`fallbacks_total` + labels + `}`:                                  3,
			`latency_seconds_bucket` + labels + `,le="0.00048828125"}`:        1,
			`latency_seconds_bucket` + labels + `,le="0.0625"}`:               1,
			`latency_seconds_bucket` + labels + `,le="0.125"}`:                2,
			`latency_seconds_bucket` + labels + `,le="16"}`:                   3,
			`latency_seconds_sum` + labels + `}`:                              0.2501,
			`queue_wait_seconds_bucket` + labels + `,le="1"}`:                 0,
		})
	})
}

// everything returns a collector of a runtime in which every metric applies.
func everything() *Collector {
	c := NewCollector(new(adaptive.Runtime))
	c.stats = func() adaptive.Stats {
		well := adaptive.Signal{Value: 0.5, Target: 0.9, Healthy: true}
		return adaptive.Stats{
			Guards: []adaptive.GuardStats{{
				Name: "api", Direction: adaptive.Inbound, DryRun: true, ConcurrencyLimit: 8,
				BaseRate: 100, CPUCeiling: 0.8, LatencyObjective: time.Second, Breaker: &breaker.Stats{State: breaker.Open},
				Changes: map[adaptive.Change]uint64{{Limit: adaptive.KindThreshold, Cause: "cpu"}: 3},
			}},
			Quotas: []adaptive.QuotaStats{
				{Guard: "api", Name: "local", DryRun: true},
				{Guard: "api", Name: "shared", Store: "redis\xff", StoreHealth: limiter.SharedHealth{Nodes: 3, Fallbacks: 7, Errors: 2}},
			},
			Features: []adaptive.FeatureStats{{Name: "extras"}},
			Signals:  adaptive.Signals{CPU: well, Memory: well, Backlog: well, Cores: 2},
			Rules:    adaptive.RulesStats{Version: "v1", LoadedAt: time.Unix(100, 0), Errors: 1, LastError: "bad"},
		}
	}
	return c
}

func TestStateAndHealth(t *testing.T) {
	c := everything()
	s := c.stats()
	s.Signals.CPU = adaptive.Signal{Error: "no source"}
	c.stats = func() adaptive.Stats { return s }
	const store, change = `{guard="api",quota="shared",store="redis?"}`, `change="down",direction="inbound",guard="api",limit="threshold"}`
	scrape(t, c).want(t, exposition{
		`store_healthy` + store: 0, `store_nodes` + store: 3, `store_fallbacks_total` + store: 7, `store_errors_total` + store: 2,
		`signal_healthy{signal="cpu"}`: 0, `cpu_ratio`: absent, `memory_ratio`: 0.5,
		`rules_info{version="v1"}`: 1, `rules_last_reload_successful`: 0, `rules_loaded_timestamp_seconds`: 100,
		`limit_changes_total{cause="cpu",` + change: 3, `limit_changes_total{cause="latency",` + change: 0,
		`breaker_state{direction="inbound",guard="api"}`: 2, `threshold_per_second{direction="inbound",guard="api"}`: 0,
	})
}

func TestEveryMetricPassesTheLinterAndIsDocumented(t *testing.T) {
	c := everything()
	if problems, err := testutil.CollectAndLint(c); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil || len(families) != len(c.all) {
		t.Fatalf("gathered %d of %d metrics: %v", len(families), len(c.all), err)
	}
	var exported, documented []string
	for _, family := range families {
		exported = append(exported, family.GetName())
	}
	manual, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range regexp.MustCompile("(?m)^\\| `(spillway_\\w+)`").FindAllSubmatch(manual, -1) {
		documented = append(documented, string(m[1]))
	}
	if slices.Sort(documented); !slices.Equal(exported, documented) {
		t.Errorf("exported:\n%v\ndocumented:\n%v", exported, documented)
	}
}

func TestOddNamesDoNotFailAScrape(t *testing.T) {
	rt := newRuntime(t, nil)
	long := strings.Repeat("€", 200)
	for _, name := range []string{"", "<script>", "a\"b\\\n", "\xff", "\xfe", long + "1", long + "2"} {
		rt.Inbound(name)
		rt.Outbound(name).For(name)
		rt.Feature(name)
		if err := rt.Reload(adaptive.Config{}, name); err != nil {
			t.Fatal(err)
		}
	}
	// Five names are left once cleaned; the child of the longest is cut to its parent's.
	scrape(t, NewCollector(rt)).want(t, exposition{`in_flight{direction="inbound",guard="a\"b\\\n"}`: 0, `guards`: 14})
}

func TestTwoRuntimesInOneRegistry(t *testing.T) {
	var collectors []prometheus.Collector
	for calls, name := range []string{"a", "b"} {
		rt := newRuntime(t, nil)
		db := rt.Outbound("db")
		for range calls {
			call(t.Context(), db, 0, nil)
		}
		collectors = append(collectors, prometheus.WrapCollectorWith(prometheus.Labels{"runtime": name}, NewCollector(rt)))
	}
	scrape(t, collectors...).want(t, exposition{
		`admitted_total{direction="outbound",guard="db",priority="normal",runtime="a"}`: 0,
		`admitted_total{direction="outbound",guard="db",priority="normal",runtime="b"}`: 1,
	})
}

func manyGuards(t testing.TB, n int) *adaptive.Runtime {
	rt := newRuntime(t, nil)
	for i := range n {
		rt.Outbound(fmt.Sprintf("host-%05d", i))
	}
	return rt
}

// count does without a registry, whose checks take most of a large scrape's time.
func count(c *Collector) (n int) {
	ch := make(chan prometheus.Metric, 1000)
	go func() {
		defer close(ch)
		c.Collect(ch)
	}()
	for range ch {
		n++
	}
	return n
}

func TestFurtherGuardsAreBrief(t *testing.T) {
	s := adaptive.Stats{Guards: make([]adaptive.GuardStats, 10_000)}
	for i := range s.Guards {
		s.Guards[i] = adaptive.GuardStats{Name: strconv.Itoa(i), Direction: adaptive.Outbound, Breaker: &breaker.Stats{}}
		s.Guards[i].Refused[adaptive.ReasonBreaker][degrade.Normal.Index()] = uint64(i + 1)
	}
	c := everything()
	c.stats = func() adaptive.Stats { return s }
	all := count(c)
	s.Guards = s.Guards[:detailedGuards]
	if each := float64(all-count(c)) / (10_000 - detailedGuards); each != 3 {
		t.Errorf("a guard in brief has %v series, want 3", each)
	}
	s.Guards = s.Guards[:detailedGuards+1]
	scrape(t, c).want(t, exposition{
		`in_flight{direction="outbound",guard="1000"}`:                                     0,
		`in_flight{direction="outbound",guard="0"}`:                                        absent,
		`refused_total{direction="outbound",guard="0",priority="normal",reason="breaker"}`: 1,
	})
}

func TestSeriesOfADefaultGuard(t *testing.T) {
	rt := newRuntime(t, nil)
	rt.Inbound("api")
	rt.Outbound("db")
	series := map[bool]int{}
	for name := range scrape(t, NewCollector(rt)) {
		if strings.Contains(name, "guard=") {
			series[strings.Contains(name, "inbound")]++
		}
	}
	if series[true] != 49 || series[false] != 52 {
		t.Errorf("%d series inbound and %d outbound, want 49 and 52 as docs/metrics.md says", series[true], series[false])
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, n := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint("guards=", n), func(b *testing.B) {
			c, registry := NewCollector(manyGuards(b, n)), prometheus.NewRegistry()
			registry.MustRegister(c)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := registry.Gather(); err != nil {
					b.Fatal(err)
				}
			}
			metrics := count(c)
			if metrics < 2*n {
				b.Fatalf("only %d metrics", metrics)
			}
			b.ReportMetric(float64(metrics), "metrics")
		})
	}
}
