package grpcguard_test

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

const pushbackKey = "grpc-retry-pushback-ms"

func TestRefusalsSayWhenToComeBack(t *testing.T) {
	policies := map[codes.Code]adaptive.Policy{
		codes.ResourceExhausted: {Quotas: []adaptive.Quota{{Name: "all", Rate: perMinute(1)}}},
		codes.Unavailable:       {Rate: perMinute(1)},
	}
	for code, policy := range policies {
		for _, method := range []string{get, watch} {
			bubble(t, code.String()+method, func(t *testing.T) {
				r := (&rig{in: inbound(t, policy)}).start(t)
				var trailer metadata.MD
				call := func() error {
					if method == get {
						return r.call(t.Context(), get, grpc.Trailer(&trailer))
					}
					stream, err := r.open(t.Context())
					if err != nil {
						trailer = stream.Trailer()
					}
					return err
				}
				wantCode(t, call(), codes.OK)
				wantCode(t, call(), code)
				millis, _ := strconv.Atoi(trailer[pushbackKey][0])
				if millis < 50_000 || millis > 140_000 || r.handled.Load() != 1 {
					t.Fatalf("pushback %d ms after %d handled", millis, r.handled.Load())
				}
				time.Sleep(time.Duration(millis) * time.Millisecond)
				wantCode(t, call(), codes.OK)
			})
		}
	}
}

func TestGRPCsOwnRetriesHonourThePushback(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := (&rig{
			in: inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{{Name: "all", Rate: perMinute(1)}}}),
			dial: []grpc.DialOption{grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
				"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`)},
		}).start(t)
		wantCode(t, r.call(t.Context(), get), codes.OK)
		wantCode(t, r.call(t.Context(), get), codes.OK)
	})
}

func fromMetadata(ctx context.Context) string {
	return metadata.ValueFromIncomingContext(ctx, "x-who")[0]
}

func TestQuotaKeys(t *testing.T) {
	address := func(ctx context.Context) netip.Addr { return netip.MustParseAddr(fromMetadata(ctx)) }
	const a, b = "192.0.2.1", "192.0.2.2"
	for _, c := range []struct {
		name   string
		quota  adaptive.Quota
		config grpcguard.Config
		want   [2]int // served, of five calls each from a and then b
	}{
		{"user", adaptive.Quota{Key: "user"}, grpcguard.Config{User: fromMetadata}, [2]int{2, 2}},
		{"tenant", adaptive.Quota{Key: "tenant"}, grpcguard.Config{Tenant: fromMetadata}, [2]int{2, 2}},
		{"metadata", adaptive.Quota{Key: "header:X-Who"}, grpcguard.Config{}, [2]int{2, 2}},
		{"method", adaptive.Quota{Key: "route"}, grpcguard.Config{}, [2]int{2, 2}},
		{"one method", adaptive.Quota{Routes: []string{put}}, grpcguard.Config{}, [2]int{5, 2}},
		{"forwarded", adaptive.Quota{Key: "address"}, grpcguard.Config{Address: address}, [2]int{2, 2}},
		{"peer", adaptive.Quota{Key: "address", Overrides: map[string]limiter.Rate{"127.0.0.1": perMinute(3)}}, grpcguard.Config{}, [2]int{3, 0}},
		{"tier", adaptive.Quota{Key: "user", Tiers: map[string]limiter.Rate{b: perMinute(4)}}, grpcguard.Config{User: fromMetadata, Tier: fromMetadata}, [2]int{2, 4}},
		{"cost", adaptive.Quota{Key: "route"}, grpcguard.Config{Cost: func(_ context.Context, method string, _ any) int {
			return map[string]int{get: 2, put: -1}[method]
		}}, [2]int{1, 2}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.quota.Name, c.quota.Rate = "q", perMinute(2)
			r := (&rig{in: inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{c.quota}}), server: c.config, tcp: true}).start(t)
			var got [2]int
			for i, who := range []string{a, b} {
				for range 5 {
					if r.call(metadata.AppendToOutgoingContext(t.Context(), "x-who", who), []string{get, put}[i]) == nil {
						got[i]++
					}
				}
			}
			if got != c.want {
				t.Errorf("served %v, want %v", got, c.want)
			}
		})
	}
}

func TestHealthChecksAreExempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := adaptive.Policy{Rate: closedRate()}
		r := (&rig{in: inbound(t, closed), out: outbound(t, closed)}).start(t)
		client, req := grpc_health_v1.NewHealthClient(r.conn), new(grpc_health_v1.HealthCheckRequest)
		_, err := client.Check(t.Context(), req)
		wantCode(t, err, codes.OK)
		stream, err := client.Watch(t.Context(), req)
		wantCode(t, err, codes.OK)
		_, err = stream.Recv()
		wantCode(t, err, codes.OK)
		wantOutcome(t, r.in, adaptive.Success, 0)
		wantOutcome(t, r.out, adaptive.Success, 0)
		wantCode(t, r.call(t.Context(), get), codes.Unavailable)
	})
}

func TestStreamsHoldNoSlotAndAreNotSlowCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one := adaptive.Policy{MaxConcurrency: 1, MaxWait: adaptive.Off, Timeout: time.Second}
		r := (&rig{in: inbound(t, one), out: outbound(t, one)}).start(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		first, err := r.open(ctx)
		wantCode(t, err, codes.OK)
		_, err = r.open(ctx)
		wantCode(t, err, codes.OK)
		time.Sleep(time.Minute)
		wantCode(t, ping(first), codes.OK)
		cancel()
		synctest.Wait()
		wantOutcome(t, r.in, adaptive.NoVerdict, 2)
		wantOutcome(t, r.out, adaptive.NoVerdict, 2)
	})
}

func TestPanicsGoOnUpAndLoseNoSlot(t *testing.T) {
	policy, ctx := adaptive.Policy{MaxConcurrency: 1, MaxWait: adaptive.Off, NoBreaker: true}, t.Context()
	for _, c := range interceptors {
		t.Run(c.name, func(t *testing.T) {
			g := c.guard(t, policy)
			call := c.bind(g, func() { panic("bug") })
			for range 20 {
				func() {
					defer func() {
						if got := recover(); got != "bug" {
							t.Fatalf("recovered %v", got)
						}
					}()
					_ = call(ctx)
				}()
			}
			want := adaptive.Failure
			if c.name == "StreamServer" {
				want = adaptive.NoVerdict
			}
			wantOutcome(t, g, want, 20)
		})
	}
}

func TestAnInnerRefusalGivesNoVerdict(t *testing.T) {
	for name, reword := range map[string]func(error) error{
		"passed on": func(err error) error { return err },
		"wrapped":   func(err error) error { return fmt.Errorf("stock: %w", err) },
		"replaced":  func(error) error { return status.Error(codes.Unavailable, "no stock") },
	} {
		bubble(t, name, func(t *testing.T) {
			inner := outbound(t, adaptive.Policy{Rate: closedRate()})
			r := (&rig{in: inbound(t, adaptive.Policy{}), handle: func(ctx context.Context) error {
				_, err := inner.Acquire(ctx)
				return reword(err)
			}}).start(t)
			var trailer metadata.MD
			wantCode(t, r.call(t.Context(), get, grpc.Trailer(&trailer)), codes.Unavailable)
			wantOutcome(t, r.in, adaptive.NoVerdict, 1)
			if trailer[pushbackKey] != nil {
				t.Error("a call whose handler ran was invited to retry")
			}
			_, err := r.open(t.Context())
			wantCode(t, err, codes.Unavailable)
		})
	}
}

