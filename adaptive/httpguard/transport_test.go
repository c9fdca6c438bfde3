package httpguard_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// mock is never dialled: only the bases of these tests see it.
const mock = "http://mock.test/"

func TestTransportJudgesCalls(t *testing.T) {
	truncated := func(*http.Request) io.Reader { return iotest.ErrReader(io.ErrUnexpectedEOF) }
	for name, c := range map[string]struct {
		base    base
		want    result
		outcome adaptive.Outcome
	}{
		"200": {short(200), result{200, "xx", nil}, adaptive.Success},
		"404": {short(404), result{404, "xx", nil}, adaptive.Success},
		"500": {short(500), result{500, "xx", nil}, adaptive.Failure},
		"503": {short(503), result{503, "xx", nil}, adaptive.Overload},
		"no body": {func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusNoContent}, nil
		}, result{status: 204}, adaptive.Success},
		"error":           {func(*http.Request) (*http.Response, error) { return nil, io.EOF }, result{err: io.EOF}, adaptive.Failure},
		"truncated":       {reply(200, -1, truncated), result{200, "", io.ErrUnexpectedEOF}, adaptive.Failure},
		"hangs":           {hang, result{err: context.DeadlineExceeded}, adaptive.Overload},
		"short stalls":    {reply(200, 2, dripping(710*time.Millisecond, 2)), result{200, "x", context.DeadlineExceeded}, adaptive.Overload},
		"never begins":    {reply(200, -1, dripping(time.Minute, 1)), result{200, "", context.DeadlineExceeded}, adaptive.Overload},
		"download is cut": {reply(200, 1<<20, dripping(700*time.Millisecond, 1<<20)), result{200, "x", context.DeadlineExceeded}, adaptive.Success},
		"events go on":    {reply(200, -1, dripping(time.Minute, 2), "Content-Type", "text/event-stream"), result{200, "xx", nil}, adaptive.Success},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := outbound(t, adaptive.Policy{Timeout: time.Second})
				equal(t, "result", call(t, httpguard.Transport(g, c.base), get(t.Context(), mock)), c.want)
				ended(t, g, c.outcome)
			})
		})
	}
}

func TestRefusalClosesTheRequestBody(t *testing.T) {
	content := &body{Reader: endless{}}
	got := call(t, httpguard.Transport(outbound(t, refuseAll()), base(hang)), post(t.Context(), mock, content))
	equal(t, "refused", errors.Is(got.err, adaptive.ErrRejected), true)
	equal(t, "closed", content.closed, true)
}

func TestCallEndsWithItsBody(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser){
		"EOF":          func(b io.ReadCloser) { must(io.ReadAll(b)) },
		"closed twice": func(b io.ReadCloser) { _, _ = b.Close(), b.Close() },
		"forgotten":    func(io.ReadCloser) { time.Sleep(21 * time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g := outbound(t, oneSlot())
				content := open(httpguard.Transport(g, short(200)), get(t.Context(), mock))
				equal(t, "in flight", g.Stats().InFlight, 1)
				end(content)
				ended(t, g, adaptive.Success)
			})
		})
	}
}

func TestForgottenBodiesDoNotWedgeTheGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := outbound(t, adaptive.Policy{MaxConcurrency: 1})
		for range 100 {
			open(httpguard.Transport(g, short(200)), get(t.Context(), mock))
		}
		time.Sleep(time.Minute)
		ended(t, g, slices.Repeat([]adaptive.Outcome{adaptive.Success}, 100)...)
		latency := g.Stats().Latency
		equal(t, "quick", latency.Quantile(1) < 30*time.Millisecond, true)
	})
}

func TestLongBodiesAreNotSlowCalls(t *testing.T) {
	for _, length := range []int64{-1, 1 << 20} {
		synctest.Test(t, func(t *testing.T) {
			g := outbound(t, oneSlot())
			time.AfterFunc(time.Second, func() { ended(t, g, adaptive.Success) })
			got := call(t, httpguard.Transport(g, reply(200, length, dripping(time.Minute, 3))), get(t.Context(), mock))
			equal(t, "result", got, result{200, "xxx", nil})
			equal(t, "quick", g.Stats().Latency.Sum < 0.03, true)
		})
	}
}

func TestCallersOwnTroubleIsNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := outbound(t, adaptive.Policy{})
		ctx, cancel := context.WithCancelCause(t.Context())
		call(t, httpguard.Transport(g, base(func(r *http.Request) (*http.Response, error) {
			cancel(io.ErrNoProgress)
			return nil, context.Cause(r.Context()) // as http.Transport does
		})), get(ctx, mock))
		ended(t, g, adaptive.NoVerdict)
	})

	g := outbound(t, adaptive.Policy{})
	server := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	got := call(t, httpguard.Transport(g, nil), post(t.Context(), server.URL, iotest.ErrReader(io.ErrNoProgress)))
	equal(t, "the upload failed", got.err != nil, true)
	ended(t, g, adaptive.NoVerdict)
}

func TestTimeoutsAgainstARealServer(t *testing.T) {
	server := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	g := outbound(t, adaptive.Policy{Timeout: 20 * time.Millisecond})
	got := call(t, httpguard.Transport(g, nil), get(t.Context(), server.URL))
	equal(t, "error", got.err, context.DeadlineExceeded)
	ended(t, g, adaptive.Overload)
}

func TestBasePanicLosesNoSlot(t *testing.T) {
	g := outbound(t, oneSlot())
	defer func() {
		equal(t, "panic", recover(), "boom")
		ended(t, g, adaptive.Failure)
	}()
	call(t, httpguard.Transport(g, base(func(*http.Request) (*http.Response, error) { panic("boom") })), get(t.Context(), mock))
}

func TestOneHostDownLeavesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := httpguard.PerHostTransport(outbound(t, adaptive.Policy{}), base(func(r *http.Request) (*http.Response, error) {
			if r.URL.Host == "up.test" {
				return short(200)(r)
			}
			return nil, io.EOF
		}))
		for range 50 {
			call(t, transport, get(t.Context(), "http://down.test/"))
		}
		equal(t, "open", errors.Is(call(t, transport, get(t.Context(), "http://DOWN.test/")).err, breaker.ErrOpen), true)
		equal(t, "the other", call(t, transport, get(t.Context(), "http://up.test/")).status, 200)
	})
}

func TestPriorityTravels(t *testing.T) {
	server := start(t, httpguard.Handler(inbound(t, adaptive.Policy{}), echoPriority(), httpguard.Config{TrustedCallers: prefixes("127.0.0.0/8", "::1/128")}))
	transport := httpguard.Transport(outbound(t, adaptive.Policy{}), nil)
	for p := degrade.Background; p <= degrade.Critical; p++ {
		for _, claim := range []string{"", "critical"} {
			r := get(degrade.WithPriority(t.Context(), p), server.URL)
			if claim != "" {
				r.Header.Set(httpguard.PriorityHeader, claim)
			}
			equal(t, "received", call(t, transport, r).body, p.String())
			equal(t, "the caller's header", r.Header.Get(httpguard.PriorityHeader), claim)
		}
	}
}

func TestOutboundQuotasSeeTheRequest(t *testing.T) {
	policy := quota("header:Authorization", perHour(1))
	policy.Quotas[0].Routes = []string{"GET /{$}"}
	transport := httpguard.Transport(outbound(t, policy), short(200))
	var refused strings.Builder
	for _, token := range []string{"a", "b", "a"} {
		r := get(t.Context(), "http://mock.test")
		r.Header.Set("Authorization", token)
		if call(t, transport, r).err != nil {
			refused.WriteString(token)
		}
	}
	equal(t, "refused", refused.String(), "a")
}

type idler struct {
	base
	closed bool
}

func (i *idler) CloseIdleConnections() { i.closed = true }

func TestCloseIdleConnectionsReachesTheBase(t *testing.T) {
	beneath := new(idler)
	(&http.Client{Transport: httpguard.Transport(outbound(t, adaptive.Policy{}), beneath)}).CloseIdleConnections()
	equal(t, "closed", beneath.closed, true)
}
