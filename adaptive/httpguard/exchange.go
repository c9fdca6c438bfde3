package httpguard

import (
	"errors"
	"net/http"

	"github.com/spillway-go/spillway/adaptive"
)

var errPanic = errors.New("httpguard: the call panicked")

// exchange is all that an admitted request needs, in one allocation. It is not
// pooled, since handlers may keep their context.
type exchange struct {
	http.ResponseWriter
	request http.Request
	ctx     adaptive.Nested
	permit  adaptive.Permit
	status  int  // 0 until the final header is written
	written int  // bytes of the body, counted up to just past shortBody
	ended   bool // whether the permit has ended
}

// settle ends the permit with what the response so far says.
func (x *exchange) settle() {
	if x.ended {
		return
	}
	x.ended = true
	err := errorOf(x.status)
	switch gone := x.ctx.Err(); {
	case gone != nil:
		x.permit.Done(gone)
	case err != nil && overQuota(x.status, x.Header()):
		x.permit.Release()
	case x.ctx.Refused() && (err != nil || x.Header().Get(DegradedHeader) != ""):
		x.permit.Release() // the response only passes on an inner guard's refusal
	default:
		x.permit.Done(err)
	}
}

// release ends the permit with no verdict.
func (x *exchange) release() {
	x.ended = true
	x.permit.Release()
}

// finish is deferred. The original is the request that x.request was copied from.
func (x *exchange) finish(original *http.Request) {
	// Outer middleware labels by the pattern, and the server removes the form's
	// temporary files. Both look at the original.
	if original.Pattern != x.request.Pattern {
		original.Pattern = x.request.Pattern
	}
	if original.MultipartForm != x.request.MultipartForm {
		original.MultipartForm = x.request.MultipartForm
	}
	if x.ended {
		return
	}
	defer x.release()
	if value := recover(); value != nil {
		if err, _ := value.(error); !errors.Is(err, http.ErrAbortHandler) {
			x.permit.Done(errPanic)
		}
		panic(value) // the stack still shows where it began
	}
}
