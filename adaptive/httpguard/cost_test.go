package httpguard_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/limiter"
)

// sink is a ResponseWriter that costs nothing itself.
type sink http.Header

func (s sink) Header() http.Header       { return http.Header(s) }
func (sink) WriteHeader(int)             {}
func (sink) Write(p []byte) (int, error) { return len(p), nil }
func (sink) Flush()                      {}

type costCase struct {
	name   string
	policy adaptive.Policy
	status int
	allocs float64
}

func costCases() []costCase {
	return []costCase{
		{"admitted", adaptive.Policy{}, 200, 1},
		{"failed", adaptive.Policy{}, 500, 1},
		{"shed", refuseAll(), 200, 1},
		{"quota", quota("address", limiter.Rate{Count: 1e9, Per: time.Second}), 200, 3},
		{"over quota", quota("address", perMinute(0)), 200, 3},
	}
}

func (c costCase) once(t testing.TB) func() {
	h, w, r := httpguard.Handler(inbound(t, c.policy), answer(c.status), httpguard.Config{}), sink{}, request("/")
	return func() {
		clear(w)
		h.ServeHTTP(w, r)
	}
}

func TestAllocations(t *testing.T) {
	for _, c := range costCases() {
		if got := testing.AllocsPerRun(200, c.once(t)); got > c.allocs {
			t.Errorf("%s: %v allocations, want at most %v", c.name, got, c.allocs)
		}
	}
}

func BenchmarkHandler(b *testing.B) {
	for _, c := range costCases() {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for once := c.once(b); b.Loop(); {
				once()
			}
		})
	}
}

func BenchmarkTransport(b *testing.B) {
	response, content := &http.Response{StatusCode: http.StatusOK}, &body{Reader: endless{}}
	transport := httpguard.Transport(outbound(b, adaptive.Policy{}), base(func(*http.Request) (*http.Response, error) {
		response.Body = content
		return response, nil
	}))
	b.ReportAllocs()
	for r := get(b.Context(), mock); b.Loop(); {
		_ = open(transport, r).Close()
	}
}
