package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
)

// serveReference runs a ReverseProxy. Even the bare one keeps its connections:
// with the default of two it would measure the cost of connecting.
func serveReference(role, listen, upstream string) error {
	target, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 10_000, DisableCompression: true}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	if role != "bare" {
		proxy.BufferPool = &buffers{sync.Pool{New: func() any { return new(buffer) }}}
	}
	if role == "tuned" {
		defer runtime.KeepAlive(make([]byte, 16<<20)) // as much as spillway sets aside
	}
	return http.ListenAndServe(listen, proxy)
}

type (
	buffer  [32 << 10]byte
	buffers struct{ pool sync.Pool }
)

func (b *buffers) Get() []byte     { return b.pool.Get().(*buffer)[:] }
func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }

type contender struct {
	name    string
	command []string
	rates   []float64
	errors  float64
}

func (s *settings) compareThroughput(ctx context.Context) error {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	defer upstream.Close()
	contenders := []*contender{
		{name: "bare ReverseProxy", command: []string{s.reference, "-role", "bare"}},
		{name: "ReverseProxy with a buffer pool", command: []string{s.reference, "-role", "pooled"}},
		{name: "ReverseProxy with a buffer pool and spare heap", command: []string{s.reference, "-role", "tuned"}},
		{name: "spillway proxy", command: []string{s.spillway, "proxy"}},
	}
	for round := range s.rounds {
		for i := range contenders {
			c := contenders[(round+i)%len(contenders)] // none always goes first
			addr, stop, err := s.startProxy(ctx, 0, upstream.Listener.Addr().String(), c.command...)
			if err != nil {
				return err
			}
			report, err := exec.CommandContext(ctx, "wrk", "-t1", "-c", strconv.Itoa(s.connections),
				"-d", strconv.Itoa(int(s.load/time.Second)), "http://"+addr+"/").CombinedOutput()
			stop()
			if err != nil {
				return fmt.Errorf("wrk: %w\n%s", err, report)
			}
			rate, errors, err := readWrk(string(report))
			if err != nil {
				return err
			}
			c.rates, c.errors = append(c.rates, rate), c.errors+errors
		}
	}
	fmt.Printf("Successful requests a second under wrk: %d connections, %d alternating runs of %v each.\n\n", s.connections, s.rounds, s.load)
	fmt.Println("| Proxy | Median | Least | Most | Of bare % | Refused or failed |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, c := range contenders {
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %.1f | %.0f |\n", c.name, median(c.rates),
			slices.Min(c.rates), slices.Max(c.rates), 100*median(c.rates)/median(contenders[0].rates), c.errors)
	}
	return nil
}

// readWrk returns the rate of successes, since wrk's own counts refusals too.
func readWrk(report string) (rate, errors float64, err error) {
	sum := func(pattern string) (total float64) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(report, -1) {
			n, _ := strconv.ParseFloat(match[1], 64)
			total += n
		}
		return total
	}
	requests, refused := sum(`(\d+) requests in`), sum(`Non-2xx or 3xx responses: (\d+)`)
	if requests == 0 {
		return 0, 0, fmt.Errorf("wrk completed no request:\n%s", report)
	}
	return sum(`Requests/sec:\s*([\d.]+)`) * (requests - refused) / requests, refused + sum(`(?:connect|read|write|timeout) (\d+)`), nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
