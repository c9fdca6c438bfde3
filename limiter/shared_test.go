package limiter_test

import (
	"strings"
	"testing"

	"github.com/spillway-go/spillway/limiter"
)

func TestFailurePolicyText(t *testing.T) {
	for text, want := range map[string]limiter.FailurePolicy{
		"fair-share": limiter.FailFairShare, " Fair Share\r": limiter.FailFairShare,
		"allow-all": limiter.FailAllow, "ALLOW_ALL": limiter.FailAllow,
		"deny-all": limiter.FailDeny, "denyAll": limiter.FailDeny,
	} {
		var got, again limiter.FailurePolicy
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q reads as %v, %v", text, got, err)
		}
		written, _ := want.MarshalText()
		if err := again.UnmarshalText(written); err != nil || again != want {
			t.Errorf("%v is written as %q", want, written)
		}
	}
	var p limiter.FailurePolicy
	if err := p.UnmarshalText([]byte("open")); err == nil || !strings.Contains(err.Error(), "allow-all") {
		t.Errorf("an unknown name: %v", err)
	}
	if _, err := limiter.FailurePolicy(9).MarshalText(); err == nil {
		t.Error("an unknown value was written")
	}
}
