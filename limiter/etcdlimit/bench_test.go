package etcdlimit

import (
	"testing"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

// BenchmarkTake decides from the share of a node that has joined its cluster.
func BenchmarkTake(b *testing.B) {
	client := teststore.EtcdClient(b, teststore.Etcd(b).Addr)
	sharetest.BenchTake(b, 1, func(b *testing.B, r limiter.Rate) limiter.Shared {
		l, err := New(client, Config{Name: b.Name(), Rate: r})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = l.Close() }) // etcd is about to stop
		eventually(b, "the node has the whole limit", func() bool { return l.bucket.size() == whole })
		return l
	})
}
