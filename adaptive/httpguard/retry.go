package httpguard

import (
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

func hasBody(r *http.Request) bool { return r.Body != nil && r.Body != http.NoBody }

// malformed reports whether net/http would not send the request, which any one
// user's text may cause. Only the wording tells these errors from a broken service.
func malformed(err error) bool {
	// net/http closes the connection when it gives up on writing a request, and
	// now and then reports its reader's error instead of the cause.
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "read" && errors.Is(op.Err, net.ErrClosed) {
		return true
	}
	return err != nil && slices.ContainsFunc([]string{
		"net/http: invalid header", "net/http: invalid trailer", "net/http: invalid method",
		"unsupported protocol scheme", "http: no Host in request URL",
		"net/http: can't write control character", "http: ContentLength=",
	}, func(text string) bool { return strings.Contains(err.Error(), text) })
}

// replayable reports whether sending r again, after an attempt that ended with
// err, can do no harm. The methods and headers are those that net/http replays.
func replayable(r *http.Request, err error) bool {
	if hasBody(r) && r.GetBody == nil || malformed(err) {
		return false
	}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	return r.Header.Get("Idempotency-Key") != "" || r.Header.Get("X-Idempotency-Key") != ""
}

// retryCause takes an error, or a response with a status of 400 or more.
func retryCause(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	return &pauseError{errorOf(response.StatusCode), retryAfter(response.Header)}
}

// pauseError is a status with the pause that its response asked for.
type pauseError struct {
	error
	pause time.Duration
}

func (e *pauseError) Unwrap() error             { return e.error }
func (e *pauseError) RetryAfter() time.Duration { return e.pause }

// retryAfter reads whole seconds or a date, and returns 0 for anything else.
func retryAfter(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if n, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(n, math.MaxInt32)) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The server's own clock is the one to subtract.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}

// discard drops a response, which may be nil. Reading a short body to its end
// saves the connection.
func discard(response *http.Response) {
	if response == nil {
		return
	}
	stalled := time.AfterFunc(bodyGrace, func() { _ = response.Body.Close() })
	_, _ = io.CopyN(io.Discard, response.Body, shortBody)
	if stalled.Stop() {
		_ = response.Body.Close()
	}
}
