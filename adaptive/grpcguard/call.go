package grpcguard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/internal/network"
)

const (
	// PriorityKey is the metadata key that carries a call's priority by name,
	// such as "critical".
	PriorityKey = "spillway-priority"
	// DegradedKey is the trailer that marks a reply from [Config.Fallback].
	// Its value is the reason for the refusal, such as "backlog".
	DegradedKey = "spillway-degraded"
)

// errPanic ends the permit of a call that did not return.
var errPanic = errors.New("grpcguard: the call panicked")

func isHealthCheck(method string) bool {
	return strings.HasPrefix(method, "/grpc.health.v1.Health/")
}

// requestFor describes a call as HTTP/2 carries it.
func requestFor(method string, header adaptive.Header) adaptive.Request {
	return adaptive.Request{Method: "POST", Path: method, Route: method, Header: header}
}

// peerAddress returns the zero Addr for a peer that is not on TCP.
func peerAddress(ctx context.Context) netip.Addr {
	p, ok := peer.FromContext(ctx)
	if !ok || p.Addr == nil {
		return netip.Addr{}
	}
	var address netip.AddrPort
	if tcp, ok := p.Addr.(*net.TCPAddr); ok {
		address = tcp.AddrPort()
	} else { // Server.ServeHTTP gives the address as text
		address, _ = netip.ParseAddrPort(p.Addr.String())
	}
	return network.Plain(address.Addr())
}

// incoming reads a server's metadata as headers, without copying all of it.
type incoming struct{ ctx context.Context }

func (h *incoming) Get(name string) string {
	return first(metadata.ValueFromIncomingContext(h.ctx, name))
}

// outgoing reads a client's metadata as headers.
type outgoing metadata.MD

func (h outgoing) Get(name string) string { return first(metadata.MD(h).Get(name)) }

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

// guardFor names a method's own guard "g/package.Service/Method".
func guardFor(g *adaptive.Guard, perMethod bool, method string) *adaptive.Guard {
	if perMethod {
		return g.For(strings.TrimPrefix(method, "/"))
	}
	return g
}
