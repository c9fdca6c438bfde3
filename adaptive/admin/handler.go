package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	"github.com/spillway-go/spillway/adaptive"
)

// Config describes a [Handler]. The zero value gives a read-only page.
type Config struct {
	// Authorize reports whether a request may force a breaker or a level. It
	// should check a credential; the page sends a token that the operator types
	// as "Authorization: Bearer TOKEN". It is not asked about reading: to restrict
	// that, wrap the handler. Default: nobody may.
	Authorize func(*http.Request) bool
}

type handler struct {
	rt      *adaptive.Runtime
	config  Config
	page    page
	origins http.CrossOriginProtection
	// reading lets one snapshot be taken at a time, so that a crowd of viewers
	// costs a struggling process no more than one core and one snapshot's memory.
	reading sync.Mutex
}

// Handler returns the status page of rt. It starts no goroutine, and costs
// nothing while nobody is looking.
func Handler(rt *adaptive.Runtime, config Config) http.Handler {
	return &handler{rt: rt, config: config, page: newPage()}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", h.page.policy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	switch {
	case h.crossSite(r):
		http.Error(w, "cross-site requests are refused", http.StatusForbidden)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.serveRead(w, r)
	case r.Method == http.MethodPost:
		h.serveOverride(w, r)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		http.Error(w, "want GET, HEAD or POST", http.StatusMethodNotAllowed)
	}
}

// crossSite lets through one thing that another site can cause: following a
// link to the page, as from an alert.
func (h *handler) crossSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	foreign := site == "cross-site" || site == "same-site"
	return foreign && r.Header.Get("Sec-Fetch-Dest") != "document" || h.origins.Check(r) != nil
}

func (h *handler) serveRead(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	switch format := query.Get("format"); format {
	case "":
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(h.page.html) // fails only if the client has gone
	case "json":
		want, err := parseSelection(query)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		body, err := json.Marshal(h.status(want))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // likewise
	default:
		http.Error(w, fmt.Sprintf("format: want json or nothing, not %.40q", format), http.StatusBadRequest)
	}
}

func (h *handler) status(want selection) status {
	h.reading.Lock()
	defer h.reading.Unlock()
	s := newStatus(h.rt.Stats(), h.rt.Events(), want)
	s.Writable = h.config.Authorize != nil
	return s
}
