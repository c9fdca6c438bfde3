package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/go-kratos/aegis/ratelimit"
	"github.com/go-kratos/aegis/ratelimit/bbr"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	vegas "github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"
	"github.com/zeromicro/go-zero/core/load"

	"github.com/spillway-go/spillway/internal/storm"
)

const (
	spillwayName = "spillway"
	metricsName  = "spillway-metrics"
	fullName     = "spillway-full" // scraped, with quotas from a watched file
)

// A role is why a guard is in the comparison.
type role int

const (
	ours role = iota
	control
	rival
	oursLoaded // Spillway with more switched on
	yardstick  // a fixed limit
)

// usual reports whether the guard is run, and charted, without being named.
func (r role) usual() bool { return r < oursLoaded }

// A guard is one way to protect the server. Whatever protect starts lasts as
// long as the server's process.
type guard struct {
	name, label string
	role        role
	protect     func(spec storm.Spec, work http.Handler) (http.Handler, error)
}

func guards() []guard {
	return append([]guard{
		{spillwayName, "Spillway", ours, spillway},
		{storm.Unguarded, "No guard", control, func(_ storm.Spec, work http.Handler) (http.Handler, error) { return work, nil }},
		{"failsafe", "failsafe-go", rival, peer(failsafeDefault)},
		{"failsafe-tuned", "failsafe tuned", rival, peer(failsafeTuned)},
		{"vegas", "Vegas port", rival, peer(vegasPort)},
		{"go-zero", "go-zero", rival, peer(goZero)},
		{"aegis", "aegis", rival, peer(aegis)},
		{metricsName, "Spillway, scraped", oursLoaded, spillway},
		{fullName, "Spillway, full", oursLoaded, spillway},
	}, fixedGuards()...)
}

func guardNames() (names []string) {
	for _, g := range guards() {
		names = append(names, g.name)
	}
	return names
}

// serve is the server's process.
func serve(spec storm.Spec) error {
	for _, g := range guards() {
		if g.name == spec.Guard {
			h, err := g.protect(spec, storm.NewWorkload(spec))
			if err != nil {
				return err
			}
			return storm.ServeHTTP(h)
		}
	}
	return fmt.Errorf("unknown guard %q", spec.Guard)
}

// split keeps the bystander route behind a guard of its own.
func split(main, bystander http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", main)
	mux.Handle(storm.Bystander.Path(), bystander)
	return mux
}

func peer(wrap func(http.Handler) (http.Handler, error)) func(storm.Spec, http.Handler) (http.Handler, error) {
	return func(spec storm.Spec, work http.Handler) (http.Handler, error) {
		main, err := wrap(work)
		if err != nil || spec.Scenario.Bystander == 0 {
			return main, err
		}
		bystander, err := wrap(work)
		if err != nil {
			return nil, err
		}
		return split(main, bystander), nil
	}
}

func critical(r *http.Request) bool { return r.Header[storm.CriticalHeader] != nil }

// failsafeDefault is failsafe-go's adaptive limiter in its own middleware.
func failsafeDefault(next http.Handler) (http.Handler, error) {
	return failsafehttp.NewHandler(next, adaptivelimiter.NewWithDefaults[*http.Response]()), nil //nolint:bodyclose // a type argument, not a response
}

// failsafeTuned adds queueing, priorities, a ceiling of 10,000 and 100 ms
// windows. It takes permits directly, because the middleware does not pass the
// request's context, and so its priority, to the limiter.
func failsafeTuned(next http.Handler) (http.Handler, error) {
	const window = 100 * time.Millisecond
	prioritizer := adaptivelimiter.NewPrioritizer()
	prioritizer.ScheduleCalibrations(context.Background(), window)
	limiter := adaptivelimiter.NewBuilder[struct{}]().
		WithLimits(1, 10_000, 20).
		WithRecentWindow(window, 30*time.Second, 50).
		WithQueueing(2, 3).
		BuildPrioritized(prioritizer)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := priority.Medium
		if critical(r) {
			p = priority.VeryHigh
		}
		permit, err := limiter.AcquirePermitWithPriority(r.Context(), p)
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
		if r.Context().Err() != nil {
			permit.Drop()
		} else {
			permit.Record()
		}
	}), nil
}

// vegasPort is go-concurrency-limits as its own gRPC interceptor sets it up.
func vegasPort(next http.Handler) (http.Handler, error) {
	limiter, err := vegas.NewDefaultLimiterWithDefaults("storm", strategy.NewSimpleStrategy(1000), limit.NoopLimitLogger{}, core.EmptyMetricRegistryInstance)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, ok := limiter.Acquire(r.Context())
		if !ok {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
		if r.Context().Err() != nil {
			token.OnDropped()
		} else {
			token.OnSuccess()
		}
	}), err
}

// goZero does what go-zero's REST engine does, short of logging: one shedder
// for ordinary routes, and one that fires at 95% CPU for priority routes.
func goZero(next http.Handler) (http.Handler, error) {
	ordinary, important := load.NewAdaptiveShedder(), load.NewAdaptiveShedder(load.WithCpuThreshold(950))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shedder := ordinary
		if critical(r) {
			shedder = important
		}
		promise, err := shedder.Allow()
		if err != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
		promise.Pass() // the engine calls Fail only for a 503, which the work never answers
	}), nil
}

// aegis is the BBR limiter behind Kratos's rate-limit middleware.
func aegis(next http.Handler) (http.Handler, error) {
	limiter := bbr.NewLimiter()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		done, err := limiter.Allow()
		if err != nil {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
		done(ratelimit.DoneInfo{Err: r.Context().Err()})
	}), nil
}
