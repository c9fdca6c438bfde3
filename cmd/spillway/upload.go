package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

var errUpload = errors.New("reading the request's body")

// uploadKey finds a request's upload in its context, since ReverseProxy wraps the body.
type uploadKey struct{}

// upload is a request's body. Its client may be slow, but may not stall.
type upload struct {
	io.ReadCloser
	client   *http.ResponseController
	patience time.Duration
	reading  atomic.Bool
	complete bool // only Read touches it

	mu    sync.Mutex
	ended bool // the connection's deadline is then the server's again
}

func (u *upload) Read(p []byte) (int, error) {
	// The transport reads once more after the last byte. By then the response may
	// have begun and the server closed the body, and an error would cut the response.
	if u.complete {
		return 0, io.EOF
	}
	u.mu.Lock()
	if !u.ended {
		_ = u.client.SetReadDeadline(time.Now().Add(u.patience)) // the read reports a closed connection
	}
	u.mu.Unlock()
	u.reading.Store(true)
	n, err := u.ReadCloser.Read(p)
	u.reading.Store(false)
	if err != nil {
		u.end()
		if u.complete = errors.Is(err, io.EOF); !u.complete {
			err = fmt.Errorf("%w: %w", errUpload, err)
		}
	}
	return n, err
}

func (u *upload) end() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
}

// interrupt fails a Read that is waiting for the client, and reports whether there was one.
func (u *upload) interrupt() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended || !u.reading.Load() {
		return false
	}
	u.ended = true
	_ = u.client.SetReadDeadline(time.Now()) // the read reports a closed connection
	return true
}
