// Command cluster shows three nodes keeping to one limit of 300 calls a second.
// One node is asked for far more than the others. Stop the store while it runs
// to see them fall back to their shares, and start it again to see them return.
//
//	go run ./examples/cluster -redis 127.0.0.1:6379
//	go run ./examples/cluster -etcd 127.0.0.1:2379
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

func main() {
	redisAddr := flag.String("redis", "", "host:port of Redis")
	etcdAddr := flag.String("etcd", "", "host:port of etcd")
	seconds := flag.Int("seconds", 30, "how long to run")
	flag.Parse()
	if err := run(os.Stdout, *redisAddr, *etcdAddr, *seconds); err != nil {
		log.Fatal(err)
	}
}

// node stands for one replica of a service.
type node struct {
	perSecond int
	limit     limiter.Shared
	admitted  atomic.Int64
}

func run(out io.Writer, redisAddr, etcdAddr string, seconds int) error {
	var newStore func() limiter.Store // each node has its own, as each process would
	switch {
	case (redisAddr == "") == (etcdAddr == ""):
		return errors.New("give either -redis or -etcd")
	case redisAddr != "":
		client := redis.NewClient(&redis.Options{Addr: redisAddr})
		defer client.Close()
		newStore = func() limiter.Store { return redislimit.NewStore(client, redislimit.Options{}) }
	default:
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcdAddr}})
		if err != nil {
			return err
		}
		defer client.Close()
		newStore = func() limiter.Store { return etcdlimit.NewStore(client, etcdlimit.Options{}) }
	}

	nodes := []*node{{perSecond: 500}, {perSecond: 50}, {perSecond: 50}}
	for _, n := range nodes {
		var err error
		n.limit, err = newStore().Open(limiter.SharedConfig{Name: "example", Rate: limiter.Rate{Count: 300, Per: time.Second}})
		if err != nil {
			return err
		}
		defer n.limit.Close()
	}

	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	for _, n := range nodes {
		serving.Go(func() { n.serve(ctx) })
	}
	for range seconds {
		time.Sleep(time.Second)
		report(out, nodes)
	}
	return nil
}

func (n *node) serve(ctx context.Context) {
	calls := time.NewTicker(time.Second / time.Duration(n.perSecond))
	defer calls.Stop()
	for ctx.Err() == nil {
		<-calls.C
		// The decision holds even with an error, which Health reports too.
		if d, _ := n.limit.Take(ctx, "", 1); d.Allowed {
			n.admitted.Add(1)
		}
	}
}

func report(out io.Writer, nodes []*node) {
	var total int64
	state := "store healthy"
	for _, n := range nodes {
		admitted := n.admitted.Swap(0)
		total += admitted
		fmt.Fprintf(out, "%3d of %3d   ", admitted, n.perSecond)
		if health := n.limit.Health(); !health.Healthy {
			state = "fair share: " + health.LastError
		}
	}
	fmt.Fprintf(out, "total %3d   %s\n", total, state)
}
