package storm

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestHTTPClient(t *testing.T) {
	replies := map[string]http.HandlerFunc{
		"1": func(http.ResponseWriter, *http.Request) {},
		"2": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, strings.Repeat("no", 900), http.StatusServiceUnavailable)
		},
		"3": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"4": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 100_000)) }, // chunked
		"5": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/slow" || r.Header.Get(CriticalHeader) == "" || r.Header.Get(stormHeader) == "" {
				t.Errorf("got %s with %v", r.URL, r.Header)
			}
			w.WriteHeader(http.StatusInternalServerError)
		},
		"6": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	}
	for fresh, wantConnections := range map[bool]int{false: 2, true: 7} {
		peers := make(chan string, 7)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			peers <- r.RemoteAddr
			replies[r.Header.Get(TenantHeader)](w, r)
		}))
		client := NewHTTPClient(server.Listener.Addr().String(), Scenario{FreshConn: fresh})
		for i, want := range []Outcome{Served, Refused, Refused, Served, Failed, Failed, Served} {
			r := Request{Route: Slow, Tenant: uint8(i%6 + 1), Critical: true, Storm: true}
			if got := client.Do(r, time.Now().Add(time.Minute)); got != want {
				t.Errorf("call %d: outcome %d, want %d", i, got, want)
			}
		}
		client.Close()
		server.Close()
		close(peers)
		var seen []string
		for peer := range peers {
			seen = append(seen, peer)
		}
		if got := len(slices.Compact(seen)); got != wantConnections {
			t.Errorf("fresh = %v: %d connections, want %d", fresh, got, wantConnections)
		}
	}
}

func TestHTTPClientGivesUp(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close() // returns only if the client has hung up
	client := NewHTTPClient(server.Listener.Addr().String(), Scenario{})
	if got := client.Do(Request{}, time.Now().Add(20*ms)); got != Late {
		t.Errorf("outcome %d, want Late", got)
	}
}

func TestReadingAResponseAllocatesNothing(t *testing.T) {
	const reply = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 2\r\n\r\nno"
	in := bufio.NewReader(strings.NewReader(strings.Repeat(reply, 101)))
	allocs := testing.AllocsPerRun(100, func() {
		if status, keep, err := readResponse(in); status != 503 || !keep || err != nil {
			t.Fatal(status, keep, err)
		}
	})
	near(t, "allocations", allocs, 0, 0)
}
