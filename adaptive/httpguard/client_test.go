package httpguard_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// base is a RoundTripper that needs no network, and so works under synctest.
type base func(*http.Request) (*http.Response, error)

func (b base) RoundTrip(r *http.Request) (*http.Response, error) { return b(r) }

// body notes whether it was closed.
type body struct {
	io.Reader
	closed bool
}

func (b *body) Close() error {
	b.closed = true
	return nil
}

// reply takes header names and values in turn.
func reply(status int, length int64, content func(*http.Request) io.Reader, header ...string) base {
	return func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, ContentLength: length, Body: &body{Reader: content(r)}, Header: request("/", header...).Header}, nil
	}
}

func short(status int, header ...string) base {
	return reply(status, 2, func(r *http.Request) io.Reader { return &drip{r.Context(), 0, 2} }, header...)
}

func hang(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

// drip gives a byte after each pause, and like a real body ends with its context.
type drip struct {
	ctx   context.Context
	pause time.Duration
	left  int
}

func dripping(pause time.Duration, n int) func(*http.Request) io.Reader {
	return func(r *http.Request) io.Reader { return &drip{r.Context(), pause, n} }
}

func (d *drip) Read(p []byte) (int, error) {
	if d.left--; d.left < 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(d.pause):
	case <-d.ctx.Done():
	}
	if err := d.ctx.Err(); err != nil {
		return 0, err
	}
	return copy(p, "x"), nil
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func get(ctx context.Context, url string) *http.Request {
	return must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
}

func post(ctx context.Context, url string, content io.Reader) *http.Request {
	if content == nil {
		content = strings.NewReader("order")
	}
	return must(http.NewRequestWithContext(ctx, http.MethodPost, url, content))
}

type result struct {
	status int
	body   string
	err    error
}

// call sends r and reads the whole response.
func call(t *testing.T, transport http.RoundTripper, r *http.Request) result {
	t.Helper()
	response, err := transport.RoundTrip(r)
	if err != nil {
		return result{err: err}
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return result{response.StatusCode, string(content), err}
}

// open sends r and leaves the body to the test, which may never close it.
func open(transport http.RoundTripper, r *http.Request) io.ReadCloser {
	return must(transport.RoundTrip(r)).Body //nolint:bodyclose // see above
}
