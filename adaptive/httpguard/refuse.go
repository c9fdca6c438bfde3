package httpguard

import (
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/spillway-go/spillway/adaptive"
)

func (h *handler) refuse(w http.ResponseWriter, r *http.Request, guard *adaptive.Guard, err error, quota adaptive.QuotaStatus) {
	why, _ := errors.AsType[*adaptive.Rejection](err)
	status, wait := http.StatusServiceUnavailable, why.RetryAfter
	if why.Reason == adaptive.ReasonQuota {
		status = http.StatusTooManyRequests
		if quota.RetryAfter > 0 {
			wait = quota.RetryAfter // exact, where the Rejection's is rounded
		}
		setRateLimit(w, quota)
	} else if h.config.Fallback != nil && why.Reason != adaptive.ReasonCanceled {
		if fallback := h.config.Fallback(r); fallback != nil {
			guard.Degraded()
			setHeaders(w, "Cache-Control", "no-store", DegradedHeader, why.Reason.String())
			fallback.ServeHTTP(w, r)
			return
		}
	}
	retryAfter := strconv.FormatInt(max(seconds(wait), 1), 10)
	if status == http.StatusTooManyRequests {
		setHeaders(w, "Cache-Control", "no-store", "Retry-After", retryAfter, RefusedHeader, why.Reason.String())
	} else {
		setHeaders(w, "Cache-Control", "no-store", "Retry-After", retryAfter)
	}
	if h.config.Refuse != nil {
		h.config.Refuse(w, r, status, why)
		return
	}
	// With no body, a client keeps its connection even if it reads nothing.
	w.WriteHeader(status)
}

// setHeaders takes canonical names and their values in turn. All the values
// share one allocation.
func setHeaders(w http.ResponseWriter, fields ...string) {
	header := w.Header()
	for ; len(fields) > 0; fields = fields[2:] {
		header[fields[0]] = fields[1:2:2]
	}
}

// seconds rounds up, and stays within what clients parse into 32 bits.
func seconds(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return min(int64((d-1)/time.Second)+1, math.MaxInt32)
}

// setRateLimit describes the quota, if there is one, in the fields of the IETF
// draft "RateLimit header fields for HTTP".
func setRateLimit(w http.ResponseWriter, quota adaptive.QuotaStatus) {
	if quota.Name == "" {
		return
	}
	// A window is whole seconds, so 5 in 100 ms is told as 50 in 1 s.
	count, window := int64(quota.Rate.Count), max(seconds(quota.Rate.Per), 1)
	if whole := time.Duration(window) * time.Second; whole != quota.Rate.Per {
		count = int64(min(float64(count)*float64(whole)/float64(quota.Rate.Per), maxFieldInteger))
	}
	reset := quota.Reset
	if quota.RetryAfter > 0 {
		reset = quota.RetryAfter // the two headers must not disagree
	}

	text := appendFieldString(make([]byte, 0, 192), quota.Name)
	text = appendParameter(appendParameter(text, ";q=", count), ";w=", window)
	split := len(text)
	text = appendFieldString(text, quota.Name)
	text = appendParameter(appendParameter(text, ";r=", int64(quota.Remaining)), ";t=", seconds(reset))

	header, both := w.Header(), string(text)
	values := []string{both[:split], both[split:]}
	for i, name := range [...]string{"Ratelimit-Policy", "Ratelimit"} {
		if outer := header[name]; outer != nil {
			header[name] = append(outer, values[i]) // both fields are lists
		} else {
			header[name] = values[i : i+1 : i+1]
		}
	}
}

// maxFieldInteger is the largest integer of a structured field.
const maxFieldInteger = 999_999_999_999_999

func appendParameter(text []byte, key string, value int64) []byte {
	return strconv.AppendInt(append(text, key...), min(max(value, 0), maxFieldInteger), 10)
}

// appendFieldString writes a structured field's string. That holds only
// printable ASCII, so other bytes are percent-encoded.
func appendFieldString(text []byte, s string) []byte {
	const hex = "0123456789ABCDEF"
	text = append(text, '"')
	for _, b := range []byte(s) {
		switch {
		case b == '"' || b == '\\':
			text = append(text, '\\', b)
		case b < ' ' || b > '~':
			text = append(text, '%', hex[b>>4], hex[b&15])
		default:
			text = append(text, b)
		}
	}
	return append(text, '"')
}
