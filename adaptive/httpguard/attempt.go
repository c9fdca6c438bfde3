package httpguard

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
)

const (
	// bodyGrace is how long after the header a call waits for its body to end.
	// An ordinary body follows within a round trip inside a data centre; this is
	// also the most that a stream or a forgotten body adds to a latency.
	bodyGrace = 20 * time.Millisecond
	// shortBody is the most bytes that are no download: the time that so few take
	// is the service's, not the network's.
	shortBody = 64 << 10
)

// attempt is one try of an outbound request, and then its response's body.
type attempt struct {
	caller context.Context

	// Set only with a timeout. A deadline could not be lifted for a stream.
	cancel   context.CancelCauseFunc
	timeout  *time.Timer
	timedOut atomic.Bool
	began    time.Time
	left     time.Duration

	uploading, uploadFailed atomic.Bool // uploading: the base waits for the request's body

	body             io.ReadCloser
	short            bool // the declared length is at most shortBody
	reading, started atomic.Bool

	mu     sync.Mutex
	permit adaptive.Permit
	grace  *time.Timer // nil unless the permit waits for the body
}

// prepare returns the request to send: a copy, unless r will do as it is.
func (a *attempt) prepare(r *http.Request, body io.ReadCloser, priority degrade.Priority, timeout time.Duration) *http.Request {
	if timeout == 0 && !hasBody(r) && !relabelled(r.Header, priority) {
		return r
	}
	ctx := a.caller
	if timeout > 0 {
		ctx, a.cancel = context.WithCancelCause(ctx)
		a.began, a.left = time.Now(), timeout
		a.timeout = time.AfterFunc(timeout, func() {
			if a.uploading.Load() {
				a.uploadFailed.Store(true)
			}
			a.timedOut.Store(true)
			a.cancel(context.DeadlineExceeded)
		})
	}
	out := r.WithContext(ctx)
	out.Header, out.Body = withPriority(r.Header, priority), body
	if hasBody(r) && r.GetBody == nil {
		out.Body = &upload{ReadCloser: body, attempt: a}
	}
	return out
}

// pauseTimeout stops the clock. It returns a, or nil if no clock was running.
func (a *attempt) pauseTimeout() *attempt {
	if a.timeout == nil || !a.timeout.Stop() {
		return nil
	}
	a.left -= time.Since(a.began)
	return a
}

func (a *attempt) resumeTimeout() {
	if a != nil {
		a.timeout.Reset(a.left)
	}
}

// upload notices when a streamed request body fails or stalls, which is no
// fault of the dependency's.
type upload struct {
	io.ReadCloser
	attempt *attempt
	dropped atomic.Bool // the base closed it while the caller still waited
}

// Close is how HTTP/2 interrupts a Read when the dependency breaks off.
func (u *upload) Close() error {
	u.dropped.Store(u.attempt.caller.Err() == nil)
	return u.ReadCloser.Close()
}

func (u *upload) Read(p []byte) (int, error) {
	u.attempt.uploading.Store(true)
	defer u.attempt.uploading.Store(false)
	n, err := u.ReadCloser.Read(p)
	if err != nil && err != io.EOF && !u.dropped.Load() {
		u.attempt.uploadFailed.Store(true)
	}
	return n, err
}

func (a *attempt) send(base http.RoundTripper, r *http.Request) (*http.Response, error) {
	returned := false
	defer func() {
		if !returned {
			a.finish(errPanic)
		}
	}()
	response, err := base.RoundTrip(r)
	if err != nil {
		response, err = nil, a.fail(err)
	} else {
		a.receive(response)
	}
	returned = true
	return response, err
}

// receive ends the call if the header tells enough, and otherwise leaves that
// to the body.
func (a *attempt) receive(response *http.Response) {
	status := errorOf(response.StatusCode)
	if overQuota(response.StatusCode, response.Header) {
		status = errCallers
	}
	if response.Body == nil {
		response.Body = http.NoBody // as http.Client allows of a RoundTripper
	}
	// The body of a 101 is the connection, and has to stay writable.
	if response.Body == http.NoBody || response.StatusCode == http.StatusSwitchingProtocols {
		a.finish(status)
		return
	}
	a.body, response.Body = response.Body, a
	a.short = response.ContentLength >= 0 && response.ContentLength <= shortBody
	switch {
	case status == nil && isEventStream(response.Header):
		a.end(nil)
		if a.timeout != nil {
			a.timeout.Stop()
		}
	case status != nil || response.ContentLength > shortBody:
		a.end(status)
	default:
		a.mu.Lock()
		defer a.mu.Unlock()
		a.grace = time.AfterFunc(bodyGrace, a.graceOver)
	}
}

// graceOver takes the call for a success, unless the caller is waiting for a
// body that is overdue: a short one, or under a timeout one that has not begun.
func (a *attempt) graceOver() {
	if !a.reading.Load() || !a.short && (a.timeout == nil || a.started.Load()) {
		a.end(nil)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grace != nil {
		a.grace.Reset(bodyGrace)
	}
}

func (a *attempt) Read(p []byte) (int, error) {
	a.reading.Store(true)
	n, err := a.body.Read(p)
	a.started.Store(true)
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is an error to the caller too
		a.finish(nil)
	} else if err != nil {
		err = a.fail(err)
	}
	a.reading.Store(false)
	return n, err
}

func (a *attempt) Close() error {
	a.end(nil) // before a Read under way fails for it
	defer a.finish(nil)
	return a.body.Close()
}

// fail ends the attempt with an error from the base, and returns the one for the
// caller. The base words the end of a context in many ways.
func (a *attempt) fail(err error) error {
	deadline, bounded := a.caller.Deadline()
	verdict := err
	switch {
	case a.timedOut.Load():
		verdict, err = context.DeadlineExceeded, context.DeadlineExceeded
	case bounded && !time.Now().Before(deadline):
		verdict = context.DeadlineExceeded
	case a.caller.Err() != nil:
		verdict = a.caller.Err()
	}
	if a.uploadFailed.Load() || malformed(err) {
		verdict = errCallers
	}
	a.finish(verdict)
	return err
}

// errCallers ends a permit with no verdict.
var errCallers = errors.New("httpguard: the trouble is the caller's own")

// finish ends the permit and frees the timeout.
func (a *attempt) finish(verdict error) {
	a.end(verdict)
	if a.timeout != nil {
		a.timeout.Stop()
		a.cancel(nil)
	}
}

// end ends the permit. Only the first call counts.
func (a *attempt) end(verdict error) {
	a.mu.Lock()
	permit := a.permit
	a.permit = adaptive.Permit{}
	if a.grace != nil {
		a.grace.Stop()
		a.grace = nil
	}
	a.mu.Unlock()
	defer permit.Release()
	if !errors.Is(verdict, errCallers) {
		permit.Done(verdict)
	}
}
