package grpcguard

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
)

const pushbackKey = "grpc-retry-pushback-ms"

// noRetry, as a pause, forbids a retry.
const noRetry time.Duration = -1

// Judge makes a gRPC status readable by a guard. The interceptors do this
// themselves; call it on an error that you hand to [adaptive.Do] or
// [adaptive.Permit.Done], which would otherwise take NotFound for a failure.
//
// Unavailable, ResourceExhausted and DeadlineExceeded are overload. Unknown,
// Internal and DataLoss are failures. Canceled gives no verdict, nor does a
// guarded server's quota, or a message or metadata that is too large or malformed
// for gRPC to carry. Any other code comes from a service that works.
//
// The result has the same status and text as err, and matches
// [context.Canceled] or [context.DeadlineExceeded] if its code says so. An error
// that has no status, or has an Outcome method, is returned as it is.
func Judge(err error) error {
	if err == nil {
		return nil
	}
	if _, decided := errors.AsType[outcomeError](err); decided {
		return err
	}
	if s, ok := status.FromError(err); ok {
		return &judged{error: err, status: s, outcome: outcomeOf(s)}
	}
	return err
}

type outcomeError interface {
	error
	Outcome() adaptive.Outcome
}

func outcomeOf(s *status.Status) adaptive.Outcome {
	switch s.Code() {
	case codes.Canceled:
		return adaptive.NoVerdict
	case codes.ResourceExhausted:
		// grpc-go reports an oversize message with this code, and only the text differs.
		if strings.Contains(s.Message(), "larger than max") || overQuota(s) {
			return adaptive.NoVerdict
		}
		return adaptive.Overload
	case codes.Unavailable, codes.DeadlineExceeded:
		return adaptive.Overload
	case codes.Internal:
		// Likewise for text that cannot be sent, which any one user may supply.
		if strings.HasPrefix(s.Message(), "header key ") || strings.HasPrefix(s.Message(), "grpc: error while marshaling") {
			return adaptive.NoVerdict
		}
		return adaptive.Failure
	case codes.Unknown, codes.DataLoss:
		return adaptive.Failure
	}
	return adaptive.Success
}

// The google.rpc.ErrorInfo among the details of a quota's refusal. A detail,
// unlike a trailer, survives a handler that passes the error on.
const (
	errorDomain = "spillway"
	quotaReason = "QUOTA"
)

// overQuota reports whether s is a guard's refusal of one caller. Taken for
// overload, one user's excess would get all who share a client throttled.
func overQuota(s *status.Status) bool {
	if s.Code() != codes.ResourceExhausted {
		return false
	}
	return slices.ContainsFunc(s.Details(), func(detail any) bool {
		info, _ := detail.(*errdetails.ErrorInfo)
		return info.GetDomain() == errorDomain && info.GetReason() == quotaReason
	})
}

// judged is a call's error with what it says about the service.
type judged struct {
	error
	status  *status.Status
	outcome adaptive.Outcome
	pause   time.Duration
}

func (e *judged) Unwrap() error              { return e.error }
func (e *judged) GRPCStatus() *status.Status { return e.status }
func (e *judged) Outcome() adaptive.Outcome  { return e.outcome }
func (e *judged) RetryAfter() time.Duration  { return e.pause }

func (e *judged) Is(target error) bool {
	code := e.status.Code()
	return code == codes.Canceled && target == context.Canceled ||
		code == codes.DeadlineExceeded && target == context.DeadlineExceeded
}

// pushback reads the pause that a server asked for. As in gRPC's own retries,
// anything but one number that is not negative means "do not retry".
func pushback(trailer metadata.MD) (pause time.Duration, asked bool) {
	values := trailer[pushbackKey]
	if len(values) == 0 {
		return 0, false
	}
	millis, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil || millis < 0 || len(values) > 1 {
		return noRetry, true
	}
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, true
}
