package etcdlimit_test

import (
	"context"
	"log"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
)

func ExampleNew() {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{"127.0.0.1:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	payments, err := etcdlimit.New(client, etcdlimit.Config{
		Name: "payments",
		Rate: limiter.Rate{Count: 2000, Per: time.Second},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer payments.Close()

	if d, _ := payments.Take(context.Background(), "", 1); !d.Allowed {
		log.Print("try again in ", d.RetryAfter)
	}
}
