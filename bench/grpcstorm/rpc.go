package main

import (
	"context"
	"log"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/storm"
)

// method takes a BoolValue that says whether the call was sent in the storm.
const method = "/storm.Workload/Do"

// serve is the server's process.
func serve(spec storm.Spec) error {
	var options []grpc.ServerOption
	if spec.Guard == spillway {
		if spec.Trace > 0 {
			log.SetFlags(0) // the rig stamps each line
			slog.SetLogLoggerLevel(slog.LevelDebug)
		}
		rt, err := adaptive.New(adaptive.Config{})
		if err != nil {
			return err
		}
		defer rt.Close()
		var config grpcguard.Config
		if spec.Scenario.Critical > 0 {
			config.TrustedCallers = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		}
		options = append(options, grpc.UnaryInterceptor(grpcguard.UnaryServerInterceptor(rt.Inbound("api"), config)))
	}

	work, info := storm.NewWorkload(spec), &grpc.UnaryServerInfo{FullMethod: method}
	do := func(ctx context.Context, req any) (any, error) {
		return new(emptypb.Empty), work.Do(ctx, storm.Request{Storm: req.(*wrapperspb.BoolValue).Value})
	}
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		req := new(wrapperspb.BoolValue)
		if err := decode(req); err != nil {
			return nil, err
		}
		if intercept == nil {
			return do(ctx, req)
		}
		return intercept(ctx, req, info, do)
	}
	server := grpc.NewServer(options...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "storm.Workload", Methods: []grpc.MethodDesc{{MethodName: "Do", Handler: handler}}}, nil)
	return storm.Serve(server.Serve)
}

// connections deals a few connections out to many clients. They close with the
// last client, so each run begins with new ones.
type connections struct {
	size int

	mu      sync.Mutex
	open    []*grpc.ClientConn
	clients int
}

func (p *connections) client(addr string, _ storm.Scenario) storm.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.open) < p.size {
		conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		if err != nil {
			log.Fatal(err) // only for bad options
		}
		p.open = append(p.open, conn)
	}
	conn := p.open[p.clients%len(p.open)]
	p.clients++
	return client{p, conn}
}

type client struct {
	pool *connections
	conn *grpc.ClientConn
}

func (c client) Do(r storm.Request, deadline time.Time) storm.Outcome {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if r.Critical {
		ctx = metadata.AppendToOutgoingContext(ctx, grpcguard.PriorityKey, degrade.Critical.String())
	}
	switch status.Code(c.conn.Invoke(ctx, method, wrapperspb.Bool(r.Storm), new(emptypb.Empty))) {
	case codes.OK:
		return storm.Served
	case codes.Unavailable, codes.ResourceExhausted:
		return storm.Refused
	case codes.DeadlineExceeded:
		return storm.Late
	}
	return storm.Failed
}

func (c client) Close() {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clients--; p.clients == 0 {
		for _, conn := range p.open {
			conn.Close()
		}
		p.open = nil
	}
}
