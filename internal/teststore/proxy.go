package teststore

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy forwards loopback connections to a server and breaks them on demand.
type Proxy struct {
	Addr string // for clients to dial

	listener  net.Listener
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
	loseReply atomic.Bool

	mu     sync.Mutex
	mended chan struct{} // nil unless cut
}

// NewProxy starts a proxy in front of s. The caller closes it.
func NewProxy(s *Server) (*Proxy, error) {
	l, err := listen()
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: l.Addr().String(), listener: l}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	target := s.Addr
	p.running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client, target) })
		}
	})
	return p, nil
}

// Cut stops all traffic without closing a connection, as a broken network
// does, or lets it flow again. What was sent meanwhile then arrives late.
func (p *Proxy) Cut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cut && p.mended == nil {
		p.mended = make(chan struct{})
	} else if !cut && p.mended != nil {
		close(p.mended)
		p.mended = nil
	}
}

// LoseReply drops the next thing that the server sends, and closes the
// connection that it was sent on.
func (p *Proxy) LoseReply() { p.loseReply.Store(true) }

// Close ends every connection and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	p.cancel()
	p.Cut(false)
	p.listener.Close()
	p.running.Wait()
}

func (p *Proxy) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer context.AfterFunc(p.ctx, func() { server.Close() })()
	p.running.Go(func() { p.forward(server, client, false) })
	p.forward(client, server, true)
}

func (p *Proxy) forward(to, from net.Conn, replies bool) {
	defer to.Close()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		mended := p.mended
		p.mu.Unlock()
		if mended != nil {
			<-mended
		}
		if err != nil || replies && p.loseReply.CompareAndSwap(true, false) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
