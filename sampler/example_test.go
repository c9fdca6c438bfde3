package sampler_test

import (
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

func ExampleCPU() {
	cpu := sampler.NewCPU()
	start := time.Now()
	before, err := cpu.Read()
	if err != nil {
		log.Fatal(err)
	}
	time.Sleep(time.Second)
	after, err := cpu.Read()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.0f%% of %g cores\n", 100*after.Since(before, time.Since(start)), after.Cores)
}

func ExampleMemory() {
	r, err := sampler.NewMemory().Read()
	if err != nil {
		log.Print(err) // the reading still holds against GOMEMLIMIT
	}
	if r.Pressure() > 0.9 && !r.Stale {
		fmt.Println("time to shrink the cache")
	}
}

func ExampleBacklog() {
	origin := time.Now()
	backlog, err := sampler.NewBacklog(origin)
	if err != nil {
		log.Fatal(err)
	}
	defer backlog.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		if backlog.Age(time.Since(origin)) > 50*time.Millisecond {
			http.Error(w, "overloaded", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "hello")
	})
}

func ExampleTraffic() {
	traffic := sampler.NewTraffic()
	for _, outcome := range []sampler.Outcome{sampler.Success, sampler.Success, sampler.Overload} {
		call := traffic.Begin(0)
		traffic.End(call, outcome, 20*time.Millisecond)
	}
	traffic.Begin(0)

	var totals sampler.Totals
	traffic.Read(&totals)
	fmt.Println(totals.Ended[sampler.Success], "succeeded,", totals.InFlight(), "in flight")
	fmt.Println("median about", totals.Latency.Quantile(0.5).Round(10*time.Millisecond))
	// Output:
	// 2 succeeded, 1 in flight
	// median about 20ms
}
