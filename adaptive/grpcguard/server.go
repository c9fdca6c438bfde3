package grpcguard

import (
	"context"
	"errors"
	"net/netip"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/internal/network"
	"github.com/spillway-go/spillway/degrade"
)

// Config tells a server's guard what only the program knows about a call. No
// field is required. A method is a full name: "/package.Service/Method". The
// functions run for every call, refused ones too, so keep them cheap.
type Config struct {
	// Priority ranks a call. Default, and where it returns Normal: the priority
	// of the context, or else of the policy's route.
	Priority func(ctx context.Context, method string) degrade.Priority
	// TrustedCallers are the clients whose [PriorityKey] is believed, and goes
	// before Priority. Default: nobody.
	TrustedCallers []netip.Prefix
	// Trust accepts further such clients by other means, such as a certificate.
	Trust func(ctx context.Context) bool
	// Address finds the client's address behind a proxy, for quotas and
	// TrustedCallers. Where it returns the zero Addr, quotas go by the peer's and
	// TrustedCallers does not apply. Default: the peer's.
	Address func(ctx context.Context) netip.Addr

	// User and Tenant give the values of the quota keys of those names, and Tier
	// selects among a quota's tiers. Default: none.
	User, Tenant, Tier func(ctx context.Context) string
	// Cost is what each quota is charged. req is nil for a stream.
	// Default, and where it returns less than 1: the route's cost, or 1.
	Cost func(ctx context.Context, method string, req any) int

	// PerMethod gives each method its own limits under the guard, so that one
	// with a slow dependency does not hold up the rest; see [adaptive.Guard.For].
	PerMethod bool
	// Fallback may answer a unary call that was shed, with a cheap reply. If it
	// returns nil the call is refused. It never sees a call that is over a quota
	// or out of time. Default: refuse.
	Fallback func(ctx context.Context, method string, req any) (reply any)
}

// UnaryServerInterceptor runs each unary call under g. Chain it after the
// interceptors whose results config reads, and before any that are costly.
//
// The handler's context carries the call's priority. A handler that fails after
// another guard refused one of its calls gives no verdict. A panic is a failure,
// and goes on up.
func UnaryServerInterceptor(g *adaptive.Guard, config Config) grpc.UnaryServerInterceptor {
	s := newServer(g, config)
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if isHealthCheck(info.FullMethod) {
			return handler(ctx, req)
		}
		ctx, permit, refused := s.admit(ctx, info.FullMethod, req)
		if refused != nil {
			if reply := s.substitute(ctx, info.FullMethod, req, refused.rejection.Reason); reply != nil {
				return reply, nil
			}
			_ = grpc.SetTrailer(ctx, refused.trailer) // fails only if the caller has gone
			return nil, refused
		}
		defer permit.Done(errPanic)
		nested := &adaptive.Nested{Context: ctx}
		reply, err := handler(nested, req)
		switch {
		case err == nil:
			permit.Done(nil)
		case nested.Refused():
			permit.Release()
		case ctx.Err() != nil:
			// However the handler words it, the caller left or ran out of time.
			permit.Done(ctx.Err())
		default:
			permit.Done(Judge(err))
		}
		return reply, s.withStatus(err)
	}
}

// StreamServerInterceptor lets each stream open under g. A stream passes the
// same checks as a unary call and is charged once. It then holds no slot and
// gives no verdict, so it may stay open for any time.
func StreamServerInterceptor(g *adaptive.Guard, config Config) grpc.StreamServerInterceptor {
	s := newServer(g, config)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if isHealthCheck(info.FullMethod) {
			return handler(srv, stream)
		}
		ctx, permit, refused := s.admit(stream.Context(), info.FullMethod, nil)
		if refused != nil {
			stream.SetTrailer(refused.trailer)
			return refused
		}
		permit.Release()
		if degrade.PriorityFrom(ctx) != degrade.PriorityFrom(stream.Context()) {
			stream = &rankedStream{stream, ctx}
		}
		return s.withStatus(handler(srv, stream))
	}
}

type rankedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *rankedStream) Context() context.Context { return s.ctx }

type server struct {
	Config
	guard    *adaptive.Guard
	refusals *refusals
	headers  sync.Pool // of *incoming
}

func newServer(g *adaptive.Guard, config Config) *server {
	return &server{Config: config, guard: g, refusals: newRefusals(), headers: sync.Pool{New: func() any { return new(incoming) }}}
}

// admit also returns ctx with the call's priority.
func (s *server) admit(ctx context.Context, method string, req any) (context.Context, adaptive.Permit, *refusal) {
	header := s.headers.Get().(*incoming)
	header.ctx = ctx
	call := requestFor(method, header)
	client := s.client(ctx)
	if call.Address = client; !client.IsValid() {
		call.Address = peerAddress(ctx)
	}
	call.User, call.Tenant, call.Tier = ask(ctx, s.User), ask(ctx, s.Tenant), ask(ctx, s.Tier)
	if s.Cost != nil {
		call.Cost = max(s.Cost(ctx, method, req), 0)
	}
	if priority := s.priority(ctx, &call, client); priority != degrade.Normal {
		ctx = degrade.WithPriority(ctx, priority)
	}
	permit, verdict, err := guardFor(s.guard, s.PerMethod, method).AcquireFor(ctx, call)
	header.ctx = nil
	s.headers.Put(header)
	if err != nil {
		return ctx, permit, s.refusals.of(err)
	}
	return degrade.WithPriority(ctx, verdict.Priority), permit, nil
}

func ask(ctx context.Context, fn func(context.Context) string) string {
	if fn == nil {
		return ""
	}
	return fn(ctx)
}

// priority returns Normal if neither the caller nor the program ranks the call.
func (s *server) priority(ctx context.Context, call *adaptive.Request, client netip.Addr) degrade.Priority {
	if s.Trust != nil || len(s.TrustedCallers) > 0 {
		if name := call.Header.Get(PriorityKey); name != "" && s.trusts(ctx, client) {
			// An unknown name reads as Normal.
			if claimed, _ := degrade.ParsePriority(name); claimed != degrade.Normal {
				return claimed
			}
		}
	}
	if s.Priority == nil {
		return degrade.Normal
	}
	return s.Priority(ctx, call.Path)
}

func (s *server) trusts(ctx context.Context, address netip.Addr) bool {
	return network.Contains(s.TrustedCallers, address) || s.Trust != nil && s.Trust(ctx)
}

// client returns the zero Addr if it cannot tell who sent the call.
func (s *server) client(ctx context.Context) netip.Addr {
	if s.Address != nil {
		return network.Plain(s.Address(ctx))
	}
	return peerAddress(ctx)
}

// substitute returns the fallback's reply to a refused call, or nil.
func (s *server) substitute(ctx context.Context, method string, req any, reason adaptive.Reason) any {
	if s.Fallback == nil || codeOf(reason) != codes.Unavailable {
		return nil
	}
	reply := s.Fallback(ctx, method, req)
	if reply != nil {
		guardFor(s.guard, s.PerMethod, method).Degraded()
		_ = grpc.SetTrailer(ctx, metadata.Pairs(DegradedKey, reason.String()))
	}
	return reply
}

// withStatus gives a code to a refusal that the handler passed on, which gRPC
// would send as Unknown. No pushback goes with it: the handler has run, so the
// call may not be safe to repeat.
func (s *server) withStatus(err error) error {
	if _, refused := errors.AsType[*adaptive.Rejection](err); !refused {
		return err
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	return s.refusals.of(err)
}
