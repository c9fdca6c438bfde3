package httpguard_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

// newRuntime gives the guard "g" the policy, made static.
func newRuntime(t testing.TB, policy adaptive.Policy) *adaptive.Runtime {
	t.Helper()
	policy.Static = true
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{"g": policy}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = rt.Close() })
	return rt
}

func inbound(t testing.TB, policy adaptive.Policy) *adaptive.Guard {
	return newRuntime(t, policy).Inbound("g")
}

func outbound(t testing.TB, policy adaptive.Policy) *adaptive.Guard {
	return newRuntime(t, policy).Outbound("g")
}

func perMinute(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Minute} }

func perHour(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Hour} }

func refuseAll() adaptive.Policy { return adaptive.Policy{Rate: limiter.Rate{Per: time.Second}} }

func oneSlot() adaptive.Policy { return adaptive.Policy{MaxConcurrency: 1, MaxWait: adaptive.Off} }

func quota(key string, rate limiter.Rate) adaptive.Policy {
	return adaptive.Policy{Quotas: []adaptive.Quota{{Name: "q", Key: key, Rate: rate}}}
}

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func hello() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
}

func answer(status int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
}

// request takes header names and values in turn; "peer" sets RemoteAddr.
func request(path string, header ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, path, nil)
	for ; len(header) > 0; header = header[2:] {
		if header[0] == "peer" {
			r.RemoteAddr = header[1]
		} else {
			r.Header.Add(header[0], header[1])
		}
	}
	return r
}

func serve(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// served counts the 200s among n such requests.
func served(h http.Handler, n int, path string, header ...string) (count int) {
	for range n {
		if serve(h, request(path, header...)).Code == http.StatusOK {
			count++
		}
	}
	return count
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// ended checks that the guard's calls are over, and had exactly these outcomes.
func ended(t *testing.T, g *adaptive.Guard, outcomes ...adaptive.Outcome) {
	t.Helper()
	var want [sampler.Outcomes]uint64
	for _, outcome := range outcomes {
		want[outcome]++
	}
	stats := g.Stats()
	equal(t, "outcomes", stats.Outcomes, want)
	equal(t, "in flight", stats.InFlight, 0)
}

func start(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
