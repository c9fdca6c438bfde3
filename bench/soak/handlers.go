package main

import (
	"io"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

// routes returns the guarded server's work. Any other path is answered at once.
func (s *service) routes(dependencyURL string) http.Handler {
	mux := http.NewServeMux()
	extras := s.rt.Feature("extras")
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		if extras.Enabled() {
			_, _ = io.WriteString(w, "with extras")
		}
	})
	// The pool serves 400 requests a second.
	pool := storm.NewWorkload(storm.Spec{Scenario: storm.Scenario{Work: storm.Work{Wait: 20 * time.Millisecond, Pool: 8, Sigma: 0.25}}})
	mux.HandleFunc("/pool", func(w http.ResponseWriter, r *http.Request) {
		if pool.ServeHTTP(w, r); r.Context().Err() != nil {
			s.hangUps.Add(1)
		}
	})
	mux.HandleFunc("/cpu", func(http.ResponseWriter, *http.Request) {
		for until := time.Now().Add(cpuCost()); time.Now().Before(until); {
			continue
		}
	})
	mux.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) {
		s.panics.Add(1)
		panic("on purpose")
	})
	mux.HandleFunc("/abort", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	mux.HandleFunc("/stream", s.stream)
	mux.HandleFunc("/dependency", func(w http.ResponseWriter, r *http.Request) {
		s.out.offered.Add(1)
		if status, err := get(r.Context(), s.outbound, dependencyURL); err != nil || status != http.StatusOK {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	return mux
}

func (s *service) stream(w http.ResponseWriter, r *http.Request) {
	s.streams.Add(1)
	w.Header().Set("Content-Type", "text/event-stream")
	for range 5 {
		_, _ = io.WriteString(w, "data: tick\n\n") // the flush fails too
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// The states of the dependency.
const (
	flaky int32 = iota // one call in a hundred fails, half of them in the body
	failing
	hanging
	overloaded
)

type dependency struct{ fault atomic.Int32 }

func (d *dependency) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch fault, luck := d.fault.Load(), rand.IntN(200); {
	case fault == hanging:
		<-r.Context().Done()
	case fault == overloaded:
		w.WriteHeader(http.StatusServiceUnavailable)
	case fault == failing, luck == 0:
		w.WriteHeader(http.StatusInternalServerError)
	case luck == 1:
		w.Header().Set("Content-Length", "100") // and none of it is sent
	default:
		time.Sleep(5 * time.Millisecond)
		_, _ = io.WriteString(w, "in stock")
	}
}
