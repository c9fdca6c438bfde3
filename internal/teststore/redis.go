package teststore

import (
	"context"
	"fmt"
	"net"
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

func startRedis(dir, addr string, extra ...string) (*Server, error) {
	s := &Server{Addr: addr, Real: true}
	args := append([]string{"--bind", "127.0.0.1", "--port", port(addr), "--save", ""}, extra...)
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

// RedisCluster starts a Redis Cluster of three masters for the length of t
// and returns their addresses. It has no stand-in: without redis-server the
// test is skipped, unless real stores are demanded.
func RedisCluster(t testing.TB) []string {
	t.Helper()
	if !useReal(t, redisProgram) {
		t.Skip("a Redis Cluster needs redis-server")
	}
	const masters, slots = 3, 16384
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("forming a Redis Cluster: %v", err)
		}
	}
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
	for _, node := range nodes {
		check(await(t.Context(), func(ctx context.Context) error {
			info, err := node.ClusterInfo(ctx).Result()
			if err == nil && !strings.Contains(info, "cluster_state:ok") {
				return fmt.Errorf("not ready: %s", info)
			}
			return err
		}))
	}
	return addrs
}
