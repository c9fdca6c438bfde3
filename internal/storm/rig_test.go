package storm

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// TestMain lets the test binary be its own server.
func TestMain(m *testing.M) {
	spec, ok := ServerSpec()
	if !ok {
		os.Exit(m.Run())
	}
	var h http.Handler = NewWorkload(spec)
	switch spec.Guard {
	case "missing":
		fmt.Fprintln(os.Stderr, "no such guard")
		os.Exit(1)
	case "protocol":
		h = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.TLS == nil || (r.ProtoMajor == 2) != (spec.Scenario.Protocol == HTTP2) {
				w.WriteHeader(http.StatusBadRequest)
			} else if r.Header.Get(CriticalHeader) == "" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	case "crashing":
		h = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			fmt.Fprintln(os.Stderr, "it broke")
			os.Exit(2)
		})
	}
	if err := ServeHTTP(h); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

func TestRigAccountsForEveryCall(t *testing.T) {
	var live []Tick
	rig := &Rig{Calm: 100 * ms, Storm: 200 * ms, Step: 100 * ms, Cores: 1, NewClient: NewHTTPClient, OnTick: func(k Tick) { live = append(live, k) }}
	recording, err := rig.Run(t.Context(), find(t, "pool"), Unguarded, 50, 1)
	if err != nil {
		t.Fatal(err)
	}
	ticks := recording.Timeline()
	if len(ticks) != 4 || len(live) != 4 {
		t.Fatalf("%d ticks, and %d during the run", len(ticks), len(live))
	}
	for i, k := range ticks {
		// On a busy machine a call may be late, but nothing else may happen to it.
		if k.Offered != live[i].Offered || k.Served+k.Late != k.Offered {
			t.Errorf("tick %d is %+v, and was %+v during the run", i, k, live[i])
		}
	}
}

func TestRequestsTravelByTheScenariosProtocol(t *testing.T) {
	rig := &Rig{NewClient: NewHTTPClient}
	for _, name := range []string{"tls-pool", "h2-pool"} {
		t.Run(name, func(t *testing.T) {
			s := find(t, name)
			server, err := startServer(t.Context(), Spec{Scenario: s, Guard: "protocol"}, 1)
			if err != nil {
				t.Fatal(err)
			}
			defer server.stop()
			newClient, done := rig.clients(server.addr, s)
			defer done()
			client, soon := newClient(), time.Now().Add(time.Minute)
			defer client.Close()
			got := [...]Outcome{client.Do(Request{Critical: true}, soon), client.Do(Request{}, soon), client.Do(Request{}, time.Now().Add(-second))}
			if want := [...]Outcome{Served, Refused, Late}; got != want {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestRigReportsWhyTheServerStopped(t *testing.T) {
	rig := &Rig{Storm: time.Minute, Step: second, Cores: 1, NewClient: NewHTTPClient}
	for guard, want := range map[string]string{"missing": "no such guard", "crashing": "it broke"} {
		if _, err := rig.Run(t.Context(), find(t, "pool"), guard, 10, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want it to say %q", guard, err, want)
		}
	}
}
