package grpcguard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
)

func TestBothSidesJudgeByCode(t *testing.T) {
	outcomes := map[codes.Code]adaptive.Outcome{
		codes.Canceled: adaptive.NoVerdict,
		codes.Unknown:  adaptive.Failure, codes.Internal: adaptive.Failure, codes.DataLoss: adaptive.Failure,
		codes.Unavailable: adaptive.Overload, codes.ResourceExhausted: adaptive.Overload, codes.DeadlineExceeded: adaptive.Overload,
	}
	for code := range codes.Unauthenticated + 1 {
		bubble(t, code.String(), func(t *testing.T) {
			want, ok := outcomes[code]
			if !ok {
				want = adaptive.Success
			}
			r := (&rig{in: inbound(t, adaptive.Policy{}), out: outbound(t, adaptive.Policy{}), handle: failing(code)}).start(t)
			err := r.call(t.Context(), get)
			if sent := status.Error(code, "no"); !errors.Is(err, sent) || fmt.Sprint(err) != fmt.Sprint(sent) || status.Code(err) != code {
				t.Errorf("got %v, want %v", err, sent)
			}
			wantOutcome(t, r.in, want, 1)
			wantOutcome(t, r.out, want, 1)
		})
	}
}

func TestCancellationIsJudgedAsAContextsIs(t *testing.T) {
	for _, wait := range []time.Duration{time.Millisecond, 5 * time.Second} {
		bubble(t, wait.String(), func(t *testing.T) {
			r := (&rig{in: inbound(t, adaptive.Policy{}), out: outbound(t, adaptive.Policy{}), handle: hanging}).start(t)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(wait, cancel)
			models := map[*adaptive.Guard]*adaptive.Guard{r.in: inbound(t, adaptive.Policy{}), r.out: outbound(t, adaptive.Policy{})}
			for _, model := range models {
				p, _ := model.Acquire(ctx)
				context.AfterFunc(ctx, func() { p.Done(context.Canceled) })
			}
			err := r.call(ctx, get)
			if wantCode(t, err, codes.Canceled); !errors.Is(err, context.Canceled) {
				t.Errorf("%v does not match context.Canceled", err)
			}
			synctest.Wait()
			for g, model := range models {
				got, want := g.Stats().Outcomes, model.Stats().Outcomes
				if got != want || (got[adaptive.NoVerdict] == 1) != (wait < time.Second) {
					t.Errorf("%s: outcomes %v, and %v for the context's error", g.Stats().Direction, got, want)
				}
			}
		})
	}
}

func TestTimeoutBoundsEachAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{out: outbound(t, adaptive.Policy{Timeout: time.Second}), handle: hanging}).start(t)
		start := time.Now()
		err := r.call(t.Context(), get)
		if wantCode(t, err, codes.DeadlineExceeded); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("%v after %v", err, time.Since(start))
		}
		wantOutcome(t, r.out, adaptive.Overload, 1)
	})
}

func TestWhatGRPCCannotCarrySaysNothingOfTheService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{out: outbound(t, adaptive.Policy{})}).start(t)
		small, huge := &text{Value: "some text"}, &text{Value: strings.Repeat("x", 5<<20)}
		wantCode(t, r.conn.Invoke(t.Context(), get, huge, new(text)), codes.ResourceExhausted)
		wantCode(t, r.conn.Invoke(t.Context(), get, small, new(text), grpc.MaxCallSendMsgSize(1)), codes.ResourceExhausted)
		wantCode(t, r.conn.Invoke(t.Context(), get, small, new(text), grpc.MaxCallRecvMsgSize(1)), codes.ResourceExhausted)
		wantCode(t, r.conn.Invoke(t.Context(), get, &text{Value: "\xff"}, new(text)), codes.Internal)
		wantCode(t, r.call(metadata.AppendToOutgoingContext(t.Context(), "x-user", "Zoë"), get), codes.Internal)
		wantOutcome(t, r.out, adaptive.NoVerdict, 5)
	})
}

