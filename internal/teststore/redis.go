package teststore

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

const redisProgram = "redis-server"

// Redis starts redis-server, or else miniredis, for the length of t.
func Redis(t testing.TB) *Server {
	t.Helper()
	if useReal(t, redisProgram) {
		s, err := StartRedis(t.TempDir())
		return own(t, "real redis-server", s, err)
	}
	s := &Server{Addr: "127.0.0.1:0"}
	s.start = func() error {
		m := miniredis.NewMiniRedis()
		if err := m.StartAddr(s.Addr); err != nil {
			return err
		}
		s.Addr, s.stop = m.Addr(), m.Close
		return nil
	}
	return own(t, "miniredis (stand-in)", s, s.start())
}

// StartRedis starts redis-server in dir, without persistence. The caller
// stops it.
func StartRedis(dir string) (*Server, error) {
	addr, _, err := freeAddrs()
	if err != nil {
		return nil, err
	}
	return startRedis(dir, addr)
}

func startRedis(dir, addr string, args ...string) (*Server, error) {
	s := &Server{Addr: addr, Real: true}
	args = append(args, "--bind", "127.0.0.1", "--port", port(addr), "--save", "")
	s.start = func() error { return s.run(dir, s.accepts, redisProgram, args...) }
	return s, s.start()
}

func (s *Server) accepts(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func port(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// needRedis skips t unless it can run what, which has no stand-in. It returns a
// function that fails t on an error.
func needRedis(t testing.TB, what string) (check func(error)) {
	t.Helper()
	if !useReal(t, redisProgram) {
		t.Skip(what, "needs", redisProgram)
	}
	return func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("forming %s: %v", what, err)
		}
	}
}

// awaitText waits until the answer to a command contains want.
func awaitText(ctx context.Context, addr, want string, command ...any) error {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	return await(ctx, func(ctx context.Context) error {
		answer, err := client.Do(ctx, command...).Result()
		if err == nil && !strings.Contains(fmt.Sprint(answer), want) {
			return fmt.Errorf("not ready: %v", answer)
		}
		return err
	})
}

// RedisCluster starts a Redis Cluster of three masters for the length of t
// and returns their addresses. It has no stand-in: without redis-server the
// test is skipped, unless real stores are demanded.
func RedisCluster(t testing.TB) []string {
	t.Helper()
	check := needRedis(t, "a Redis Cluster")
	const masters, slots = 3, 16384
	var addrs []string
	var nodes []*redis.Client
	for i := range masters {
		addr, bus, err := freeAddrs()
		check(err)
		s, err := startRedis(t.TempDir(), addr, "--cluster-enabled", "yes", "--cluster-port", port(bus))
		own(t, "real Redis Cluster node", s, err)
		node := redis.NewClient(&redis.Options{Addr: addr})
		defer node.Close()
		check(node.ClusterAddSlotsRange(t.Context(), i*slots/masters, (i+1)*slots/masters-1).Err())
		for _, earlier := range nodes {
			check(earlier.Do(t.Context(), "cluster", "meet", "127.0.0.1", port(addr), port(bus)).Err())
		}
		addrs, nodes = append(addrs, addr), append(nodes, node)
	}
	for _, addr := range addrs {
		check(awaitText(t.Context(), addr, "cluster_state:ok", "cluster", "info"))
	}
	return addrs
}

// RedisSentinel starts a master, a replica and a Sentinel that knows the master
// as name, for the length of t. Like [RedisCluster] it has no stand-in.
func RedisSentinel(t testing.TB, name string) (sentinel, master, replica *Server) {
	t.Helper()
	check := needRedis(t, "a Sentinel group")
	start := func(role, config string, extra ...string) *Server {
		t.Helper()
		addr, _, err := freeAddrs()
		check(err)
		dir := t.TempDir()
		path := filepath.Join(dir, "redis.conf") // a Sentinel rewrites it, and makes the others do so
		check(os.WriteFile(path, []byte(config), 0o600))
		s, err := startRedis(dir, addr, append([]string{path}, extra...)...)
		return own(t, "real Redis "+role, s, err)
	}
	master = start("master", "repl-diskless-sync-delay 0\n")
	at := "127.0.0.1 " + port(master.Addr)
	replica = start("replica", "replicaof "+at+"\n")
	check(awaitText(t.Context(), replica.Addr, "master_link_status:up", "info", "replication"))
	sentinel = start("Sentinel", fmt.Sprintf("sentinel monitor %[1]s %[2]s 1\n"+
		"sentinel down-after-milliseconds %[1]s 1500\nsentinel failover-timeout %[1]s 3000\n", name, at), "--sentinel")
	check(awaitText(t.Context(), sentinel.Addr, "master-link-status:ok", "sentinel", "replicas", name))
	return sentinel, master, replica
}
