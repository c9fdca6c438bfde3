package httpguard

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
)

// Transport sends through base the requests that guard admits. A nil base is
// [http.DefaultTransport]. A refusal is an error that matches
// [adaptive.ErrRejected]; any response is returned as it came.
//
// The policy's Timeout bounds each attempt up to the end of the body, or for an
// event stream or an upgrade up to the header. If the policy has retries, they
// apply to GET, HEAD, OPTIONS and TRACE, to requests with an Idempotency-Key, and
// to those that found no connection. A request with a body also needs GetBody.
//
// The context's priority travels in [PriorityHeader], and replaces any that the
// request has.
//
// All hosts share the guard and its breaker; see [PerHostTransport].
func Transport(guard *adaptive.Guard, base http.RoundTripper) http.RoundTripper {
	return newTransport(guard, base, false)
}

// PerHostTransport is [Transport] with a guard for each host, by
// [adaptive.Guard.For], so that calls to the others go on when one is down.
func PerHostTransport(guard *adaptive.Guard, base http.RoundTripper) http.RoundTripper {
	return newTransport(guard, base, true)
}

type transport struct {
	guard   *adaptive.Guard
	base    http.RoundTripper
	perHost bool
}

func newTransport(guard *adaptive.Guard, base http.RoundTripper, perHost bool) *transport {
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{guard, base, perHost}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, guard := r.Context(), t.guard
	if t.perHost {
		guard = guard.For(strings.ToLower(r.URL.Host))
	}
	req := adaptive.Request{Method: cmp.Or(r.Method, http.MethodGet), Path: cmp.Or(r.URL.Path, "/"), Header: (*headers)(r)}
	permit, verdict, err := guard.AcquireFor(ctx, req)
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	var kept *attempt
	defer func() { kept.resumeTimeout() }()
	body := r.Body
	for n := 1; ; n++ {
		a := &attempt{permit: permit, caller: ctx}
		response, err := a.send(t.base, a.prepare(r, body, verdict.Priority, guard.Timeout()))
		if err == nil {
			response.Request = r
		}
		if !guard.Retries() || err == nil && response.StatusCode < http.StatusBadRequest || !replayable(r, err) {
			return response, err
		}
		// If the retry cannot be made, the caller learns more from the last answer,
		// whose body must then have outlived the pause.
		kept = a.pauseTimeout()
		if !guard.Retry(ctx, n, retryCause(response, err)) {
			return response, err
		}
		var stopped error
		if permit, verdict, stopped = guard.AcquireFor(ctx, req); stopped != nil {
			return response, err
		}
		if hasBody(r) {
			if body, stopped = r.GetBody(); stopped != nil {
				permit.Release()
				return response, err
			}
		}
		kept = nil
		discard(response)
	}
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach the base.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// relabelled reports whether the header has to change. Normal goes unsaid. A
// value already there may be a stranger's, passed on by a proxy.
func relabelled(header http.Header, priority degrade.Priority) bool {
	return priority != degrade.Normal || header[PriorityHeader] != nil
}

// withPriority returns header, or a copy if it has to change.
func withPriority(header http.Header, priority degrade.Priority) http.Header {
	if !relabelled(header, priority) {
		return header
	}
	if header = header.Clone(); header == nil {
		header = http.Header{}
	}
	delete(header, PriorityHeader)
	if priority != degrade.Normal {
		header.Set(PriorityHeader, priority.String())
	}
	return header
}
