package storm

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"
)

// The headers that carry a Request.
const (
	CriticalHeader = "X-Critical" // present on critical requests
	TenantHeader   = "X-Tenant"
	stormHeader    = "X-Storm"
)

// Path is where the route is served.
func (r Route) Path() string {
	return [...]string{Main: "/main", Slow: "/slow", Bystander: "/bystander"}[r]
}

// ServeHTTP does the work of the request that the generator sent.
func (w *Workload) ServeHTTP(rw http.ResponseWriter, hr *http.Request) {
	r := Request{Storm: hr.Header[stormHeader] != nil}
	switch hr.URL.Path {
	case Slow.Path():
		r.Route = Slow
	case Bystander.Path():
		r.Route = Bystander
	}
	switch err := w.Do(hr.Context(), r); {
	case errors.Is(err, errOutOfMemory):
		rw.WriteHeader(http.StatusInternalServerError)
	case err != nil:
		rw.WriteHeader(http.StatusGatewayTimeout)
	}
}

// httpClient speaks just enough HTTP/1.1 to call a Go server. It allocates only
// to connect, since every cycle it uses is taken from the server under test.
type httpClient struct {
	addr   string
	fresh  bool // a connection per request
	secure bool
	conn   net.Conn
	in     *bufio.Reader
	out    []byte
}

// NewHTTPClient returns a keep-alive HTTP/1.1 client for the server at addr.
func NewHTTPClient(addr string, s Scenario) Client {
	return &httpClient{addr: addr, fresh: s.FreshConn, secure: s.Protocol != Plain, in: bufio.NewReaderSize(nil, 1024)}
}

func (c *httpClient) Do(r Request, deadline time.Time) Outcome {
	if c.conn == nil {
		dialer := net.Dialer{Deadline: deadline, KeepAlive: -1}
		conn, err := dialer.Dial("tcp", c.addr)
		if err != nil {
			return lateOr(Unsent, err)
		}
		if c.secure {
			conn = tls.Client(conn, clientTLS()) // the first write shakes hands
		}
		c.conn = conn
		c.in.Reset(conn)
	}
	status, keep, err := c.roundTrip(r, deadline)
	if !keep {
		c.Close()
	}
	if err != nil {
		return lateOr(Failed, err)
	}
	return outcomeOf(status)
}

func outcomeOf(status int) Outcome {
	switch status {
	case http.StatusOK:
		return Served
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		return Refused
	}
	return Failed
}

func lateOr(other Outcome, err error) Outcome {
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return Late
	}
	return other
}

func (c *httpClient) Close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *httpClient) roundTrip(r Request, deadline time.Time) (status int, keep bool, err error) {
	b := append(c.out[:0], "GET "...)
	b = append(b, r.Route.Path()...)
	b = append(b, " HTTP/1.1\r\nHost: storm\r\n"...)
	if r.Storm {
		b = append(b, stormHeader+": 1\r\n"...)
	}
	if r.Critical {
		b = append(b, CriticalHeader+": 1\r\n"...)
	}
	if r.Tenant > 0 {
		b = append(b, TenantHeader+": "...)
		b = append(strconv.AppendInt(b, int64(r.Tenant), 10), "\r\n"...)
	}
	if c.fresh {
		b = append(b, "Connection: close\r\n"...)
	}
	c.out = append(b, "\r\n"...)

	if err := c.conn.SetDeadline(deadline); err != nil {
		return 0, false, err
	}
	if _, err := c.conn.Write(c.out); err != nil {
		return 0, false, err
	}
	return readResponse(c.in)
}

var errMalformed = errors.New("malformed response")

// readResponse consumes one response, and reports whether another may follow.
func readResponse(in *bufio.Reader) (status int, keep bool, err error) {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return 0, false, err
	}
	code, ok := bytes.CutPrefix(line, []byte("HTTP/1.1 "))
	if !ok || len(code) < 3 {
		return 0, false, errMalformed
	}
	if status, err = strconv.Atoi(string(code[:3])); err != nil {
		return 0, false, errMalformed
	}
	h, err := readHeaders(in)
	switch {
	case err != nil:
	case h.chunked:
		if _, err = io.Copy(io.Discard, httputil.NewChunkedReader(in)); err == nil {
			_, err = readHeaders(in) // the trailer
		}
	default:
		_, err = in.Discard(h.length)
	}
	return status, err == nil && !h.close, err
}

type framing struct {
	length         int
	chunked, close bool
}

func readHeaders(in *bufio.Reader) (h framing, err error) {
	for {
		line, err := in.ReadSlice('\n')
		if line = bytes.TrimSpace(line); err != nil || len(line) == 0 {
			return h, err
		}
		switch name, value, _ := bytes.Cut(line, []byte(": ")); string(name) {
		case "Content-Length":
			if h.length, err = strconv.Atoi(string(value)); err != nil {
				return h, errMalformed
			}
		case "Transfer-Encoding":
			h.chunked = true
		case "Connection":
			h.close = string(value) == "close"
		}
	}
}