func TestClientRefusalsHaveAStatusAndMatchErrRejected(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), -1)
	defer cancel()
	for code, c := range map[codes.Code]struct {
		ctx    context.Context
		policy adaptive.Policy
	}{
		codes.Unavailable:       {t.Context(), adaptive.Policy{Rate: closedRate()}},
		codes.ResourceExhausted: {t.Context(), adaptive.Policy{Quotas: []adaptive.Quota{{Name: "q", Rate: closedRate()}}}},
		codes.Canceled:          {canceled, adaptive.Policy{}},
		codes.DeadlineExceeded:  {expired, adaptive.Policy{}},
	} {
		r := (&rig{out: outbound(t, c.policy)}).start(t)
		_, streamErr := r.open(c.ctx)
		for _, err := range []error{r.call(c.ctx, get), streamErr} {
			wantCode(t, err, code)
			if why, ok := errors.AsType[*adaptive.Rejection](err); !ok || why.Guard != "g" || !errors.Is(err, adaptive.ErrRejected) {
				t.Errorf("%v is not a refusal by g", err)
			}
		}
		if r.handled.Load() != 0 {
			t.Errorf("%v: a refused call was sent", code)
		}
	}
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		name       string
		idempotent bool
		code       codes.Code
		pushback   []string
		attempts   int32
		least      time.Duration
	}{
		{"may have run", false, codes.Unavailable, nil, 1, 0},
		{"idempotent", true, codes.Unavailable, nil, 3, 75 * time.Millisecond},
		{"an answer", true, codes.NotFound, nil, 1, 0},
		{"invited", false, codes.Unavailable, []string{"700"}, 3, 1400 * time.Millisecond},
		{"told not to", true, codes.Unavailable, []string{"-1"}, 1, 0},
		{"unreadable", true, codes.Unavailable, []string{"soon"}, 1, 0},
		{"ambiguous", true, codes.Unavailable, []string{"1", "2"}, 1, 0},
		{"too long", true, codes.Unavailable, []string{"9223372036854775807"}, 1, 0},
	} {
		bubble(t, c.name, func(t *testing.T) {
			r := (&rig{
				out:    outbound(t, adaptive.Policy{Retry: adaptive.Retry{Attempts: 3}}),
				client: grpcguard.ClientConfig{Idempotent: func(string) bool { return c.idempotent }},
				handle: func(ctx context.Context) error {
					_ = grpc.SetTrailer(ctx, metadata.MD{pushbackKey: c.pushback})
					return status.Error(c.code, "no")
				},
			}).start(t)
			start := time.Now()
			wantCode(t, r.call(t.Context(), get), c.code)
			if n, took := r.handled.Load(), time.Since(start); n != c.attempts || took < c.least || took > 2*c.least {
				t.Errorf("%d attempts in %v, want %d in %v or a little more", n, took, c.attempts, c.least)
			}
		})
	}
}

func TestACallThatTheServerRefusedIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quota := adaptive.Quota{Name: "q", Rate: perMinute(60), Burst: 1}
		r := (&rig{in: inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{quota}}), out: outbound(t, adaptive.Policy{Retry: adaptive.Retry{Attempts: 2}})}).start(t)
		wantCode(t, r.call(t.Context(), put), codes.OK)
		wantCode(t, r.call(t.Context(), put), codes.OK)
		if retries := r.out.Stats().Retries; retries != 1 || r.handled.Load() != 2 {
			t.Errorf("%d retries, %d handled", retries, r.handled.Load())
		}
	})
}

func TestRetriesStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{
			out:    outbound(t, adaptive.Policy{NoBreaker: true, Retry: adaptive.Retry{Attempts: 3}}),
			client: grpcguard.ClientConfig{Idempotent: func(string) bool { return true }},
			handle: failing(codes.Unavailable),
		}).start(t)
		for range 100 {
			wantCode(t, r.call(t.Context(), get), codes.Unavailable)
		}
		if n := r.handled.Load(); n <= 100 || n > 110 {
			t.Errorf("%d attempts for 100 calls", n)
		}
	})
}

func TestACallThatFoundNoConnectionIsAFailureAndSafeToRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{out: outbound(t, adaptive.Policy{Retry: adaptive.Retry{Attempts: 2}})}
		r.down.Store(true)
		wantCode(t, r.start(t).call(t.Context(), put), codes.Unavailable)
		wantOutcome(t, r.out, adaptive.Failure, 2)
	})
}

func TestACallCutOffMidwayIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{out: outbound(t, adaptive.Policy{Retry: adaptive.Retry{Attempts: 2}}), handle: hanging}).start(t)
		time.AfterFunc(time.Second, r.stop)
		wantCode(t, r.call(t.Context(), put), codes.Unavailable)
		if retries := r.out.Stats().Retries; retries != 0 {
			t.Errorf("%d retries", retries)
		}
	})
}

func TestJudge(t *testing.T) {
	notFound := status.Error(codes.NotFound, "no")
	for err, want := range map[error]adaptive.Outcome{
		nil:                              adaptive.Success,
		fmt.Errorf("get: %w", notFound):  adaptive.Success,
		adaptive.Overloaded(notFound, 0): adaptive.Overload,
		context.Canceled:                 adaptive.NoVerdict,
		errors.New("no status"):          adaptive.Failure,
	} {
		judged := grpcguard.Judge(err)
		if got := adaptive.Classify(judged); got != want || !errors.Is(judged, err) || status.Code(judged) != status.Code(err) {
			t.Errorf("Judge(%v) = %v with outcome %v, want %v", err, judged, got, want)
		}
	}
}
