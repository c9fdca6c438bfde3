package main

import (
	"fmt"
	"net/http"

	"golang.org/x/time/rate"

	"github.com/spillway-go/spillway/internal/storm"
)

// fixedGuards are plain rate limits, set by someone who knows the capacity.
// Refusals take CPU too, so the best of them is often well below it.
func fixedGuards() []guard {
	all := []guard{{"fixed", "Fixed at capacity", yardstick, fixed(1)}}
	for percent := 90; percent >= 40; percent -= 10 {
		all = append(all, guard{fmt.Sprintf("fixed-%d", percent), fmt.Sprintf("Fixed at %d%%", percent), yardstick, fixed(float64(percent) / 100)})
	}
	return all
}

func fixed(share float64) func(storm.Spec, http.Handler) (http.Handler, error) {
	return func(spec storm.Spec, work http.Handler) (http.Handler, error) {
		if spec.Capacity == 0 { // the work has no limit to set one at
			return work, nil
		}
		// A burst of 50 ms rides out the gaps between arrivals.
		perSecond := share * spec.Capacity
		limit := rate.NewLimiter(rate.Limit(perSecond), 2+int(perSecond/20))
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != storm.Bystander.Path() && !limit.Allow() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			work.ServeHTTP(w, r)
		}), nil
	}
}
