package httpguard_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/limiter"
)

// sink is a ResponseWriter that costs nothing itself.
type sink struct {
	header http.Header
	status int
}

func (s *sink) Header() http.Header       { return s.header }
func (s *sink) WriteHeader(status int)    { s.status = status }
func (*sink) Write(p []byte) (int, error) { return len(p), nil }
func (*sink) Flush()                      {}

type costCase struct {
	name         string
	policy       adaptive.Policy
	answer, want int // the handler's status and the client's
	allocs       float64
}

func costCases() []costCase {
	return []costCase{
		{"admitted", adaptive.Policy{}, 200, 200, 1},
		{"failed", adaptive.Policy{}, 500, 500, 1},
		{"shed", refuseAll(), 200, 503, 1},
		{"quota", quota("address", limiter.Rate{Count: 1e9, Per: time.Second}), 200, 200, 3},
		{"over quota", quota("address", perMinute(0)), 200, 429, 3},
	}
}

func (c costCase) handler(t testing.TB) http.Handler {
	return httpguard.Handler(inbound(t, c.policy), answer(c.answer), httpguard.Config{})
}

// caller returns a function that serves r and checks the status.
func caller(t testing.TB, h http.Handler, r *http.Request, want int) func() {
	w := &sink{header: http.Header{}}
	return func() {
		clear(w.header)
		if h.ServeHTTP(w, r); w.status != want && !t.Failed() {
			t.Errorf("status %d, want %d", w.status, want)
		}
	}
}

func TestAllocations(t *testing.T) {
	for _, c := range costCases() {
		if got := testing.AllocsPerRun(200, caller(t, c.handler(t), request("/"), c.want)); got > c.allocs {
			t.Errorf("%s: %v allocations, want at most %v", c.name, got, c.allocs)
		}
	}
}

// parallel runs one caller on each of the processors that -cpu gives.
func parallel(b *testing.B, newCaller func() func()) {
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for call := newCaller(); pb.Next(); {
			call()
		}
	})
}

// BenchmarkHandler has no server around the handler. Its guards are static, so that
// a busy machine sheds nothing.
func BenchmarkHandler(b *testing.B) {
	run := func(name string, h http.Handler, want int) {
		b.Run(name, func(b *testing.B) {
			parallel(b, func() func() { return caller(b, h, request("/"), want) })
		})
	}
	run("unguarded", answer(200), 200)
	for _, c := range costCases() {
		run(c.name, c.handler(b), c.want)
	}
}

// BenchmarkHandlerPerRoute calls each of a ServeMux's routes in turn. A guard has
// room for 1,024 of its own; the rest share it.
func BenchmarkHandlerPerRoute(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		mux, requests := http.NewServeMux(), make([]*http.Request, n)
		for i := range requests {
			mux.Handle(fmt.Sprintf("GET /%d/{id}", i), answer(200))
			requests[i] = request(fmt.Sprintf("/%d/7", i))
		}
		run := func(name string, h http.Handler) {
			b.Run(fmt.Sprint("routes=", n, "/", name), func(b *testing.B) {
				var r http.Request
				call := caller(b, h, &r, 200)
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					r = *requests[i%n]
					call()
				}
			})
		}
		run("unguarded", mux)
		run("admitted", httpguard.Handler(inbound(b, adaptive.Policy{}), mux, httpguard.Config{PerRoute: true}))
	}
}

func BenchmarkTransport(b *testing.B) {
	answering := base(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: &body{Reader: endless{}}}, nil
	})
	run := func(name string, transport http.RoundTripper, want error) {
		b.Run(name, func(b *testing.B) {
			r := get(b.Context(), mock)
			parallel(b, func() func() {
				return func() {
					response, err := transport.RoundTrip(r)
					if err == nil {
						err = response.Body.Close()
					}
					if !errors.Is(err, want) && !b.Failed() {
						b.Errorf("got %v, want %v", err, want)
					}
				}
			})
		})
	}
	run("unguarded", answering, nil)
	run("admitted", httpguard.Transport(outbound(b, adaptive.Policy{}), answering), nil)
	run("timeout", httpguard.Transport(outbound(b, adaptive.Policy{Timeout: time.Minute}), answering), nil)
	run("per host", httpguard.PerHostTransport(outbound(b, adaptive.Policy{}), answering), nil)
	run("refused", httpguard.Transport(outbound(b, refuseAll()), answering), adaptive.ErrRejected)
}
