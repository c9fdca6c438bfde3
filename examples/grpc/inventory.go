package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/spillway-go/spillway/degrade"
)

type inventory struct{ broken atomic.Bool }

func (inv *inventory) stock(ctx context.Context, item string) (string, error) {
	if inv.broken.Load() {
		return "", status.Error(codes.Internal, "the database is down")
	}
	return fmt.Sprintf("%s is in stock (served at %v priority)", item, degrade.PriorityFrom(ctx)), nil
}

// The rest of this file stands in for the code that protoc would write.

const stockMethod = "/shop.Inventory/Stock"

func (inv *inventory) register(server *grpc.Server) {
	call := func(ctx context.Context, req any) (any, error) {
		reply, err := inv.stock(ctx, req.(*wrapperspb.StringValue).Value)
		return wrapperspb.String(reply), err
	}
	handler := func(srv any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		req := new(wrapperspb.StringValue)
		if err := decode(req); err != nil {
			return nil, err
		}
		if intercept == nil {
			return call(ctx, req)
		}
		return intercept(ctx, req, &grpc.UnaryServerInfo{Server: srv, FullMethod: stockMethod}, call)
	}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "shop.Inventory", Methods: []grpc.MethodDesc{{MethodName: "Stock", Handler: handler}}}, nil)
}

func askStock(ctx context.Context, conn *grpc.ClientConn, item string) (string, error) {
	reply := new(wrapperspb.StringValue)
	err := conn.Invoke(ctx, stockMethod, wrapperspb.String(item), reply)
	return reply.Value, err
}