func TestPriority(t *testing.T) {
	networks := func(s string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(s)} }
	loopback := grpcguard.Config{TrustedCallers: networks("127.0.0.0/8")}
	low := func(context.Context, string) degrade.Priority { return degrade.Low }
	critical := degrade.WithPriority(t.Context(), degrade.Critical)
	claim := func(s string) context.Context {
		return metadata.AppendToOutgoingContext(t.Context(), grpcguard.PriorityKey, s)
	}
	routes := adaptive.Policy{Routes: []adaptive.Route{{Match: "/test.Shop/", Priority: degrade.High}}}
	for _, c := range []struct {
		name    string
		ctx     context.Context
		in, out adaptive.Policy
		plain   bool // the client has no interceptor
		config  grpcguard.Config
		want    degrade.Priority
	}{
		{name: "nobody is trusted by default", ctx: critical},
		{name: "trusted network", ctx: critical, config: loopback, want: degrade.Critical},
		{name: "other network", ctx: critical, config: grpcguard.Config{TrustedCallers: networks("10.0.0.0/8"), Priority: low}, want: degrade.Low},
		{name: "trusted otherwise", ctx: critical, config: grpcguard.Config{Trust: func(context.Context) bool { return true }, Priority: low}, want: degrade.Critical},
		{name: "any letter case", ctx: claim("High"), plain: true, config: loopback, want: degrade.High},
		{name: "unknown name", ctx: claim("urgent"), plain: true, config: loopback},
		{name: "a copied claim is dropped", ctx: claim("critical"), config: loopback},
		{name: "a copied claim is replaced", ctx: degrade.WithPriority(claim("critical"), degrade.Low), config: loopback, want: degrade.Low},
		{name: "the server's route", ctx: t.Context(), in: routes, want: degrade.High},
		{name: "the client's route", ctx: t.Context(), out: routes, config: loopback, want: degrade.High},
	} {
		t.Run(c.name, func(t *testing.T) {
			seen := make(chan degrade.Priority, 2)
			r := &rig{in: inbound(t, c.in), server: c.config, tcp: true, handle: func(ctx context.Context) error {
				seen <- degrade.PriorityFrom(ctx)
				return nil
			}}
			if !c.plain {
				r.out = outbound(t, c.out)
			}
			wantCode(t, r.start(t).call(c.ctx, get), codes.OK)
			_, err := r.open(c.ctx)
			wantCode(t, err, codes.OK)
			if unary, stream, n := <-seen, <-seen, r.in.Stats().Admitted[c.want.Index()]; unary != c.want || stream != c.want || n != 2 {
				t.Errorf("handlers saw %v and %v, and %d were admitted as %v", unary, stream, n, c.want)
			}
		})
	}
}

func TestFallbackAnswersOnlyWhatIsShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := grpcguard.Config{Fallback: func(_ context.Context, method string, _ any) any {
			if method == get {
				return &text{Value: "cached"}
			}
			return nil
		}}
		r := (&rig{in: inbound(t, adaptive.Policy{Rate: closedRate()}), server: config}).start(t)
		var trailer metadata.MD
		reply := new(text)
		wantCode(t, r.conn.Invoke(t.Context(), get, new(text), reply, grpc.Trailer(&trailer)), codes.OK)
		wantCode(t, r.call(t.Context(), put), codes.Unavailable)
		if reply.Value != "cached" || fmt.Sprint(trailer[grpcguard.DegradedKey]) != "[threshold]" || r.in.Stats().Fallbacks != 1 {
			t.Errorf("reply %q, trailer %v, %d fallbacks", reply.Value, trailer, r.in.Stats().Fallbacks)
		}

		r = (&rig{in: inbound(t, adaptive.Policy{Quotas: []adaptive.Quota{{Name: "q", Rate: closedRate()}}}), server: config}).start(t)
		wantCode(t, r.call(t.Context(), get), codes.ResourceExhausted)
	})
}

func TestPerMethodKeepsTroubleToOneMethod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := adaptive.Policy{Rate: perMinute(1)}
		for _, r := range []*rig{
			{in: inbound(t, policy), server: grpcguard.Config{PerMethod: true}},
			{out: outbound(t, policy), client: grpcguard.ClientConfig{PerMethod: true}},
		} {
			wantCode(t, r.start(t).call(t.Context(), get), codes.OK)
			wantCode(t, r.call(t.Context(), get), codes.Unavailable)
			wantCode(t, r.call(t.Context(), put), codes.OK)
		}
	})
}
