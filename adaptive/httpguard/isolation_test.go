package httpguard_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
)

// These tests show that what one user sends does not get the others refused.

// direct calls a handler with no network between.
func direct(h http.Handler) base {
	return func(r *http.Request) (*http.Response, error) { return serve(h, r).Result(), nil }
}

func TestOneUsersQuotaDoesNotThrottleASharedClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := must(adaptive.New(adaptive.Config{Logger: slog.New(slog.DiscardHandler)}))
		defer rt.Close()
		server := httpguard.Handler(inbound(t, quota("header:X-User", perMinute(600))), hello(), httpguard.Config{})
		transport := httpguard.Transport(rt.Outbound("shared"), direct(server))
		served := 0
		for i := range 5000 {
			time.Sleep(2 * time.Millisecond)
			r, modest := get(t.Context(), mock), i%10 == 0
			if r.Header.Set("X-User", "greedy"); modest {
				r.Header.Set("X-User", "modest")
			}
			if call(t, transport, r).status == http.StatusOK && modest {
				served++
			}
		}
		equal(t, "the modest user's calls served", served, 500)
	})
}

func TestAQuotasRefusalIsNoVerdictButIsRetried(t *testing.T) {
	marked := short(429, httpguard.RefusedHeader, "quota")
	synctest.Test(t, func(t *testing.T) {
		g := outbound(t, retrying())
		equal(t, "status", call(t, httpguard.Transport(g, firstThenOK(marked, new([]string))), get(t.Context(), mock)).status, 200)
		ended(t, g, adaptive.NoVerdict, adaptive.Success)
	})

	g := outbound(t, adaptive.Policy{})
	call(t, httpguard.Transport(g, short(429)), get(t.Context(), mock))
	ended(t, g, adaptive.Overload)

	g = inbound(t, adaptive.Policy{})
	serve(guarded(g, func(w http.ResponseWriter, _ *http.Request) { // as a proxy passes it on
		w.Header().Set(httpguard.RefusedHeader, "quota")
		w.WriteHeader(http.StatusTooManyRequests)
	}), request("/"))
	ended(t, g, adaptive.NoVerdict)
}

func TestAStalledUploadSaysNothingOfTheService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := outbound(t, adaptive.Policy{Timeout: time.Second})
		transport := httpguard.Transport(g, base(func(r *http.Request) (*http.Response, error) {
			must(io.ReadAll(r.Body))
			return hang(r)
		}))
		for _, stall := range []time.Duration{time.Minute, 0} {
			content, sender := io.Pipe()
			time.AfterFunc(stall, func() { _ = sender.Close() })
			equal(t, "error", call(t, transport, post(t.Context(), mock, content)).err, context.DeadlineExceeded)
		}
		ended(t, g, adaptive.NoVerdict, adaptive.Overload)
	})
}

func TestADependencyThatBreaksOffAnUploadHasFailed(t *testing.T) {
	g := outbound(t, adaptive.Policy{})
	content, _ := io.Pipe()
	call(t, httpguard.Transport(g, base(func(r *http.Request) (*http.Response, error) {
		_ = r.Body.Close() // as HTTP/2 does when the stream is reset
		_, _ = io.ReadAll(r.Body)
		return nil, io.ErrUnexpectedEOF
	})), post(t.Context(), mock, content))
	ended(t, g, adaptive.Failure)
}

func TestARequestThatCannotBeSentSaysNothingOfTheService(t *testing.T) {
	server := start(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	for name, spoil := range map[string]func(*http.Request){
		"header value": func(r *http.Request) { r.Header.Set("X-User", "ann\n") },
		"header name":  func(r *http.Request) { r.Header.Set("X User", "ann") },
		"trailer":      func(r *http.Request) { r.Trailer = http.Header{"Sum": {"\n"}} },
		"method":       func(r *http.Request) { r.Method = "G T" },
		"scheme":       func(r *http.Request) { r.URL.Scheme = "htp" },
		"no host":      func(r *http.Request) { r.URL.Host = "" },
		"query":        func(r *http.Request) { r.URL.RawQuery = "q=\n" },
		"length":       func(r *http.Request) { r.Body, r.ContentLength = io.NopCloser(strings.NewReader("x")), 2 },
	} {
		t.Run(name, func(t *testing.T) {
			g, r := outbound(t, retrying()), get(t.Context(), server.URL)
			spoil(r)
			equal(t, "failed", call(t, httpguard.Transport(g, server.Client().Transport), r).err != nil, true)
			ended(t, g, adaptive.NoVerdict)
		})
	}
}
