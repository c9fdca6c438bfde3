package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A server is a loopback HTTP server that can stop and start again on its port.
type server struct {
	addr    string
	handler http.Handler
	http    *http.Server
}

func (t *trial) serve(h http.Handler) (*server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { listener.Close() })
	s := &server{addr: listener.Addr().String(), handler: h}
	// An idle connection keeps the port from going to another program while the
	// server is stopped.
	near, err := net.Dial("tcp", s.addr)
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { near.Close() })
	far, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { far.Close(); s.stop() })
	s.start(listener)
	return s, nil
}

func (s *server) start(listener net.Listener) {
	s.http = &http.Server{Handler: s.handler}
	go s.http.Serve(listener) //nolint:errcheck // it ends with stop
}

func (s *server) stop() { s.http.Close() }

func (s *server) restart() error {
	listener, err := net.Listen("tcp", s.addr)
	if err == nil {
		s.start(listener)
	}
	return err
}

func (t *trial) transport() *http.Transport {
	transport := &http.Transport{MaxIdleConnsPerHost: 2000}
	t.cleanup(transport.CloseIdleConnections)
	return transport
}

// statusError is a reply other than 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprintf("status %d", int(e)) }

func get(ctx context.Context, transport http.RoundTripper, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(io.Discard, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		return statusError(resp.StatusCode)
	}
	return err
}

// workTime is how long a dependency takes over a call that it serves.
const workTime = 5 * time.Millisecond

// hang, as a status, means no answer until the caller leaves.
const hang = 0

// A behaviour gives the status for a call that arrives at a time of the trial.
// Calls ask one at a time.
type behaviour func(now time.Duration) int

func (t *trial) handler(b behaviour) http.Handler {
	var mu sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		status := b(t.now())
		mu.Unlock()
		switch status {
		case http.StatusOK:
			time.Sleep(workTime)
		case hang:
			<-r.Context().Done()
		default:
			w.WriteHeader(status)
		}
	})
}

func okIf(ok bool, otherwise int) int {
	if ok {
		return http.StatusOK
	}
	return otherwise
}

// tokenBucket saves up a tenth of a second's calls.
func tokenBucket(perSecond int) behaviour {
	bucket := rate.NewLimiter(rate.Limit(perSecond), perSecond/10)
	return func(time.Duration) int { return okIf(bucket.Allow(), http.StatusServiceUnavailable) }
}

// A tally counts arrivals in back-to-back windows.
type tally struct {
	window time.Duration
	n      int
}

func (t *tally) add(now, length time.Duration) int {
	if window := now.Truncate(length); window != t.window {
		t.window, t.n = window, 0
	}
	t.n++
	return t.n
}

func fixedWindow(perSecond int) behaviour {
	var arrivals tally
	return func(now time.Duration) int {
		return okIf(arrivals.add(now, time.Second) <= perSecond, http.StatusServiceUnavailable)
	}
}

func flaky(share float64, status int, seed uint64) behaviour {
	rng := rand.New(rand.NewPCG(seed, 1))
	return func(time.Duration) int { return okIf(rng.Float64() >= share, status) }
}

// fragile is a dependency that has an outage and then needs to warm up, from the
// first call that it gets. See outageLegend.
type fragile struct {
	downStatus int
	downUntil  time.Duration
	warmFrom   time.Duration // 0 until that first call
	arrivals   tally
	knockdowns atomic.Int32
}

func (f *fragile) status(now time.Duration) int {
	const slice, coldShare, warmShare, restart = 250 * time.Millisecond, 0.1, 1.5, 2 * time.Second
	switch {
	case now < outageStart:
		return http.StatusOK
	case now < f.downUntil:
		return f.downStatus
	case f.warmFrom == 0:
		f.warmFrom = now
	}
	warmth := min(float64(now-f.warmFrom)/float64(warmUp), 1)
	room := (coldShare + (warmShare-coldShare)*warmth) * outageRate * slice.Seconds()
	n := float64(f.arrivals.add(now, slice))
	if n > 2*room {
		f.knockdowns.Add(1)
		f.downUntil, f.warmFrom = now+restart, 0
	}
	return okIf(n <= room, http.StatusServiceUnavailable)
}
