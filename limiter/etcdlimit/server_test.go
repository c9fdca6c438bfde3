package etcdlimit

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
)

// These tests use real time and sockets, and real etcd where it is installed.

func TestMain(m *testing.M) {
	// bufconn starts timers that are due at once. In a bubble under the race
	// detector that has crashed the Go runtime when threads ran in parallel.
	runtime.GOMAXPROCS(1)
	goleak.VerifyTestMain(m)
}

// open opens 100 a year, so that nothing is earned back during a test.
func open(t *testing.T, client *clientv3.Client) *Limiter {
	t.Helper()
	l, err := New(client, Config{Name: "api/all users", Rate: limiter.Rate{Count: 100, Per: 8760 * time.Hour}, Options: Options{LeaseTTL: time.Minute}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() }) // the test may have stopped etcd
	return l
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func awaitRemaining(t *testing.T, l *Limiter, want int) {
	t.Helper()
	eventually(t, fmt.Sprint(want, " remain"), func() bool {
		d, err := l.Take(t.Context(), "", 0)
		return err == nil && d.Remaining == want
	})
}

func TestJoinLeaveAndRestart(t *testing.T) {
	t.Parallel()
	server := teststore.Etcd(t)
	first := open(t, teststore.EtcdClient(t, server.Addr))
	awaitRemaining(t, first, 100)
	second := open(t, teststore.EtcdClient(t, server.Addr))
	awaitRemaining(t, first, 50)
	awaitRemaining(t, second, 50)

	server.Stop()
	eventually(t, "the outage is noticed", func() bool { return !second.Health().Healthy })
	if d, err := second.Take(t.Context(), "", 2); !d.Allowed || d.Remaining != 48 || !errors.Is(err, limiter.ErrStoreUnavailable) {
		t.Errorf("in an outage: %+v, %v", d, err)
	}
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	awaitRemaining(t, second, 48)
	awaitRemaining(t, first, 50)
	if err := second.Close(); err != nil {
		t.Fatal(err)
	}
	awaitRemaining(t, first, 98)
}

// A fleet runs several releases at once, so a change to this layout needs a
// new version.
func TestStoredLayout(t *testing.T) {
	t.Parallel()
	client := teststore.EtcdClient(t, teststore.Etcd(t).Addr)
	var got strings.Builder
	dump := func() {
		all, err := client.Get(t.Context(), "", clientv3.WithPrefix())
		if err != nil {
			t.Fatal(err)
		}
		for _, kv := range all.Kvs {
			if kv.Lease == 0 {
				t.Errorf("%s does not expire", kv.Key)
			}
			fmt.Fprintf(&got, "%sNODE %s\n", kv.Key[:strings.LastIndex(string(kv.Key), "/")+1], kv.Value)
		}
	}
	l := open(t, client)
	awaitRemaining(t, l, 100)
	dump()
	l.bucket.spendAtLeast(time.Hour, 3) // from a time that will not come, so it stays exactly 3
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	dump()
	want, err := os.ReadFile("testdata/layout-" + layout + ".txt")
	if err != nil || got.String() != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("the layout differs (%v):\n%s", err, &got)
	}
	awaitRemaining(t, open(t, client), 97)
}

func TestAForeignRecordIsReported(t *testing.T) {
	client := teststore.EtcdClient(t, teststore.Etcd(t).Addr)
	const key = "spillway/v1/api%2Fall+users/stray"
	if _, err := client.Put(t.Context(), key, `{"share":-5}`); err != nil {
		t.Fatal(err)
	}
	l := open(t, client)
	eventually(t, "the key is named", func() bool { return strings.Contains(l.Health().LastError, key) })
	if _, err := client.Delete(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it recovers", func() bool { return l.Health().Healthy })
}
