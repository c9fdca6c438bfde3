package admin_test

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/admin"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

var screenshot = flag.String("screenshot", "", "run a longer storm and save a picture of the page in this file")

// shop is a service whose api waits for a pool of 8, so that it completes at
// most 200 calls a second, and whose inventory dependency is down in a storm.
type shop struct {
	rt    *adaptive.Runtime
	pool  chan struct{}
	storm atomic.Bool
}

func startShop(t *testing.T) *shop {
	s := &shop{rt: newRuntime(t, adaptive.Config{}), pool: make(chan struct{}, 8)}
	check(t, s.rt.Reload(adaptive.Config{
		Guards: map[string]adaptive.Policy{
			"api":    {Rate: perSecond(450), Quotas: []adaptive.Quota{{Name: "per-user", Key: "user", Rate: perSecond(50)}}},
			"search": {DryRun: true, Rate: perSecond(30)},
		},
		Features: map[string]degrade.FeatureConfig{"recommendations": {}, "reviews": {OffAt: degrade.Never}},
	}, "7f3a91c"))
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	calls.Go(func() {
		tick := time.Tick(20 * time.Millisecond)
		for n := 0; t.Context().Err() == nil; n++ {
			<-tick
			arrivals := 2
			if s.storm.Load() {
				arrivals = 11
			}
			for range arrivals {
				calls.Go(func() { s.order(strconv.Itoa(n % 80)) })
			}
			calls.Go(func() { wait(s.rt.Inbound("search"), 8*time.Millisecond, false) })
			calls.Go(func() { wait(s.rt.Outbound("payments"), 25*time.Millisecond, false) })
			calls.Go(func() { wait(s.rt.Outbound("inventory"), 5*time.Millisecond, s.storm.Load()) })
		}
	})
	return s
}

func perSecond(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Second} }

func (s *shop) order(user string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	p, _, err := s.rt.Inbound("api").AcquireFor(ctx, adaptive.Request{User: user})
	if err != nil {
		return
	}
	select {
	case s.pool <- struct{}{}:
		time.Sleep(40 * time.Millisecond)
		<-s.pool
		p.Done(nil)
	case <-ctx.Done():
		p.Done(ctx.Err())
	}
}

func wait(g *adaptive.Guard, d time.Duration, fail bool) {
	p, err := g.Acquire(context.Background())
	if err != nil {
		return
	}
	if time.Sleep(d); fail {
		err = errors.New("connection refused")
	}
	p.Done(err)
}

func serveAt(t *testing.T, pattern string, h http.Handler) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle(pattern, h)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func TestPageInAStorm(t *testing.T) {
	s := startShop(t)
	server := serveAt(t, "/ops/spillway", admin.Handler(s.rt, withToken))
	b := openBrowser(t, server.URL+"/ops/spillway#guard=inbound:api")
	b.awaitText("guards", "payments")
	if *screenshot != "" {
		time.Sleep(12 * time.Second)
	}
	s.storm.Store(true)
	b.awaitText("findings", "api is refusing")
	b.awaitText("findings", "inventory is cut off")
	b.awaitText("events", "inventory: breaker closed → open")
	b.awaitText("quotas", "per-user")
	b.awaitText("load", "threshold")
	b.await(`[...document.querySelectorAll("figure")].every(f => f.querySelector("path")?.getTotalLength() > 0)`)
	if *screenshot != "" {
		time.Sleep(18 * time.Second)
		check(t, os.WriteFile(*screenshot, b.call("Page.captureScreenshot", params{}).Data, 0o644))
	}

	t.Log("an override needs the token")
	b.run(`document.querySelector('[data-key="outbound:payments"] button').click()`)
	b.awaitText("breaker-of", "payments")
	const forceOpen = `document.querySelector('#force-breaker [value=open]').click()`
	b.run(forceOpen)
	b.awaitText("answer", "not authorized")
	b.run(`document.getElementById("token").value = "sesame";` + forceOpen)
	b.awaitText("findings", "payments has its breaker forced open")
	if got := s.rt.Outbound("payments").Stats().Breaker; got.State != breaker.Open || !got.Forced {
		t.Errorf("breaker = %+v, want forced open", got)
	}
	b.run(`document.querySelector('#force-level [value=heavy]').click()`)
	b.awaitText("findings", "forced to heavy")

	t.Log("the filter keeps the chosen guard")
	b.run(`(e => { e.value = "SEAR"; e.dispatchEvent(new Event("input")) })(document.getElementById("match"))`)
	b.awaitText("listed", "2 of 4")

	t.Log("old figures do not pass for new")
	server.Close()
	b.awaitText("offline", "out of date")
	if len(b.problems) > 0 {
		t.Errorf("the browser reported %q", b.problems)
	}
}

func TestPageKeepsNamesAsText(t *testing.T) {
	const name = `<script>document.title="x"</script><img src=x>`
	rt := newRuntime(t, adaptive.Config{})
	check(t, rt.Reload(adaptive.Config{Guards: map[string]adaptive.Policy{
		name: {Quotas: []adaptive.Quota{{Name: "<script>", Rate: perSecond(1)}}},
	}}, name))
	rt.Outbound(name)
	rt.Feature(name)
	rt.ReloadFailed(errors.New(name))
	check(t, rt.ForceBreaker(name, adaptive.Outbound, breaker.Open, time.Hour))

	server := serveAt(t, "/a/b/", http.StripPrefix("/a/b", admin.Handler(rt, admin.Config{})))
	b := openBrowser(t, server.URL+"/a/b/")
	for _, id := range []string{"facts", "findings", "guards", "chosen", "quotas", "features", "events"} {
		b.awaitText(id, name)
	}
	b.awaitText("read-only", "read-only")
	b.await(`document.scripts.length === 1 && document.images.length === 0 && !document.getElementById("controls").checkVisibility()`)
	if len(b.problems) > 0 {
		t.Errorf("the browser reported %q", b.problems)
	}
}
