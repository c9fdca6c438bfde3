package main

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	headerTimeout = 10 * time.Second
	// idleTimeout is longer than a load balancer's usual minute, so that the
	// balancer is the one to close an idle connection.
	idleTimeout = 2 * time.Minute
)

// server is an HTTP server that drops clients who stall. It has no bound on a
// whole request or response, which would cut downloads and streams.
type server struct {
	addr   net.Addr
	failed <-chan error

	http     http.Server
	abort    context.CancelFunc
	upgrades sync.WaitGroup // Shutdown knows nothing of hijacked connections
}

func listen(address string, patience time.Duration, trouble *troubleLog, next http.Handler) (*server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, abort := context.WithCancel(context.Background())
	failed := make(chan error, 1)
	s := &server{addr: listener.Addr(), failed: failed, abort: abort}
	s.http = http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog:    log.New(trouble, "", 0),
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header["Upgrade"] != nil {
				s.upgrades.Add(1)
				defer s.upgrades.Done()
			}
			if r.ContentLength != 0 { // the server reads the body of a refused request too
				_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // a read reports a closed connection
			}
			next.ServeHTTP(w, r)
		}),
	}
	go func() { failed <- s.http.Serve(impatientListener{listener, patience}) }()
	return s, nil
}

// drain stops accepting, and reports whether all requests ended within timeout.
func (s *server) drain(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		return false
	}
	stillOpen := context.AfterFunc(ctx, s.abort)
	s.upgrades.Wait()
	return stillOpen()
}

func (s *server) close() {
	s.abort()
	s.http.Close()
}

type impatientListener struct {
	net.Listener
	patience time.Duration
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &impatientConn{conn.(*net.TCPConn), l.patience}, nil
}

// impatientConn fails a write to a client who has stopped reading, and would
// otherwise keep its slot for ever.
type impatientConn struct {
	*net.TCPConn
	patience time.Duration
}

func (c *impatientConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.TCPConn.Write(p)
}

// ReadFrom hides the TCPConn's, which would write under a stale deadline.
func (c *impatientConn) ReadFrom(r io.Reader) (int64, error) {
	return io.Copy(struct{ io.Writer }{c}, r)
}
