package grpcguard_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/degrade"
)

func ExampleUnaryServerInterceptor() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	in := rt.Inbound("api")
	config := grpcguard.Config{TrustedCallers: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpcguard.UnaryServerInterceptor(in, config)),
		grpc.ChainStreamInterceptor(grpcguard.StreamServerInterceptor(in, config)),
	)
	defer server.Stop()
}

func ExampleUnaryClientInterceptor() {
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{
		"inventory": {Retry: adaptive.Retry{Attempts: 3}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	out := rt.Outbound("inventory")
	config := grpcguard.ClientConfig{Idempotent: func(method string) bool { return method == "/shop.Inventory/Stock" }}
	conn, err := grpc.NewClient("localhost:50051",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(grpcguard.UnaryClientInterceptor(out, config)),
		grpc.WithChainStreamInterceptor(grpcguard.StreamClientInterceptor(out, config)),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}

// The fallback answers for a service in trouble, but not for one that says no.
func ExampleJudge() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for _, code := range []codes.Code{codes.Unavailable, codes.NotFound} {
		stock, err := adaptive.Do(context.Background(), rt.Outbound("inventory"), func(context.Context) (string, error) {
			err := status.Error(code, "from the server") // as a generated client returns it
			return "", grpcguard.Judge(err)
		}, degrade.Value("ask in the shop"))
		fmt.Printf("%q %v\n", stock, status.Code(err))
	}
	// Output:
	// "ask in the shop" OK
	// "" NotFound
}
