package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
)

const (
	// idleConnections is enough that no storm makes the proxy open and close a
	// connection for each request, which would use up its ports.
	idleConnections = 10_000
	connectTimeout  = 5 * time.Second
	// statusClientLeft is nginx's. Only a client that closed half of its
	// connection can still read it.
	statusClientLeft = 499
)

// forwarder passes admitted requests on to the upstream.
type forwarder struct {
	*options
	guard     *adaptive.Guard
	trouble   *troubleLog
	transport *http.Transport
	proxy     httputil.ReverseProxy
}

func newForwarder(o *options, guard *adaptive.Guard, trouble *troubleLog) *forwarder {
	f := &forwarder{options: o, guard: guard, trouble: trouble, transport: &http.Transport{
		DialContext:           (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:   connectTimeout,
		ResponseHeaderTimeout: o.upstreamTimeout,
		ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost:   idleConnections,
		IdleConnTimeout:       30 * time.Second,
		DisableCompression:    true, // encoding is between the client and the upstream
	}}
	f.proxy = httputil.ReverseProxy{
		Rewrite: f.rewrite, Transport: f, ErrorHandler: f.fail,
		BufferPool: new(buffers), ErrorLog: log.New(trouble, "", 0),
	}
	return f
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		body := &upload{ReadCloser: r.Body, client: http.NewResponseController(w), patience: f.clientTimeout}
		defer body.end()
		r = r.WithContext(context.WithValue(r.Context(), uploadKey{}, body)) // a copy: the server looks at the original's body
		r.Body = body
	}
	f.proxy.ServeHTTP(keepHeaders(w), r)
}

func (f *forwarder) rewrite(r *httputil.ProxyRequest) {
	r.SetURL(f.upstream)
	// ReverseProxy drops what it cannot parse of a query; nothing here reads it.
	r.Out.Host, r.Out.URL.RawQuery = r.In.Host, r.In.URL.RawQuery
	in, out := r.In.Header, r.Out.Header
	if f.trustedProxies.has(r.In.RemoteAddr) {
		out["X-Forwarded-For"] = in["X-Forwarded-For"]
		r.SetXForwarded()
		for _, name := range [...]string{"X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded"} {
			if values := in[name]; values != nil {
				out[name] = values
			}
		}
	} else {
		r.SetXForwarded()
	}
	// The upstream is told what the guard decided, never what a stranger claimed.
	delete(out, httpguard.PriorityHeader)
	if priority := degrade.PriorityFrom(r.In.Context()); priority != degrade.Normal {
		out.Set(httpguard.PriorityHeader, priority.String())
	}
}

// RoundTrip holds the wait for a response to the rules' timeout. A deadline could
// not be lifted again for the body.
func (f *forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	if timeout := f.guard.Timeout(); timeout > 0 {
		ctx, cancel := context.WithCancelCause(r.Context()) // it ends with the request
		defer time.AfterFunc(timeout, func() {
			// A client that is still sending says nothing of the upstream.
			if body, ok := ctx.Value(uploadKey{}).(*upload); ok && body.interrupt() {
				cancel(errUpload)
			}
			cancel(context.DeadlineExceeded) // the first cause counts
		}).Stop()
		r = r.WithContext(ctx)
	}
	return f.transport.RoundTrip(r)
}

// fail answers a request that got no response. The guard judges by the status.
func (f *forwarder) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadGateway
	switch timed, _ := errors.AsType[net.Error](err); {
	case errors.Is(err, errUpload):
		status = http.StatusBadRequest
	case r.Context().Err() != nil:
		status = statusClientLeft
	case timed != nil && timed.Timeout():
		status = http.StatusGatewayTimeout
	}
	if status >= http.StatusInternalServerError {
		f.trouble.note("no response from the upstream", err)
	}
	w.WriteHeader(status)
}

// buffers spares each response a buffer of its own.
type buffers struct{ pool sync.Pool }

type buffer [32 << 10]byte

func (b *buffers) Get() []byte {
	if pooled, ok := b.pool.Get().(*buffer); ok {
		return pooled[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(used []byte) { b.pool.Put((*buffer)(used)) }
