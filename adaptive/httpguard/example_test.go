package httpguard_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func ExampleProtect() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })

	log.Fatal(http.ListenAndServe("127.0.0.1:8080", httpguard.Protect(mux)))
}

func ExampleHandler() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/checkout", func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(degrade.PriorityFrom(r.Context()))
	})
	handler := httpguard.Handler(rt.Inbound("api"), mux, httpguard.Config{
		Exempt: httpguard.Paths("/healthz"),
		Priority: func(r *http.Request) degrade.Priority {
			if r.URL.Path == "/checkout" {
				return degrade.Critical
			}
			return degrade.Normal
		},
	})

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/checkout", nil))
	// Output: critical
}

func ExampleHandler_quotas() {
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{"api": {
		Quotas: []adaptive.Quota{
			{Name: "per-user", Key: "user", Rate: limiter.Rate{Count: 100, Per: time.Minute},
				Tiers: map[string]limiter.Rate{"vip": {Count: 300, Per: time.Minute}}},
			{Name: "per-address", Key: "address", Rate: limiter.Rate{Count: 500, Per: time.Second}},
			{Name: "overall", Rate: limiter.Rate{Count: 80_000, Per: time.Second}},
		},
	}}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	handler := httpguard.Handler(rt.Inbound("api"), http.NewServeMux(), httpguard.Config{
		User:           httpguard.Header("X-User"),
		Tier:           httpguard.Header("X-Tier"),
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")},
	})

	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-User", "ann")
	r.Header.Set("X-Tier", "vip")
	handler.ServeHTTP(w, r)
	fmt.Println(w.Header().Get("RateLimit-Policy"))
	fmt.Println(w.Header().Get("RateLimit"))
	// Output:
	// "per-user";q=300;w=60
	// "per-user";r=299;t=1
}

func ExampleConfig_fallback() {
	refuseAll := adaptive.Policy{Rate: limiter.Rate{Count: 0, Per: time.Second}}
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{"api": refuseAll}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	bestsellers := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "bestsellers") })
	handler := httpguard.Handler(rt.Inbound("api"), http.NewServeMux(), httpguard.Config{
		Fallback: func(r *http.Request) http.Handler {
			if r.URL.Path == "/for-you" {
				return bestsellers
			}
			return nil // 503
		},
	})

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/for-you", nil))
	fmt.Println(w.Code, w.Body, w.Header().Get(httpguard.DegradedHeader))
	// Output: 200 bestsellers threshold
}

func ExampleTransport() {
	inventory := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("the inventory sees:", r.Header.Get(httpguard.PriorityHeader))
	}))
	defer inventory.Close()

	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{
		"inventory": {Timeout: 10 * time.Second, Retry: adaptive.Retry{Attempts: 3}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	client := &http.Client{Transport: httpguard.Transport(rt.Outbound("inventory"), http.DefaultTransport)}

	ctx := degrade.WithPriority(context.Background(), degrade.Critical)
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, inventory.URL, nil)
	response, err := client.Do(r)
	if err != nil {
		fmt.Println(err) // a refusal matches adaptive.ErrRejected
		return
	}
	defer response.Body.Close()
	// Output: the inventory sees: critical
}
