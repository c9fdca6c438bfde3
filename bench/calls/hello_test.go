package calls

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/internal/storm"
)

// BenchmarkHello calls the cheapest of servers over loopback, with four
// keep-alive connections a core. The client is in the same process; it does
// little and allocates nothing, so that it hides little of the difference.
func BenchmarkHello(b *testing.B) {
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello, world\n") })
	b.Run("bare", func(b *testing.B) { closedLoop(b, hello) })
	b.Run("spillway", func(b *testing.B) {
		closedLoop(b, httpguard.Handler(newRuntime(b, adaptive.Config{}).Inbound("api"), hello, httpguard.Config{}))
	})
}

func closedLoop(b *testing.B, h http.Handler) {
	server := httptest.NewServer(h)
	defer server.Close()
	deadline := time.Now().Add(time.Hour)
	b.SetParallelism(4)
	parallel(b, admitted, func() func() bool {
		client := storm.NewHTTPClient(server.Listener.Addr().String(), storm.Scenario{})
		b.Cleanup(client.Close)
		return func() bool { return client.Do(storm.Request{}, deadline) == storm.Served }
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "req/s")
}
