package etcdrules_test

import (
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules/etcdrules"
)

func ExampleWatch() {
	client, err := clientv3.NewFromURL("http://127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	watcher, err := etcdrules.Watch(rt, client, etcdrules.Config{Key: "/checkout/rules"})
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()
}
