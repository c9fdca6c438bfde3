package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"runtime/debug"
	"testing"
)

func TestHeapFloorFitsTheMemoryLimit(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(32 << 20))
	if size := len(heapFloor()); size != 2<<20 {
		t.Errorf("%d bytes under a limit of 32 MiB", size)
	}
}

// BenchmarkProxy has the client, the proxy and the upstream in one process, on
// loopback. The unguarded proxy is a ReverseProxy with a buffer pool.
func BenchmarkProxy(b *testing.B) {
	forwarding, refusing := start(b, answer, static("")), start(b, answer, static("rate: 0/s"))
	target, err := url.Parse(forwarding.upstream.URL)
	must(b, err)
	transport := &http.Transport{MaxIdleConnsPerHost: idleConnections, DisableCompression: true}
	defer transport.CloseIdleConnections()
	bare := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target); r.SetXForwarded() },
		Transport: transport, BufferPool: new(buffers),
	})
	defer bare.Close()

	run := func(name, address string, want int) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				if status, err := repeat(pb, address, want); err != nil || status != want {
					b.Errorf("status %d, want %d: %v", status, want, err)
				}
			})
		})
	}
	run("unguarded", bare.Listener.Addr().String(), http.StatusOK)
	run("forwarded", forwarding.addr, http.StatusOK)
	run("refused", refusing.addr, http.StatusServiceUnavailable)
}

// repeat sends requests over one connection until pb ends, or a status is not want.
func repeat(pb *testing.PB, address string, want int) (status int, err error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	for in := bufio.NewReader(conn); pb.Next(); {
		if _, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: test\r\n\r\n"); err != nil {
			return 0, err
		}
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			return 0, err
		}
		if err := response.Body.Close(); err != nil || response.StatusCode != want {
			return response.StatusCode, err
		}
	}
	return want, nil
}
