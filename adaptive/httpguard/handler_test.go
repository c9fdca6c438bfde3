package httpguard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/sampler"
)

func guarded(g *adaptive.Guard, next http.HandlerFunc) http.Handler {
	return httpguard.Handler(g, next, httpguard.Config{})
}

func TestStatusDecidesTheOutcome(t *testing.T) {
	for outcome, statuses := range map[adaptive.Outcome][]int{
		adaptive.Success:  {200, 204, 302, 400, 404, 499},
		adaptive.Failure:  {500, 502, 599, 999},
		adaptive.Overload: {429, 503, 504},
	} {
		for _, status := range statuses {
			t.Run(fmt.Sprint(status), func(t *testing.T) {
				g := inbound(t, adaptive.Policy{})
				equal(t, "status", serve(guarded(g, answer(status).ServeHTTP), request("/")).Code, status)
				ended(t, g, outcome)
			})
		}
	}
}

func TestOnlyTheStatusSentCounts(t *testing.T) {
	g := inbound(t, adaptive.Policy{})
	serve(guarded(g, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusInternalServerError)
	}), request("/"))
	ended(t, g, adaptive.Failure)

	for _, write := range []func(http.ResponseWriter){
		func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) },
		func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") },
		func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("x"), 1) },
	} {
		g = inbound(t, adaptive.Policy{})
		w := serve(guarded(g, func(w http.ResponseWriter, _ *http.Request) {
			write(w)
			w.WriteHeader(http.StatusInternalServerError)
		}), request("/"))
		equal(t, "body", w.Body.String(), "x")
		ended(t, g, adaptive.Success)
	}
}

func TestClassifierSeesTheStatus(t *testing.T) {
	g := inbound(t, adaptive.Policy{Classify: func(err error) adaptive.Outcome {
		if status, _ := errors.AsType[httpguard.StatusError](err); status == http.StatusConflict {
			equal(t, "message", err.Error(), "HTTP 409 Conflict")
			return adaptive.Overload
		}
		return adaptive.Classify(err)
	}})
	serve(guarded(g, answer(http.StatusConflict).ServeHTTP), request("/"))
	ended(t, g, adaptive.Overload)
}

func TestShedding(t *testing.T) {
	h := guarded(inbound(t, refuseAll()), func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
	w := serve(h, request("/"))
	equal(t, "status", w.Code, http.StatusServiceUnavailable)
	equal(t, "header", fmt.Sprint(w.Header()), "map[Cache-Control:[no-store] Retry-After:[1]]")
}

func TestRefusalIsReplaceable(t *testing.T) {
	h := httpguard.Handler(inbound(t, quota("", perHour(1))), hello(), httpguard.Config{
		Refuse: func(w http.ResponseWriter, _ *http.Request, status int, why *adaptive.Rejection) {
			http.Error(w, why.Quota+" "+w.Header().Get("Cache-Control"), status)
		},
	})
	serve(h, request("/"))
	w := serve(h, request("/"))
	equal(t, "status", w.Code, http.StatusTooManyRequests)
	equal(t, "body", w.Body.String(), "q no-store\n")
}

func TestFallback(t *testing.T) {
	config := httpguard.Config{Fallback: func(r *http.Request) http.Handler {
		if r.URL.Path == "/pay" {
			return nil
		}
		return hello()
	}}
	g := inbound(t, refuseAll())
	h := httpguard.Handler(g, answer(http.StatusTeapot), config)
	w := serve(h, request("/"))
	equal(t, "body", w.Body.String(), "hello")
	equal(t, "mark", w.Header().Get(httpguard.DegradedHeader), "threshold")
	equal(t, "caching", w.Header().Get("Cache-Control"), "no-store")
	equal(t, "Retry-After", w.Header().Get("Retry-After"), "")
	equal(t, "declined", serve(h, request("/pay")).Code, http.StatusServiceUnavailable)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, "client gone", serve(h, request("/").WithContext(gone)).Code, http.StatusServiceUnavailable)
	equal(t, "counted", g.Stats().Fallbacks, 1)

	h = httpguard.Handler(inbound(t, quota("", perHour(0))), hello(), config)
	equal(t, "over quota", serve(h, request("/")).Code, http.StatusTooManyRequests)
}

