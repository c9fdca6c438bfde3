package teststore_test

import (
	"errors"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/internal/teststore"
)

// The stand-in and real etcd both run this test, which keeps them alike.
func TestEtcdBehaviour(t *testing.T) {
	t.Run("default", testEtcd)
	t.Run("stand-in", func(t *testing.T) {
		t.Setenv("SPILLWAY_TEST_STORES", "fake")
		testEtcd(t)
	})
}

func testTimeToLive(t *testing.T, client *clientv3.Client) {
	granted, err := client.Grant(t.Context(), 1000)
	if err != nil {
		t.Fatal(err)
	}
	if r, err := client.TimeToLive(t.Context(), granted.ID); err != nil || r.GrantedTTL != 1000 || r.TTL > 1000 || r.TTL < 900 {
		t.Errorf("a live lease: %+v, %v", r, err)
	}
	if r, err := client.TimeToLive(t.Context(), granted.ID+1000); err != nil || r.GrantedTTL != 0 || r.TTL != -1 {
		t.Errorf("an unknown lease: %+v, %v", r, err)
	}
}

func testEtcd(t *testing.T) {
	server := teststore.Etcd(t)
	client, ctx := teststore.EtcdClient(t, server.Addr), t.Context()
	testTimeToLive(t, client)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	lease, err := client.Grant(ctx, 60)
	check(err)
	first, err := client.Put(ctx, "p/a", "1", clientv3.WithLease(lease.ID))
	check(err)
	start := first.Header.Revision

	unchanged := clientv3.Compare(clientv3.ModRevision("p/"), "<", start+1).WithPrefix()
	for _, want := range []bool{true, false} {
		txn, err := client.Txn(ctx).If(unchanged).Then(clientv3.OpPut("p/b", "2")).Commit()
		check(err)
		if txn.Succeeded != want {
			t.Fatalf("a comparison over a prefix gave %v, want %v", txn.Succeeded, want)
		}
	}

	_, err = client.Revoke(ctx, lease.ID)
	check(err)
	if _, err := client.KeepAliveOnce(ctx, lease.ID); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		t.Errorf("renewing a revoked lease: %v", err)
	}
	if _, err := client.Put(ctx, "p/c", "3", clientv3.WithLease(lease.ID)); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		t.Errorf("writing under a revoked lease: %v", err)
	}

	var events string
	watch := client.Watch(ctx, "p/", clientv3.WithPrefix(), clientv3.WithRev(start))
	for want := "PUT p/a;PUT p/b;DELETE p/a;"; events != want; {
		for _, e := range (<-watch).Events {
			events += e.Type.String() + " " + string(e.Kv.Key) + ";"
		}
		if len(events) >= len(want) && events != want {
			t.Fatalf("events %q, want %q", events, want)
		}
	}

	_, err = client.Compact(ctx, start+2)
	check(err)
	if r := <-client.Watch(ctx, "p/a", clientv3.WithRev(start)); !errors.Is(r.Err(), rpctypes.ErrCompacted) {
		t.Errorf("watching from before a compaction: %v", r.Err())
	}

	check(server.Restart())
	got, err := teststore.EtcdClient(t, server.Addr).Get(ctx, "p/", clientv3.WithPrefix())
	check(err)
	if len(got.Kvs) != 1 || string(got.Kvs[0].Key) != "p/b" {
		t.Errorf("after a restart: %v", got.Kvs)
	}
}
