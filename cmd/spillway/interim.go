package main

import (
	"maps"
	"net/http"
)

// headerKeeper puts back the proxy's own response headers, which ReverseProxy
// clears after it has passed on a 1xx response.
type headerKeeper struct {
	http.ResponseWriter
	own     http.Header
	cleared bool
}

func keepHeaders(w http.ResponseWriter) *headerKeeper {
	k := &headerKeeper{ResponseWriter: w}
	if h := w.Header(); len(h) > 0 {
		k.own = maps.Clone(h)
	}
	k.restore()
	return k
}

func (k *headerKeeper) restore() {
	h := k.ResponseWriter.Header()
	maps.Copy(h, k.own)
	h["Content-Type"] = nil // or the server would guess one where the upstream gave none
	k.cleared = false
}

func (k *headerKeeper) Header() http.Header {
	if k.cleared {
		k.restore()
	}
	return k.ResponseWriter.Header()
}

func (k *headerKeeper) WriteHeader(status int) {
	if k.cleared {
		k.restore()
	}
	k.ResponseWriter.WriteHeader(status)
	k.cleared = status < http.StatusOK
}

func (k *headerKeeper) Unwrap() http.ResponseWriter { return k.ResponseWriter }
