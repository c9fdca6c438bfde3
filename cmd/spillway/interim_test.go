package main

import (
	"io"
	"net/http"
	"testing"
)

func TestInterimResponsesLeaveTheProxysHeaders(t *testing.T) {
	t.Parallel()
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusEarlyHints)
		if r.URL.Path == "/broken" {
			panic(http.ErrAbortHandler)
		}
		w.Header().Del("Link")
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
	}, static("quotas: [{name: all, rate: 100/h}]"))
	for path, status := range map[string]int{"/": http.StatusOK, "/broken": http.StatusBadGateway} {
		got := get(p.url + path)
		wantStatus(t, got, status)
		if h := got.header; len(h.Values("RateLimit")) != 1 || h["Content-Type"] != nil || h["Link"] != nil {
			t.Errorf("%s: got %v, want one RateLimit, and no Content-Type or Link", path, h)
		}
	}
}
