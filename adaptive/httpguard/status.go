package httpguard

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/spillway-go/spillway/adaptive"
)

// StatusError is a response's status of 400 or more, as [adaptive.Policy.Classify]
// sees it; find it with [errors.AsType]. Lower statuses are always successes.
// A transport never returns it: its caller gets the response.
type StatusError int

func (s StatusError) Error() string {
	return strings.TrimSpace("HTTP " + strconv.Itoa(int(s)) + " " + http.StatusText(int(s)))
}

// Outcome is the default judgement: 429, 503 and 504 are [adaptive.Overload],
// others from 500 up are [adaptive.Failure], and the rest [adaptive.Success].
func (s StatusError) Outcome() adaptive.Outcome {
	switch {
	case s == http.StatusTooManyRequests, s == http.StatusServiceUnavailable, s == http.StatusGatewayTimeout:
		return adaptive.Overload
	case s >= http.StatusInternalServerError:
		return adaptive.Failure
	}
	return adaptive.Success
}

// statusErrors holds 400 to 599 as interface values, each of which would
// otherwise be an allocation. It is never written again.
var statusErrors = func() (errs [200]error) {
	for i := range errs {
		errs[i] = StatusError(http.StatusBadRequest + i)
	}
	return errs
}()

// errorOf returns nil for a status below 400.
func errorOf(status int) error {
	switch i := status - http.StatusBadRequest; {
	case i < 0:
		return nil
	case i < len(statusErrors):
		return statusErrors[i]
	}
	return StatusError(status)
}

// overQuota reports whether a response refuses only its own caller. Taken for
// overload, one user's excess would get all who share a guard throttled.
func overQuota(status int, h http.Header) bool {
	return status == http.StatusTooManyRequests && h.Get(RefusedHeader) == adaptive.ReasonQuota.String()
}

func isEventStream(h http.Header) bool {
	mediaType, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}
