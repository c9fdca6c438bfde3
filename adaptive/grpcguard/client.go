package grpcguard

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
)

// ClientConfig tells a client's guard what only the program knows about a call.
// No field is required. A method is a full name: "/package.Service/Method".
type ClientConfig struct {
	// Idempotent reports whether a method may safely run twice, so that
	// [adaptive.Policy.Retry] may repeat it after any failure. Other calls are
	// repeated only if they were never sent, or the server's pushback invites it.
	// Default: no method may.
	Idempotent func(method string) bool
	// PerMethod gives each method its own limits and breaker under the guard;
	// see [adaptive.Guard.For].
	PerMethod bool
}

// UnaryClientInterceptor makes each unary call under g, with the policy's
// timeout and retries, and sends its priority along.
//
// A refusal has a gRPC status and matches [adaptive.ErrRejected]. Other errors
// are as from [Judge]. If a retry is refused, the error is that of the attempt
// before it.
func UnaryClientInterceptor(g *adaptive.Guard, config ClientConfig) grpc.UnaryClientInterceptor {
	c := &client{config, g, newRefusals()}
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if isHealthCheck(method) {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		return c.call(ctx, method, func(ctx context.Context, g *adaptive.Guard, permit adaptive.Permit) error {
			defer permit.Done(errPanic)
			if timeout := g.Timeout(); timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, timeout)
				defer cancel()
			}
			var trailer metadata.MD
			err := invoke(ctx, method, req, reply, cc, append(opts[:len(opts):len(opts)], grpc.Trailer(&trailer))...)
			if err != nil {
				err = c.judge(method, err, trailer)
			}
			permit.Done(err)
			return err
		})
	}
}

type client struct {
	ClientConfig
	guard    *adaptive.Guard
	refusals *refusals
}

// call runs try, which takes over its permit, until it succeeds or may not be repeated.
func (c *client) call(ctx context.Context, method string, try func(context.Context, *adaptive.Guard, adaptive.Permit) error) (failure error) {
	g := guardFor(c.guard, c.PerMethod, method)
	md, _ := metadata.FromOutgoingContext(ctx)
	for attempt := 1; ; attempt++ {
		permit, verdict, err := g.AcquireFor(ctx, requestFor(method, outgoing(md)))
		switch {
		case err != nil && failure != nil:
			return failure
		case err != nil:
			return c.refusals.of(err)
		}
		if failure = try(sendPriority(ctx, md, verdict.Priority), g, permit); failure == nil || !g.Retry(ctx, attempt, retryCause(failure)) {
			return failure
		}
	}
}

// retryCause lets a call that was over a quota be repeated, though it gave no verdict.
func retryCause(err error) error {
	if e, ok := errors.AsType[*judged](err); ok && overQuota(e.status) {
		return adaptive.Overloaded(err, e.pause)
	}
	return err
}

// sendPriority replaces any priority in md, the outgoing metadata of ctx. One
// that a handler copied from its own caller would otherwise gain our trust.
func sendPriority(ctx context.Context, md metadata.MD, priority degrade.Priority) context.Context {
	if _, present := md[PriorityKey]; present {
		md = md.Copy()
		delete(md, PriorityKey)
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	if priority == degrade.Normal {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, PriorityKey, priority.String())
}

// judge is Judge with what a client knows besides. gRPC leaves the trailer nil
// only if the call never got a connection.
func (c *client) judge(method string, err error, trailer metadata.MD) error {
	s := status.Convert(err)
	e := &judged{error: err, status: s, outcome: adaptive.Classify(Judge(err))}
	unsent := trailer == nil && s.Code() == codes.Unavailable
	if unsent {
		e.outcome = adaptive.Failure // less load will not bring the server back
	}
	var invited bool
	e.pause, invited = pushback(trailer)
	if !invited && !unsent && (c.Idempotent == nil || !c.Idempotent(method)) {
		e.pause = noRetry
	}
	return e
}
