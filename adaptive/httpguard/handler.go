package httpguard

import (
	"context"
	"net/http"
	"runtime"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/internal/network"
	"github.com/spillway-go/spillway/degrade"
)

// Protect guards next with default settings and a runtime of its own, which
// stops once the returned handler is unreachable. Wrap a whole server with it,
// once. For policies, exemptions or metrics, use [Handler].
func Protect(next http.Handler) http.Handler {
	rt, _ := adaptive.New(adaptive.Config{}) // the zero Config is valid
	h := &protected{handler{guard: rt.Inbound("http"), next: next}}
	// Close waits for goroutines, which a cleanup must not.
	runtime.AddCleanup(h, func(rt *adaptive.Runtime) { go rt.Close() }, rt)
	return h
}

type protected struct{ handler }

func (p *protected) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.handler.ServeHTTP(w, r)
	runtime.KeepAlive(p) // a server may have swapped it for another meanwhile
}

// Handler passes to next the requests that guard admits. It answers 429 to those
// over a quota and 503 to those that are shed, both with Retry-After.
//
// A request holds its slot until next returns, flushes, hijacks the connection or
// sends a body with a Content-Length over 64 KiB. A panic counts as a failure
// and goes on up.
func Handler(guard *adaptive.Guard, next http.Handler, config Config) http.Handler {
	return &handler{guard: guard, next: next, config: config}
}

// Middleware is [Handler] in the form that routers take.
func Middleware(guard *adaptive.Guard, config Config) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return Handler(guard, next, config) }
}

type handler struct {
	guard  *adaptive.Guard
	next   http.Handler
	config Config
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.config.Exempt != nil && h.config.Exempt(r) {
		h.next.ServeHTTP(w, r)
		return
	}
	ctx, req := h.describe(r)
	guard := h.guard
	if h.config.PerRoute && req.Route != "" {
		guard = guard.For(req.Route)
	}
	permit, verdict, err := guard.AcquireFor(ctx, req)
	switch {
	case err != nil:
		h.refuse(w, r, guard, err, verdict.Quota)
	case verdict.Exempt:
		h.next.ServeHTTP(w, r)
	default:
		x := &exchange{ResponseWriter: w, permit: permit}
		x.ctx.Context = degrade.WithPriority(ctx, verdict.Priority)
		x.request = *r.WithContext(&x.ctx)
		defer x.finish(r)
		setRateLimit(w, verdict.Quota)
		h.next.ServeHTTP(x.writer(), &x.request)
		x.settle()
	}
}

// describe returns what the guard may know of r, and a context with its priority.
func (h *handler) describe(r *http.Request) (context.Context, adaptive.Request) {
	c := &h.config
	req := adaptive.Request{
		Method: r.Method, Path: r.URL.Path, Header: (*headers)(r),
		User: extract(c.User, r), Tenant: extract(c.Tenant, r), Tier: extract(c.Tier, r), Cost: max(extract(c.Cost, r), 0),
	}
	inspected, known := c.PerRoute || h.guard.Inspects(), false
	if inspected {
		req.Route, req.Path = h.route(r)
	}
	if inspected || c.Tenant != nil || len(c.TrustedCallers) > 0 {
		req.Address, known = c.client(r)
	}
	priority := degrade.Normal
	if known && network.Contains(c.TrustedCallers, req.Address) {
		if name := r.Header.Get(PriorityHeader); name != "" {
			priority, _ = degrade.ParsePriority(name) // an unknown name is Normal
		}
	}
	if priority == degrade.Normal {
		priority = extract(c.Priority, r)
	}
	if priority == degrade.Normal {
		return r.Context(), req
	}
	return degrade.WithPriority(r.Context(), priority), req
}

func extract[T any](from func(*http.Request) T, r *http.Request) (value T) {
	if from != nil {
		value = from(r)
	}
	return value
}

// headers gives a request's headers with Host among them.
type headers http.Request

func (h *headers) Get(name string) string {
	if name == "Host" {
		return h.Host
	}
	return h.Header.Get(name)
}
