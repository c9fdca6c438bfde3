package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

type connection struct {
	net.Conn
	in *bufio.Reader
}

// dial sends a request line and headers as they are.
func (p *running) dial(t *testing.T, lines ...string) connection {
	t.Helper()
	conn, err := net.Dial("tcp", p.addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	fmt.Fprint(conn, strings.Join(lines, "\r\n"), "\r\nHost: test\r\n\r\n")
	return connection{conn, bufio.NewReader(conn)}
}

func (c connection) await(t *testing.T, text string) {
	t.Helper()
	for seen := ""; !strings.Contains(seen, text); {
		line, err := c.in.ReadString('\n')
		if seen += line; err != nil {
			t.Fatalf("waiting for %q: %v after %q", text, err, seen)
		}
	}
}

func streams(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/socket":
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered.Reader)
	case "/events":
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		for i := 0; r.Context().Err() == nil; i++ {
			fmt.Fprintf(w, "data: %d\n\n", i)
			w.(http.Flusher).Flush()
			time.Sleep(100 * time.Millisecond)
		}
	case "/endless":
		w.Header().Set("Content-Length", "1000000000")
		for chunk := make([]byte, 1<<16); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	default:
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

func (p *running) socket(t *testing.T) connection {
	c := p.dial(t, "GET /socket HTTP/1.1", "Connection: Upgrade", "Upgrade: websocket")
	c.await(t, "101 Switching")
	return c
}

func TestStreamsHoldNoSlotAndOutliveTimeouts(t *testing.T) {
	t.Parallel()
	p := start(t, streams, static("max_concurrency: 1, max_wait: 10s, timeout: 1s"), "--upstream-timeout=1s", "--client-timeout=1s")
	socket, events := p.socket(t), p.dial(t, "POST /events HTTP/1.1", "Content-Length: 2")
	fmt.Fprint(events, "{}")
	events.await(t, "data: 0")
	wantStatus(t, get(p.url), http.StatusOK)
	events.await(t, "data: 13")
	fmt.Fprintln(socket, "still here")
	socket.await(t, "still here")

	p.signal()
	<-p.exited
	for _, c := range []connection{socket, events} {
		if _, err := io.Copy(io.Discard, c.in); err != nil {
			t.Errorf("after the shutdown timeout: %v", err)
		}
	}
}

func TestStalledClientGivesUpItsSlot(t *testing.T) {
	t.Parallel()
	p := start(t, streams, static("max_concurrency: 1, max_wait: 20s, breaker: {streak: 1}"), "--client-timeout=100ms")
	p.dial(t, "POST / HTTP/1.1", "Content-Length: 10").await(t, "HTTP/1.1 4")
	broken := p.dial(t, "POST / HTTP/1.1", "Transfer-Encoding: chunked")
	fmt.Fprint(broken, "not a chunk\r\n")
	broken.await(t, "HTTP/1.1 4")
	p.dial(t, "GET /endless HTTP/1.1").await(t, "200 OK")
	wantStatus(t, get(p.url), http.StatusOK)
}

func TestSlowUploadIsNoFaultOfTheUpstreams(t *testing.T) {
	t.Parallel()
	p := start(t, streams, static("timeout: 200ms, breaker: {streak: 1}"))
	slow := p.dial(t, "POST / HTTP/1.1", "Content-Length: 1000")
	go func() {
		for err := error(nil); err == nil; time.Sleep(100 * time.Millisecond) {
			_, err = fmt.Fprint(slow, "x")
		}
	}()
	slow.await(t, "HTTP/1.1 4")
	p.awaitMetric(t, `in_flight\{.*\} 0`)
	p.awaitMetric(t, `outcomes_total\{.*"overload"\} 0`)
}

func TestShutdownLetsRequestsAndSocketsFinish(t *testing.T) {
	arrived, finish := make(chan struct{}), make(chan struct{})
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-finish
		}
		streams(w, r)
	}, static(""), "--shutdown-timeout=1m")
	socket, slow := p.socket(t), p.dial(t, "GET /slow HTTP/1.1")
	<-arrived
	p.signal()
	wantStatus(t, get(p.admin+"/healthz"), http.StatusServiceUnavailable)
	eventually(t, "the listener to close", func() bool { return get(p.url).status == 0 })
	close(finish)
	slow.await(t, "200 OK")
	fmt.Fprintln(socket, "goodbye")
	socket.await(t, "goodbye")
	socket.Close()
	<-p.exited
	if strings.Contains(p.log.String(), "still open") {
		t.Errorf("something was cut off:\n%s", &p.log)
	}
}
