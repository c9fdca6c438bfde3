package grpcguard

import (
	"errors"
	"hash/maphash"
	"math"
	"strconv"
	"sync/atomic"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
)

// refusal is a guard's refusal as a gRPC error.
type refusal struct {
	rejection adaptive.Rejection // a copy: the guard's own would keep the guard alive
	status    *status.Status
	trailer   metadata.MD
}

func (r *refusal) Error() string              { return r.status.Message() }
func (r *refusal) Unwrap() error              { return &r.rejection }
func (r *refusal) GRPCStatus() *status.Status { return r.status }

func codeOf(reason adaptive.Reason) codes.Code {
	switch reason {
	case adaptive.ReasonQuota:
		return codes.ResourceExhausted
	case adaptive.ReasonCanceled:
		return codes.Canceled
	case adaptive.ReasonDeadline:
		return codes.DeadlineExceeded
	}
	return codes.Unavailable
}

// refusals keeps recent refusals, so that a storm does not build each anew.
type refusals struct {
	seed   maphash.Seed
	recent [256]atomic.Pointer[refusal]
}

func newRefusals() *refusals { return &refusals{seed: maphash.MakeSeed()} }

// of takes an error that is or wraps an [*adaptive.Rejection].
func (c *refusals) of(err error) *refusal {
	rejection, _ := errors.AsType[*adaptive.Rejection](err)
	slot := &c.recent[maphash.Comparable(c.seed, *rejection)%uint64(len(c.recent))]
	if r := slot.Load(); r != nil && r.rejection == *rejection {
		return r
	}
	r := &refusal{
		rejection: *rejection,
		status:    status.New(codeOf(rejection.Reason), rejection.Error()),
		// Some clients read the number into 32 bits.
		trailer: metadata.Pairs(pushbackKey, strconv.FormatInt(min(rejection.RetryAfter.Milliseconds(), math.MaxInt32), 10)),
	}
	if rejection.Reason == adaptive.ReasonQuota {
		// It fails only for the code OK, or a detail that cannot be encoded.
		r.status, _ = r.status.WithDetails(&errdetails.ErrorInfo{Domain: errorDomain, Reason: quotaReason})
	}
	slot.Store(r)
	return r
}
