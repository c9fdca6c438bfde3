package httpguard_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
)

// unwrapper is middleware's writer that offers nothing but Unwrap.
type unwrapper struct{ http.ResponseWriter }

func (u unwrapper) Unwrap() http.ResponseWriter { return u.ResponseWriter }

func TestFlushEndsThePermit(t *testing.T) {
	for contentType, outcome := range map[string]adaptive.Outcome{
		"Text/Event-Stream; charset=utf-8": adaptive.NoVerdict,
		"application/x-ndjson":             adaptive.Success,
	} {
		synctest.Test(t, func(t *testing.T) {
			g, recorder := inbound(t, oneSlot()), httptest.NewRecorder()
			guarded(g, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", contentType)
				equal(t, "in flight", g.Stats().InFlight, 1)
				equal(t, "flush", http.NewResponseController(w).Flush(), nil)
				ended(t, g, outcome)
				time.Sleep(time.Minute)
			}).ServeHTTP(unwrapper{recorder}, request("/"))
			equal(t, "flushed", recorder.Flushed, true)
			equal(t, "latency", g.Stats().Latency.Sum < 1, true)
			ended(t, g, outcome)
		})
	}
}

// slowClient takes a minute over each write.
type slowClient struct{ *httptest.ResponseRecorder }

func (slowClient) Write(p []byte) (int, error) {
	time.Sleep(time.Minute)
	return len(p), nil
}

func TestDownloadsHoldNoSlot(t *testing.T) {
	file := strings.Repeat("x", 100_000)
	for name, c := range map[string]struct {
		next     http.HandlerFunc
		inFlight int
	}{
		"a file": {func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(file))
		}, 0},
		"one write": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100000")
			_, _ = w.Write([]byte(file))
		}, 0},
		"still being made": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(file)) }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := inbound(t, oneSlot())
			time.AfterFunc(time.Second, func() { equal(t, name, g.Stats().InFlight, c.inFlight) })
			guarded(g, c.next).ServeHTTP(slowClient{httptest.NewRecorder()}, request("/"))
			ended(t, g, adaptive.Success)
		})
	}
}

type abilities struct{ flush, hijack, push bool }

func abilitiesOf(w http.ResponseWriter) (a abilities) {
	_, a.flush = w.(http.Flusher)
	_, a.hijack = w.(http.Hijacker)
	_, a.push = w.(http.Pusher)
	return a
}

// spy has every optional method, and notes which were called.
type spy struct {
	http.ResponseWriter
	called abilities
}

func (s *spy) Flush() { s.called.flush = true }

func (s *spy) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	s.called.hijack = true
	return nil, nil, nil
}

func (s *spy) Push(string, *http.PushOptions) error {
	s.called.push = true
	return nil
}

func TestOptionalInterfacesAreKeptAndNotInvented(t *testing.T) {
	type (
		w = http.ResponseWriter
		f = http.Flusher
		h = http.Hijacker
		p = http.Pusher
	)
	s := &spy{ResponseWriter: httptest.NewRecorder()}
	for _, beneath := range []w{
		s, struct{ w }{s},
		struct {
			w
			f
		}{s, s}, struct {
			w
			h
		}{s, s}, struct {
			w
			p
		}{s, s},
		struct {
			w
			f
			h
		}{s, s, s}, struct {
			w
			f
			p
		}{s, s, s}, struct {
			w
			h
			p
		}{s, s, s},
	} {
		s.called = abilities{}
		guarded(inbound(t, adaptive.Policy{}), func(w w, _ *http.Request) {
			if w, ok := w.(f); ok {
				w.Flush()
			}
			if w, ok := w.(h); ok {
				_, _, _ = w.Hijack()
			}
			if w, ok := w.(p); ok {
				_ = w.Push("/", nil)
			}
			equal(t, "offered", abilitiesOf(w), abilitiesOf(beneath))
		}).ServeHTTP(beneath, request("/"))
		equal(t, "called", s.called, abilitiesOf(beneath))
	}
}

func TestRealServersKeepTheirControls(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		h := guarded(inbound(t, adaptive.Policy{}), func(w http.ResponseWriter, r *http.Request) {
			equal(t, "HTTP/2", r.ProtoMajor == 2, http2)
			equal(t, "abilities", abilitiesOf(w), abilitiesOf(httpsnoop.Unwrap(w)))
			control := http.NewResponseController(w)
			equal(t, "write deadline", control.SetWriteDeadline(time.Time{}), nil)
			equal(t, "read deadline", control.SetReadDeadline(time.Time{}), nil)
			equal(t, "full duplex", control.EnableFullDuplex(), nil)
			equal(t, "CloseNotify", w.(interface{ CloseNotify() <-chan bool }).CloseNotify() != nil, true)
			_, _ = io.CopyN(w, endless{}, 1000)
		})
		server := httptest.NewUnstartedServer(h)
		server.EnableHTTP2 = http2
		server.StartTLS()
		equal(t, "bytes", len(call(t, server.Client().Transport, get(t.Context(), server.URL)).body), 1000)
		server.Close()
	}
}

// throughProxy serves backend behind a reverse proxy with one slot on each side.
func throughProxy(t *testing.T, backend http.HandlerFunc) (address string, in, out *adaptive.Guard) {
	policy := oneSlot()
	policy.Timeout = time.Hour
	in, out = inbound(t, oneSlot()), outbound(t, policy)
	upstream := start(t, backend)
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(upstream.URL)))
	proxy.Transport = httpguard.Transport(out, upstream.Client().Transport)
	return start(t, guarded(in, proxy.ServeHTTP)).URL, in, out
}

func TestEventStreamsHoldNoSlot(t *testing.T) {
	address, in, out := throughProxy(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: 1\n")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	for range 2 {
		response, err := http.DefaultClient.Do(get(t.Context(), address))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		equal(t, "event", must(bufio.NewReader(response.Body).ReadString('\n')), "data: 1\n")
	}
	ended(t, in, adaptive.NoVerdict, adaptive.NoVerdict)
	ended(t, out, adaptive.Success, adaptive.Success)
}

func TestUpgradedConnectionsHoldNoSlot(t *testing.T) {
	address, in, out := throughProxy(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffers, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, buffers.Reader)
	})
	for range 2 {
		r := get(t.Context(), address)
		r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		must(io.WriteString(response.Body.(io.Writer), "ping\n"))
		equal(t, "echo", must(bufio.NewReader(response.Body).ReadString('\n')), "ping\n")
	}
	ended(t, in, adaptive.NoVerdict, adaptive.NoVerdict)
	ended(t, out, adaptive.Success, adaptive.Success)
}
