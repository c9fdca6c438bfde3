package grpcguard_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
)

// Each of the interceptors binds to a function that stands for the rest of the
// call, with no transport.
//
//nolint:unparam // gRPC's signatures
var interceptors = []struct {
	name  string
	guard func(testing.TB, adaptive.Policy) *adaptive.Guard
	bind  func(g *adaptive.Guard, next func()) func(context.Context) error
}{
	{"UnaryServer", inbound, func(g *adaptive.Guard, next func()) func(context.Context) error {
		intercept, info := grpcguard.UnaryServerInterceptor(g, grpcguard.Config{}), &grpc.UnaryServerInfo{FullMethod: get}
		handler := func(_ context.Context, req any) (any, error) { next(); return req, nil }
		return func(ctx context.Context) error { _, err := intercept(ctx, nil, info, handler); return err }
	}},
	{"StreamServer", inbound, func(g *adaptive.Guard, next func()) func(context.Context) error {
		intercept, info := grpcguard.StreamServerInterceptor(g, grpcguard.Config{}), &grpc.StreamServerInfo{FullMethod: watch}
		handler, stream := func(any, grpc.ServerStream) error { next(); return nil }, new(idleStream)
		return func(ctx context.Context) error { stream.ctx = ctx; return intercept(nil, stream, info, handler) }
	}},
	{"UnaryClient", outbound, func(g *adaptive.Guard, next func()) func(context.Context) error {
		intercept := grpcguard.UnaryClientInterceptor(g, grpcguard.ClientConfig{})
		invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
			next()
			return nil
		}
		return func(ctx context.Context) error { return intercept(ctx, get, nil, nil, nil, invoke) }
	}},
	{"StreamClient", outbound, func(g *adaptive.Guard, next func()) func(context.Context) error {
		intercept := grpcguard.StreamClientInterceptor(g, grpcguard.ClientConfig{})
		open := func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
			next()
			return nil, nil
		}
		return func(ctx context.Context) error { _, err := intercept(ctx, nil, nil, watch, open); return err }
	}},
}

type idleStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *idleStream) Context() context.Context { return s.ctx }
func (*idleStream) SetTrailer(metadata.MD)     {}

type idleTransport struct{ grpc.ServerTransportStream }

func (idleTransport) SetTrailer(metadata.MD) error { return nil }

// serverContext holds what a server's does.
func serverContext() context.Context {
	ctx := peer.NewContext(context.Background(), &peer.Peer{Addr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}})
	ctx = metadata.NewIncomingContext(ctx, metadata.Pairs("content-type", "application/grpc"))
	return grpc.NewContextWithServerTransportStream(ctx, idleTransport{})
}

func benchmark(b *testing.B, policy adaptive.Policy, refused bool) {
	for _, c := range interceptors {
		b.Run(c.name, func(b *testing.B) {
			rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{"g": policy}, Logger: slog.New(slog.DiscardHandler)})
			if err != nil {
				b.Fatal(err)
			}
			defer rt.Close()
			g := rt.Outbound
			if strings.HasSuffix(c.name, "Server") {
				g = rt.Inbound
			}
			call, ctx := c.bind(g("g"), func() {}), serverContext()
			b.ReportAllocs()
			others := 0
			for b.Loop() {
				if (call(ctx) != nil) != refused {
					others++
				}
			}
			// An inbound guard rightly sheds for a moment when the machine is busy.
			if others > b.N/100 {
				b.Fatalf("%d of %d calls went the other way", others, b.N)
			}
		})
	}
}

func BenchmarkAdmitted(b *testing.B) { benchmark(b, adaptive.Policy{}, false) }
func BenchmarkRefused(b *testing.B) {
	benchmark(b, adaptive.Policy{Rate: closedRate()}, true)
}

// BenchmarkCall makes whole calls, over a connection in memory, with a guard on
// neither side or on one.
func BenchmarkCall(b *testing.B) {
	for _, kind := range []struct {
		name string
		call func(context.Context, *rig) error
	}{
		{"Unary", func(ctx context.Context, r *rig) error { return r.call(ctx, get) }},
		{"Stream", func(ctx context.Context, r *rig) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			_, err := r.open(ctx)
			return err
		}},
	} {
		run := func(name string, in, out *adaptive.Guard, want codes.Code) {
			b.Run(kind.name+"/"+name, func(b *testing.B) {
				r := (&rig{in: in, out: out}).start(b)
				b.ReportAllocs()
				for b.Loop() {
					if err := kind.call(b.Context(), r); status.Code(err) != want {
						b.Fatalf("got %v, want %v", err, want)
					}
				}
			})
		}
		run("unguarded", nil, nil, codes.OK)
		run("server-admits", inbound(b, adaptive.Policy{}), nil, codes.OK)
		run("server-refuses", inbound(b, adaptive.Policy{Rate: closedRate()}), nil, codes.Unavailable)
		run("client-admits", nil, outbound(b, adaptive.Policy{}), codes.OK)
	}
}

func TestRefusingAllocatesNothing(t *testing.T) {
	for _, c := range interceptors {
		call, ctx := c.bind(c.guard(t, adaptive.Policy{Rate: closedRate()}), func() {}), serverContext()
		var err error
		if n := testing.AllocsPerRun(200, func() { err = call(ctx) }); n != 0 || !errors.Is(err, adaptive.ErrRejected) {
			t.Errorf("%s: %v allocations for %v", c.name, n, err)
		}
	}
}
