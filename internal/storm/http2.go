package storm

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// http2Callers is how many programs the load comes from. Each has one
// connection, and opens another when the server allows it no more streams.
const http2Callers = 8

// http2Pool deals its transports out to clients in turn.
type http2Pool struct {
	addr       string
	transports [http2Callers]*http.Transport
	dealt      atomic.Uint32
}

func newHTTP2Pool(addr string) *http2Pool {
	p := &http2Pool{addr: addr}
	var only http.Protocols
	only.SetHTTP2(true)
	for i := range p.transports {
		p.transports[i] = &http.Transport{Protocols: &only, TLSClientConfig: clientTLS(), DisableCompression: true}
	}
	return p
}

func (p *http2Pool) client() Client {
	return http2Client{"https://" + p.addr, p.transports[p.dealt.Add(1)%http2Callers]}
}

func (p *http2Pool) close() {
	for _, t := range p.transports {
		t.CloseIdleConnections()
	}
}

type http2Client struct {
	url       string
	transport *http.Transport
}

func (c http2Client) Do(r Request, deadline time.Time) Outcome {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	hr, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+r.Route.Path(), http.NoBody)
	if err != nil {
		return Unsent
	}
	if r.Storm {
		hr.Header.Set(stormHeader, "1")
	}
	if r.Critical {
		hr.Header.Set(CriticalHeader, "1")
	}
	if r.Tenant > 0 {
		hr.Header.Set(TenantHeader, strconv.Itoa(int(r.Tenant)))
	}
	response, err := c.transport.RoundTrip(hr)
	if err != nil {
		return lateOr(Failed, err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return lateOr(Failed, err)
	}
	return outcomeOf(response.StatusCode)
}

// Close leaves the connection to the other clients that share it.
func (http2Client) Close() {}
