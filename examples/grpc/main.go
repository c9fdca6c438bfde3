// Command grpc runs a guarded gRPC server and client on loopback, shows a quota,
// a priority and an outage, and exits.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/grpcguard"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(w io.Writer) error {
	rt, err := adaptive.New(adaptive.Config{
		Logger: slog.New(slog.DiscardHandler),
		Guards: map[string]adaptive.Policy{"api": {Quotas: []adaptive.Quota{
			{Name: "per-user", Key: "header:x-user", Rate: limiter.Rate{Count: 2, Per: time.Minute}},
		}}},
	})
	if err != nil {
		return err
	}
	defer rt.Close()

	// The server believes the priority of callers on this machine.
	in := rt.Inbound("api")
	config := grpcguard.Config{TrustedCallers: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpcguard.UnaryServerInterceptor(in, config)),
		grpc.ChainStreamInterceptor(grpcguard.StreamServerInterceptor(in, config)),
	)
	stock := new(inventory)
	stock.register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	defer server.Stop()

	out := rt.Outbound("inventory")
	conn, err := grpc.NewClient(listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(grpcguard.UnaryClientInterceptor(out, grpcguard.ClientConfig{})),
		grpc.WithChainStreamInterceptor(grpcguard.StreamClientInterceptor(out, grpcguard.ClientConfig{})),
	)
	if err != nil {
		return err
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	as := func(user string) context.Context { return metadata.AppendToOutgoingContext(ctx, "x-user", user) }
	show := func(reply string, err error) {
		if err != nil {
			reply = fmt.Sprintf("%v: %s", status.Code(err), status.Convert(err).Message())
		}
		fmt.Fprintln(w, " ", reply)
	}

	fmt.Fprintln(w, "Ann may call twice a minute:")
	for range 3 {
		show(askStock(as("ann"), conn, "tea"))
	}

	fmt.Fprintln(w, "Bob is checking out, and his priority travels with the call:")
	show(askStock(degrade.WithPriority(as("bob"), degrade.Critical), conn, "tea"))

	fmt.Fprintln(w, "The database fails, and the client's breaker opens:")
	stock.broken.Store(true)
	for failed := range 100 {
		if _, err := askStock(as(fmt.Sprint("user", failed)), conn, "tea"); errors.Is(err, adaptive.ErrRejected) {
			fmt.Fprintf(w, "  %d calls failed; the next never left the client\n", failed)
			show("", err)
			break
		}
	}
	return nil
}
