package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// maxOverrideBytes has room for the longest guard name with every byte escaped.
const maxOverrideBytes = 4096

// auto, as a level or a breaker's state, ends an override.
const auto = "auto"

// override is the body of a POST.
type override struct {
	Level     string `json:"level"`
	Breaker   string `json:"breaker"`
	Guard     string `json:"guard"`
	Direction string `json:"direction"`
	For       string `json:"for"`
}

func (h *handler) serveOverride(w http.ResponseWriter, r *http.Request) {
	// No HTML form can send JSON, so requiring it also stops browsers that are
	// too old to say where a request comes from.
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case h.config.Authorize == nil:
		http.Error(w, "this page is read-only: it was set up without an authorizer", http.StatusForbidden)
		return
	case !h.config.Authorize(r):
		http.Error(w, "not authorized to override", http.StatusForbidden)
		return
	case mediaType != "application/json":
		http.Error(w, "Content-Type: want application/json", http.StatusUnsupportedMediaType)
		return
	}
	o, err := readOverride(http.MaxBytesReader(w, r.Body, maxOverrideBytes))
	if err == nil {
		err = o.apply(h.rt)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	h.rt.Config().Logger.WarnContext(r.Context(), "spillway override",
		"level", o.Level, "breaker", o.Breaker, "guard", o.Guard, "for", o.For, "from", r.RemoteAddr)
	w.WriteHeader(http.StatusNoContent)
}

func readOverride(body io.Reader) (override, error) {
	var o override
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&o); err != nil {
		return o, fmt.Errorf("want a JSON object of at most %d bytes: %w", maxOverrideBytes, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return o, errors.New("want one JSON object and nothing after it")
	}
	for _, word := range []*string{&o.Level, &o.Breaker, &o.Direction, &o.For} {
		*word = strings.ToLower(strings.TrimSpace(*word))
	}
	return o, nil
}

func (o override) apply(rt *adaptive.Runtime) error {
	if (o.Level == "") == (o.Breaker == "") {
		return errors.New(`want either "level" or "breaker"`)
	}
	var d time.Duration
	if cmp.Or(o.Level, o.Breaker) != auto {
		var err error
		if d, err = time.ParseDuration(o.For); err != nil || d <= 0 {
			return fmt.Errorf(`for: want how long the override lasts, such as "10m", not %.40q`, o.For)
		}
	}
	if o.Level != "" {
		return o.forceLevel(rt, d)
	}
	return o.forceBreaker(rt, d)
}

func (o override) forceLevel(rt *adaptive.Runtime, d time.Duration) error {
	if o.Guard != "" || o.Direction != "" {
		return errors.New(`level: it holds for the whole runtime, so leave out "guard" and "direction"`)
	}
	var level degrade.Level
	if o.Level != auto && (level.UnmarshalText([]byte(o.Level)) != nil || level > degrade.Severe) {
		return fmt.Errorf("level: want none, light, heavy, severe or auto, not %.40q", o.Level)
	}
	return rt.ForceLevel(level, d)
}

func (o override) forceBreaker(rt *adaptive.Runtime, d time.Duration) error {
	state := breaker.Closed
	switch o.Breaker {
	case "open":
		state = breaker.Open
	case "closed", auto:
	default:
		return fmt.Errorf("breaker: want open, closed or auto, not %.40q", o.Breaker)
	}
	return rt.ForceBreaker(o.Guard, cmp.Or(adaptive.Direction(o.Direction), adaptive.Outbound), state, d)
}
