package grpcguard_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/limiter"
)

func TestStreamsAloneOpenAndCloseTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{out: outbound(t, adaptive.Policy{})}
		r.down.Store(true)
		r.start(t)
		var err error
		for range 30 {
			_, err = r.open(t.Context())
		}
		if wantCode(t, err, codes.Unavailable); !errors.Is(err, breaker.ErrOpen) {
			t.Fatalf("after 30 failures: %v", err)
		}
		r.down.Store(false)
		time.Sleep(10 * time.Second)
		for range 30 {
			_, err = r.open(t.Context())
			wantCode(t, err, codes.OK)
		}
		if s := r.out.Stats(); s.Breaker.State != breaker.Closed || s.Outcomes[adaptive.NoVerdict] == 0 {
			t.Errorf("breaker %v, outcomes %v", s.Breaker.State, s.Outcomes)
		}
	})
}

// failingWhile ends each stream with code while broken is set.
func failingWhile(broken *atomic.Bool, code codes.Code) func(context.Context) error {
	broken.Store(true)
	return func(context.Context) error {
		if broken.Load() {
			return status.Error(code, "no")
		}
		return nil
	}
}

// quiet starts a stream on which nothing is ever said.
func (r *rig) quiet(ctx context.Context) (grpc.ClientStream, error) {
	return r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, watch)
}

func TestStreamsThatFailAtOnceOpenTheBreakerAndQuietOnesCloseIt(t *testing.T) {
	for _, code := range []codes.Code{codes.Unavailable, codes.ResourceExhausted, codes.Internal} {
		bubble(t, code.String(), func(t *testing.T) {
			var broken atomic.Bool
			r := (&rig{out: outbound(t, adaptive.Policy{}), handle: failingWhile(&broken, code)}).start(t)
			var err error
			for range 30 {
				_, err = r.open(t.Context())
			}
			if !errors.Is(err, breaker.ErrOpen) {
				t.Fatalf("after 30 failures: %v", err)
			}
			broken.Store(false)
			time.Sleep(time.Minute)
			for range 30 {
				_, err = r.quiet(t.Context())
				wantCode(t, err, codes.OK)
				time.Sleep(time.Second)
			}
			_, err = r.quiet(t.Context())
			if s := r.out.Stats(); err != nil || s.Breaker.State != breaker.Closed || s.InFlight != 0 {
				t.Errorf("%v, with the breaker %v and %d in flight", err, s.Breaker.State, s.InFlight)
			}
		})
	}
}

func TestStreamsAreThrottledToWhatTheServerTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, err := adaptive.New(adaptive.Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		defer rt.Close()
		server := newRuntime(t, adaptive.Policy{Rate: limiter.Rate{Count: 5, Per: 100 * time.Millisecond}})
		r := (&rig{in: server.Inbound("g"), out: rt.Outbound("g")}).start(t)
		offer := func(seconds int) (served, failed int) {
			for range 200 * seconds {
				ctx, cancel := context.WithCancel(t.Context())
				if _, err := r.open(ctx); err == nil {
					served++
				} else if !errors.Is(err, adaptive.ErrRejected) {
					failed++
				}
				cancel()
				time.Sleep(5 * time.Millisecond)
			}
			return served, failed
		}
		offer(5)
		// The count varies from run to run. Unthrottled, 750 would fail; cut off, none would be served.
		if served, failed := offer(5); served < 150 || failed > 75 {
			t.Errorf("of 1,000 streams to a server that takes 250, it served %d and had to refuse %d", served, failed)
		}
		if err := server.Reload(adaptive.Config{Guards: map[string]adaptive.Policy{"g": {Static: true}}}, ""); err != nil {
			t.Fatal(err)
		}
		offer(20)
		if served, _ := offer(1); served != 200 {
			t.Errorf("%d of 200 served after the recovery", served)
		}
	})
}

func TestAStreamThatIsCancelledOrFailsLateGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{out: outbound(t, adaptive.Policy{}), handle: func(context.Context) error {
			time.Sleep(time.Second)
			return status.Error(codes.Unavailable, "moving")
		}}).start(t)
		for range 30 {
			_, err := r.open(t.Context())
			wantCode(t, err, codes.Unavailable)
		}
		wantOutcome(t, r.out, adaptive.NoVerdict, 30)
	})
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{out: outbound(t, adaptive.Policy{}), handle: failing(codes.Unavailable)}).start(t)
		_, err := r.open(t.Context()) // from here on, streams are judged
		wantCode(t, err, codes.Unavailable)
		for _, read := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, get)
			wantCode(t, err, codes.OK)
			if cancel(); read {
				wantCode(t, stream.RecvMsg(new(text)), codes.Canceled)
			}
		}
		time.Sleep(time.Second)
		wantOutcome(t, r.out, adaptive.NoVerdict, 3)
	})
}
