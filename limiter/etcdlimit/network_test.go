package etcdlimit

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"github.com/spillway-go/spillway/internal/teststore"
)

// link is one node's way to an in-process etcd, for use in a synctest bubble.
type link struct {
	client *clientv3.Client
	etcd   *teststore.FakeEtcd

	listener atomic.Pointer[bufconn.Listener]
	stop     func()
	delay    atomic.Int64 // before a write takes effect, even if its sender has given up

	mu     sync.Mutex
	writes []time.Time
}

func newEtcd(t *testing.T) *teststore.FakeEtcd {
	etcd := teststore.NewFakeEtcd()
	t.Cleanup(func() {
		time.Sleep(10 * time.Second) // for delayed writes
		etcd.Close()
	})
	return etcd
}

func newLink(t *testing.T, etcd *teststore.FakeEtcd) *link {
	l := &link{etcd: etcd}
	l.mend()
	t.Cleanup(l.cut)
	l.client = teststore.EtcdClient(t, "127.0.0.1:0", grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return l.listener.Load().DialContext(ctx)
	}))
	l.client.Watcher = watcher{l.client.Watcher, pb.NewWatchClient(l.client.ActiveConnection())}
	return l
}

func (l *link) cut() { l.stop() }

func (l *link) mend() {
	listener := bufconn.Listen(1 << 16)
	l.listener.Store(listener)
	l.stop = l.etcd.Serve(listener, grpc.UnaryInterceptor(l.intercept))
}

func (l *link) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if info.FullMethod == "/etcdserverpb.KV/Txn" {
		l.mu.Lock()
		l.writes = append(l.writes, time.Now())
		l.mu.Unlock()
		time.Sleep(time.Duration(l.delay.Load()))
	}
	return handle(ctx, request)
}

func (l *link) written() []time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes
}

// watcher replaces the client's, which waits on a package-level channel and so
// would stop a bubble's clock.
type watcher struct {
	clientv3.Watcher
	remote pb.WatchClient
}

func (w watcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	op := clientv3.OpGet(key, options...)
	create := &pb.WatchCreateRequest{Key: op.KeyBytes(), RangeEnd: op.RangeBytes(), StartRevision: op.Rev()}
	changes := make(chan clientv3.WatchResponse)
	go func() {
		defer close(changes)
		stream, err := w.remote.Watch(ctx)
		if err != nil || stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}) != nil {
			return
		}
		for r, err := stream.Recv(); err == nil; r, err = stream.Recv() {
			select {
			case changes <- clientv3.WatchResponse{Header: r.Header, Events: r.Events}:
			case <-ctx.Done():
			}
		}
	}()
	return changes
}
