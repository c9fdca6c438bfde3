package grpcguard_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/degrade"
)

func TestOneUsersQuotaSaysNothingOfTheService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spent := adaptive.Policy{Quotas: []adaptive.Quota{{Name: "q", Key: "user", Rate: closedRate()}}}
		r := (&rig{in: inbound(t, spent), out: outbound(t, adaptive.Policy{})}).start(t)
		for range 50 {
			wantCode(t, r.call(t.Context(), get), codes.ResourceExhausted)
		}
		wantOutcome(t, r.out, adaptive.NoVerdict, 50)

		front := (&rig{in: inbound(t, adaptive.Policy{}), out: outbound(t, adaptive.Policy{}),
			handle: func(ctx context.Context) error { return r.call(ctx, get) }}).start(t)
		wantCode(t, front.call(t.Context(), get), codes.ResourceExhausted)
		wantOutcome(t, front.in, adaptive.NoVerdict, 1)
		wantOutcome(t, front.out, adaptive.NoVerdict, 1)
	})
}

func TestAQuotaIsKnownByItsDetailAndNotByItsText(t *testing.T) {
	marked, err := status.New(codes.ResourceExhausted, "any words").WithDetails(&errdetails.ErrorInfo{Domain: "spillway", Reason: "QUOTA"})
	if err != nil {
		t.Fatal(err)
	}
	wording := (&adaptive.Rejection{Guard: "g", Reason: adaptive.ReasonQuota, Quota: "q"}).Error()
	for err, want := range map[error]adaptive.Outcome{
		marked.Err():                                   adaptive.NoVerdict,
		fmt.Errorf("stock: %w", marked.Err()):          adaptive.NoVerdict,
		status.Error(codes.ResourceExhausted, wording): adaptive.Overload,
	} {
		if got := adaptive.Classify(grpcguard.Judge(err)); got != want {
			t.Errorf("%v: got %v, want %v", err, got, want)
		}
	}
}

func TestWhoseAddressIsTrusted(t *testing.T) {
	for name, c := range map[string]struct {
		trusted string
		address func(context.Context) netip.Addr
		want    degrade.Priority
	}{
		"a mapped prefix":           {"::ffff:127.0.0.0/104", nil, degrade.Critical},
		"a proxy that names nobody": {"127.0.0.0/8", func(context.Context) netip.Addr { return netip.Addr{} }, degrade.Normal},
	} {
		got := make(chan degrade.Priority, 1)
		r := (&rig{
			tcp: true, in: inbound(t, adaptive.Policy{}), out: outbound(t, adaptive.Policy{}),
			server: grpcguard.Config{TrustedCallers: []netip.Prefix{netip.MustParsePrefix(c.trusted)}, Address: c.address},
			handle: func(ctx context.Context) error { got <- degrade.PriorityFrom(ctx); return nil },
		}).start(t)
		wantCode(t, r.call(degrade.WithPriority(t.Context(), degrade.Critical), get), codes.OK)
		if priority := <-got; priority != c.want {
			t.Errorf("%s: got %v, want %v", name, priority, c.want)
		}
	}
}