func TestExemptIsServedAndNotSampled(t *testing.T) {
	policy := refuseAll()
	policy.Routes = []adaptive.Route{{Match: "/ready", Exempt: true}}
	g := inbound(t, policy)
	h := httpguard.Middleware(g, httpguard.Config{Exempt: httpguard.Paths("/live")})(hello())
	equal(t, "by Config", served(h, 3, "/live"), 3)
	equal(t, "by Policy", served(h, 3, "/ready"), 3)
	equal(t, "others", served(h, 1, "/live/x")+served(h, 1, "/x/../live")+served(h, 1, "/x/../ready"), 0)
	equal(t, "admitted", g.Stats().Admitted.Total(), 0)
	ended(t, g)
}

func explode(value error) { panic(value) }

func TestPanicsLoseNoSlotAndGoOnUp(t *testing.T) {
	for value, outcome := range map[error]adaptive.Outcome{io.ErrClosedPipe: adaptive.Failure, http.ErrAbortHandler: adaptive.NoVerdict} {
		g := inbound(t, oneSlot())
		h := guarded(g, func(http.ResponseWriter, *http.Request) { explode(value) })
		for range 20 {
			func() {
				defer func() {
					equal[any](t, "panic", recover(), value)
					equal(t, "origin in the stack", strings.Contains(string(debug.Stack()), ".explode("), true)
				}()
				serve(h, request("/"))
			}()
		}
		ended(t, g, slices.Repeat([]adaptive.Outcome{outcome}, 20)...)
	}
}

func TestGoexitLosesNoSlot(t *testing.T) {
	g, done := inbound(t, oneSlot()), make(chan struct{})
	go func() {
		defer close(done)
		serve(guarded(g, func(http.ResponseWriter, *http.Request) { runtime.Goexit() }), request("/"))
	}()
	<-done
	ended(t, g, adaptive.NoVerdict)
}

func TestClientLeaves(t *testing.T) {
	for wait, outcome := range map[time.Duration]adaptive.Outcome{time.Millisecond: adaptive.NoVerdict, time.Second: sampler.Abandoned} {
		for _, next := range []http.Handler{hello(), answer(http.StatusBadGateway), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})} {
			synctest.Test(t, func(t *testing.T) {
				g := inbound(t, adaptive.Policy{})
				ctx, cancel := context.WithCancel(t.Context())
				time.AfterFunc(wait, cancel)
				serve(guarded(g, func(w http.ResponseWriter, r *http.Request) {
					<-r.Context().Done()
					next.ServeHTTP(w, r)
				}), request("/").WithContext(ctx))
				ended(t, g, outcome)
			})
		}
	}
}

func TestNestedRefusalIsNoVerdict(t *testing.T) {
	inner := inbound(t, refuseAll())
	calling := func(then http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = inner.Acquire(r.Context())
			then.ServeHTTP(w, r)
		})
	}
	for name, c := range map[string]struct {
		next http.Handler
		want adaptive.Outcome
	}{
		"503":       {httpguard.Handler(inner, hello(), httpguard.Config{}), adaptive.NoVerdict},
		"fallback":  {httpguard.Handler(inner, hello(), httpguard.Config{Fallback: func(*http.Request) http.Handler { return hello() }}), adaptive.NoVerdict},
		"500":       {calling(answer(http.StatusInternalServerError)), adaptive.NoVerdict},
		"recovered": {calling(hello()), adaptive.Success},
	} {
		t.Run(name, func(t *testing.T) {
			g := inbound(t, adaptive.Policy{})
			serve(guarded(g, c.next.ServeHTTP), request("/"))
			ended(t, g, c.want)
		})
	}
}

