package teststore

import (
	"context"
	"net"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const etcdProgram = "etcd"

// Etcd starts etcd, or else a [FakeEtcd], for the length of t.
func Etcd(t testing.TB) *Server {
	t.Helper()
	if useReal(t, etcdProgram) {
		s, err := StartEtcd(t.TempDir())
		return own(t, "real etcd", s, err)
	}
	fake := NewFakeEtcd()
	t.Cleanup(fake.Close)
	s := &Server{Addr: "127.0.0.1:0"}
	s.start = func() error {
		l, err := net.Listen("tcp", s.Addr)
		if err != nil {
			return err
		}
		s.Addr, s.stop = l.Addr().String(), fake.Serve(l)
		return nil
	}
	return own(t, "in-process etcd (stand-in)", s, s.start())
}

// StartEtcd starts a one-member etcd with its data in dir. The caller stops it.
func StartEtcd(dir string) (*Server, error) {
	addr, peer, err := freeAddrs()
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: addr, Real: true}
	ready := func(ctx context.Context) error {
		if err := s.accepts(ctx); err != nil {
			return err
		}
		client, err := DialEtcd(addr)
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = client.Get(ctx, "ready")
		return err
	}
	s.start = func() error {
		return s.run(dir, ready, etcdProgram, "--name", "test", "--data-dir", "data",
			"--listen-client-urls", "http://"+addr, "--advertise-client-urls", "http://"+addr,
			"--listen-peer-urls", "http://"+peer, "--initial-advertise-peer-urls", "http://"+peer,
			"--initial-cluster", "test=http://"+peer,
			"--heartbeat-interval", "20", "--election-timeout", "200")
	}
	return s, s.start()
}

// DialEtcd returns a client of addr that has default options and logs nothing.
// The caller closes it.
func DialEtcd(addr string, options ...grpc.DialOption) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: []string{addr}, Logger: zap.NewNop(), DialOptions: options})
}

// EtcdClient is [DialEtcd] for the length of t.
func EtcdClient(t testing.TB, addr string, options ...grpc.DialOption) *clientv3.Client {
	t.Helper()
	client, err := DialEtcd(addr, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() }) // it reports its own cancellation
	return client
}
