package grpcguard

import (
	"context"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
)

const (
	// firstAnswer is how long a server has to turn a stream down: a round trip
	// between continents and a wait in its queue. No stream holds a slot for longer.
	firstAnswer = 250 * time.Millisecond
	// wariness is how long after a failure streams are judged. It spans the pauses
	// between the failures of a dependency that is throttled to what it can take.
	wariness = 10 * time.Second
)

// StreamClientInterceptor opens each stream under g, and sends its priority
// along. A stream that cannot be opened is a failure, which the policy may
// retry. The policy's timeout does not apply.
//
// While streams work, an open one holds no slot and gives no verdict. Once one
// fails to open, or fails within 250 ms before any message, those that follow
// are judged by their first receive and hold a slot until then. One that is
// quiet for 250 ms is a success. This ends when none has failed for 10 s and the
// breaker is closed.
func StreamClientInterceptor(g *adaptive.Guard, config ClientConfig) grpc.StreamClientInterceptor {
	c, failures := &client{config, g, newRefusals()}, new(streamFailures)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
		if isHealthCheck(method) {
			return open(ctx, desc, cc, method, opts...)
		}
		err = c.call(ctx, method, func(ctx context.Context, g *adaptive.Guard, permit adaptive.Permit) error {
			defer permit.Done(errPanic)
			opened, err := open(ctx, desc, cc, method, opts...)
			if err != nil {
				err = c.judge(method, err, nil)
				failures.note(g, err)
				permit.Done(err)
				return err
			}
			s := &clientStream{ClientStream: opened, guard: g, failures: failures, opened: time.Now()}
			if failures.recent(g) {
				s.hold(ctx, permit)
				permit = adaptive.Permit{}
			}
			permit.Release()
			stream = s
			return nil
		})
		return stream, err
	}
}

// streamFailures knows when a stream last failed, for each guard in trouble.
// Opening a stream says little, since gRPC does not wait for the server. But to
// wait for every stream's first answer would take quiet ones for slow calls.
type streamFailures struct{ last sync.Map } // from a guard's name to a time.Time

func (f *streamFailures) note(g *adaptive.Guard, err error) {
	if outcome := adaptive.Classify(err); outcome == adaptive.Failure || outcome == adaptive.Overload {
		f.last.Store(g.Name(), time.Now())
	}
}

func (f *streamFailures) recent(g *adaptive.Guard) bool {
	last, ok := f.last.Load(g.Name())
	if !ok || time.Since(last.(time.Time)) < wariness {
		return ok
	}
	// A breaker needs successes to close, and there may be no other calls.
	if b := g.Stats().Breaker; b != nil && b.State != breaker.Closed {
		return true
	}
	f.last.CompareAndDelete(g.Name(), last)
	return false
}

// clientStream watches a stream's first receive.
type clientStream struct {
	grpc.ClientStream
	guard    *adaptive.Guard
	failures *streamFailures
	opened   time.Time
	answered bool // gRPC allows one receiver at a time

	// Set only if the stream is judged. Whoever stops or outlasts the timer ends the permit.
	permit adaptive.Permit
	quiet  *time.Timer
}

func (s *clientStream) hold(ctx context.Context, permit adaptive.Permit) {
	s.permit = permit
	s.quiet = time.AfterFunc(firstAnswer, func() {
		if ctx.Err() == nil {
			s.permit.Done(nil)
		}
		s.permit.Release()
	})
}

func (s *clientStream) RecvMsg(m any) error {
	err := s.ClientStream.RecvMsg(m)
	if !s.answered {
		s.answered = true
		s.settle(err)
	}
	return err
}

// settle takes the result of the first receive.
func (s *clientStream) settle(err error) {
	if err == io.EOF { //nolint:errorlint // how gRPC reports the status OK
		err = nil
	}
	if err = Judge(err); err != nil && time.Since(s.opened) < firstAnswer {
		s.failures.note(s.guard, err)
	}
	if s.quiet != nil && s.quiet.Stop() {
		defer s.permit.Release()
		s.permit.Done(err)
	}
}