func TestPriorityReachesTheHandler(t *testing.T) {
	g := inbound(t, adaptive.Policy{Routes: []adaptive.Route{{Match: "/route", Priority: degrade.High}}})
	h := httpguard.Handler(g, echoPriority(), httpguard.Config{
		Priority: func(r *http.Request) degrade.Priority {
			p, _ := degrade.ParsePriority(r.URL.Query().Get("p"))
			return p
		},
		TrustedProxies: prefixes("10.0.0.1/32"),
		TrustedCallers: prefixes("10.0.0.0/8"),
	})
	const claim, forwarded = httpguard.PriorityHeader, "X-Forwarded-For"
	for name, c := range map[string]struct {
		r    *http.Request
		want string
	}{
		"nothing":               {request("/"), "normal"},
		"route":                 {request("/route"), "high"},
		"context over route":    {request("/route").WithContext(degrade.WithPriority(t.Context(), degrade.Low)), "low"},
		"function over route":   {request("/route?p=low"), "low"},
		"stranger":              {request("/", claim, "critical"), "normal"},
		"caller over function":  {request("/?p=low", claim, "Critical", "peer", "10.0.0.2:1"), "critical"},
		"caller's unknown name": {request("/?p=low", claim, "urgent", "peer", "10.0.0.2:1"), "low"},
		"stranger by proxy":     {request("/", claim, "critical", "peer", "10.0.0.1:1", forwarded, "10.0.0.2, 192.0.2.7"), "normal"},
		"unknown by proxy":      {request("/", claim, "critical", "peer", "10.0.0.1:1", forwarded, "unknown"), "normal"},
		"caller by proxy":       {request("/", claim, "critical", "peer", "10.0.0.1:1", forwarded, "10.0.0.2"), "critical"},
	} {
		equal(t, name, serve(h, c.r).Body.String(), c.want)
	}
	equal(t, "admitted as critical", g.Stats().Admitted[degrade.Critical.Index()], 2)

	h = httpguard.Handler(g, echoPriority(), httpguard.Config{TrustedProxies: prefixes("127.0.0.0/8")})
	equal(t, "nobody by default", serve(h, request("/", claim, "critical", "peer", "127.0.0.1:1")).Body.String(), "normal")
}

func echoPriority() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, degrade.PriorityFrom(r.Context()))
	})
}

func TestOuterCodeSeesPatternAndForm(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /user/{id}", func(_ http.ResponseWriter, r *http.Request) {
		equal(t, "id and field", r.PathValue("id")+r.FormValue("a"), "7b")
	})
	var body strings.Builder
	form := multipart.NewWriter(&body)
	_, _ = form.WriteField("a", "b"), form.Close()
	r := httptest.NewRequest(http.MethodPost, "/user/7", strings.NewReader(body.String()))
	r.Header.Set("Content-Type", form.FormDataContentType())

	serve(httpguard.Handler(inbound(t, adaptive.Policy{}), mux, httpguard.Config{}), r)
	equal(t, "pattern", r.Pattern, "POST /user/{id}")
	equal(t, "the server can remove the form's files", r.MultipartForm != nil, true)
}

func TestStuckRouteLeavesTheOthersAlone(t *testing.T) {
	for perRoute, want := range map[bool]int{false: 0, true: 1} {
		var h http.Handler
		mux := http.NewServeMux()
		mux.Handle("/healthy", hello())
		mux.HandleFunc("/stuck/{id}", func(http.ResponseWriter, *http.Request) {
			equal(t, "the same route", served(h, 1, "/stuck/2"), 0)
			equal(t, "another route", served(h, 1, "/healthy"), want)
		})
		h = httpguard.Handler(inbound(t, oneSlot()), mux, httpguard.Config{PerRoute: perRoute})
		equal(t, "served", served(h, 1, "/stuck/1"), 1)
	}
}

func TestProtectStopsWhenUnreachable(t *testing.T) {
	before := goleak.IgnoreCurrent()
	serve(httpguard.Protect(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		runtime.GC()
		equal(t, "running during a request", goleak.Find(before) != nil, true)
	})), request("/"))
	var leak error
	for range 20 {
		runtime.GC()
		if leak = goleak.Find(before); leak == nil {
			return
		}
	}
	t.Error(leak)
}
