package grpcguard_test

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/sampler"
)

func TestMain(m *testing.M) {
	// bufconn starts timers that are due at once. In a bubble under the race
	// detector that has crashed the Go runtime when threads ran in parallel.
	runtime.GOMAXPROCS(1)
	goleak.VerifyTestMain(m)
}

const (
	get   = "/test.Shop/Get"
	put   = "/test.Shop/Put"
	watch = "/test.Shop/Watch"
)

type text = wrapperspb.StringValue

func perMinute(n int) limiter.Rate { return limiter.Rate{Count: n, Per: time.Minute} }

func closedRate() limiter.Rate { return limiter.Rate{Per: time.Second} }

// newRuntime gives the policy, made static, to the guard "g".
func newRuntime(tb testing.TB, policy adaptive.Policy) *adaptive.Runtime {
	policy.Static = true
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{"g": policy}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { rt.Close() })
	return rt
}

func inbound(tb testing.TB, policy adaptive.Policy) *adaptive.Guard {
	return newRuntime(tb, policy).Inbound("g")
}

func outbound(tb testing.TB, policy adaptive.Policy) *adaptive.Guard {
	return newRuntime(tb, policy).Outbound("g")
}

// A rig is a real server and client. Either has interceptors if it has a guard.
type rig struct {
	in, out *adaptive.Guard
	server  grpcguard.Config
	client  grpcguard.ClientConfig
	handle  func(ctx context.Context) error // runs for every call and stream
	tcp     bool                            // loopback, not memory; not for a bubble
	dial    []grpc.DialOption

	conn    *grpc.ClientConn
	stop    func() // the server
	handled atomic.Int32
	down    atomic.Bool // new connections are refused
}

func (r *rig) run(ctx context.Context) error {
	r.handled.Add(1)
	if r.handle == nil {
		return nil
	}
	return r.handle(ctx)
}

func (r *rig) unary(name string) grpc.MethodDesc {
	handler := func(ctx context.Context, req any) (any, error) { return req, r.run(ctx) }
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		req := new(text)
		if err := decode(req); err != nil {
			return nil, err
		}
		if intercept == nil {
			return handler(ctx, req)
		}
		return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: "/test.Shop/" + name}, handler)
	}}
}

// echo sends back each message until the client stops.
func (r *rig) echo(_ any, stream grpc.ServerStream) error {
	if err := r.run(stream.Context()); err != nil {
		return err
	}
	for m := new(text); stream.RecvMsg(m) == nil; {
		if err := stream.SendMsg(m); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) start(t testing.TB) *rig {
	var options []grpc.ServerOption
	if r.in != nil {
		options = append(options, grpc.UnaryInterceptor(grpcguard.UnaryServerInterceptor(r.in, r.server)),
			grpc.StreamInterceptor(grpcguard.StreamServerInterceptor(r.in, r.server)))
	}
	server := grpc.NewServer(options...)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "test.Shop",
		Methods:     []grpc.MethodDesc{r.unary("Get"), r.unary("Put")},
		Streams:     []grpc.StreamDesc{{StreamName: "Watch", Handler: r.echo, ClientStreams: true, ServerStreams: true}},
	}, nil)

	memory := bufconn.Listen(1 << 16)
	listener, connect := net.Listener(memory), memory.Dial
	if r.tcp {
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			t.Fatal(err)
		}
		connect = func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }
	}
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	r.stop = server.Stop
	t.Cleanup(server.Stop)

	r.dial = append(r.dial, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if r.down.Load() {
				return nil, net.ErrClosed
			}
			return connect()
		}))
	if r.out != nil {
		r.dial = append(r.dial, grpc.WithUnaryInterceptor(grpcguard.UnaryClientInterceptor(r.out, r.client)),
			grpc.WithStreamInterceptor(grpcguard.StreamClientInterceptor(r.out, r.client)))
	}
	var err error
	if r.conn, err = grpc.NewClient("passthrough:///test", r.dial...); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.conn.Close() })
	return r
}

func (r *rig) call(ctx context.Context, method string, opts ...grpc.CallOption) error {
	return r.conn.Invoke(ctx, method, new(text), new(text), opts...)
}

// open starts a stream and waits for one echo.
func (r *rig) open(ctx context.Context) (grpc.ClientStream, error) {
	stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, watch)
	if err != nil {
		return nil, err
	}
	return stream, ping(stream)
}

func ping(stream grpc.ClientStream) error {
	_ = stream.SendMsg(new(text)) // RecvMsg gives the status
	return stream.RecvMsg(new(text))
}

// bubble runs a subtest in virtual time.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func failing(code codes.Code) func(context.Context) error {
	return func(context.Context) error { return status.Error(code, "no") }
}

func hanging(ctx context.Context) error {
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

func wantCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// wantOutcome checks that n calls ended so, none otherwise, and none holds a slot.
func wantOutcome(t *testing.T, g *adaptive.Guard, outcome adaptive.Outcome, n uint64) {
	t.Helper()
	var want [sampler.Outcomes]uint64
	want[outcome] = n
	if s := g.Stats(); s.Outcomes != want || s.InFlight != 0 {
		t.Errorf("%s: outcomes %v with %d in flight, want %v with none", s.Direction, s.Outcomes, s.InFlight, want)
	}
}
