package etcdrules

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/internal/teststore"
)

const key = "/test/rules"

func put(t *testing.T, client *clientv3.Client, limit string) int64 {
	t.Helper()
	reply, err := client.Put(t.Context(), key, "version: 1\nguards: {a: {max_concurrency: "+limit+"}}")
	if err != nil {
		t.Fatal(err)
	}
	return reply.Header.Revision
}

func watch(t *testing.T, client *clientv3.Client, timeout time.Duration) *adaptive.Runtime {
	t.Helper()
	rt, err := adaptive.New(adaptive.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rt.Close() })
	w, err := Watch(rt, client, Config{Key: key, Timeout: timeout})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.Close() })
	return rt
}

// await waits for the limit, and for an error that holds trouble, or none if it is empty.
func await(t *testing.T, rt *adaptive.Runtime, limit int, trouble string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		got, last := rt.Config().Guards["a"].MaxConcurrency, rt.Stats().Rules.LastError
		if got == limit && strings.Contains(last, trouble) && (last == "") == (trouble == "") {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("limit %d and error %q, want %d and %q", got, last, limit, trouble)
		}
	}
}

func TestFollowsTheKey(t *testing.T) {
	t.Parallel()
	client := teststore.EtcdClient(t, teststore.Etcd(t).Addr)
	put(t, client, "1")
	rt := watch(t, client, time.Minute)
	if rt.Stats().Rules.Reloads != 1 {
		t.Fatal("Watch returned before the rules were in force")
	}
	put(t, client, "2")
	await(t, rt, 2, "")
	put(t, client, "many")
	await(t, rt, 2, "etcd:/test/rules:2:14: guards.a.max_concurrency")
	put(t, client, "3")
	await(t, rt, 3, "")
	if _, err := client.Delete(t.Context(), key); err != nil {
		t.Fatal(err)
	}
	await(t, rt, 3, "does not exist")
	put(t, client, "3")
	await(t, rt, 3, "")
}

// lateWatcher lets a test act between the reading of the key and the watch.
type lateWatcher struct {
	clientv3.Watcher
	begin chan struct{}
	calls atomic.Int32
}

func (w *lateWatcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	select {
	case <-w.begin:
	case <-ctx.Done():
	}
	w.calls.Add(1)
	return w.Watcher.Watch(ctx, key, options...)
}

func TestCompactionHidesNoChange(t *testing.T) {
	t.Parallel()
	client := teststore.EtcdClient(t, teststore.Etcd(t).Addr)
	late := &lateWatcher{Watcher: client.Watcher, begin: make(chan struct{})}
	client.Watcher = late
	revision := put(t, client, "1")
	rt := watch(t, client, time.Minute)
	for n := 2; n <= 4; n++ {
		revision = max(revision, put(t, client, fmt.Sprint(n)))
	}
	if _, err := client.Compact(t.Context(), revision); err != nil {
		t.Fatal(err)
	}
	close(late.begin)
	await(t, rt, 4, "")
	put(t, client, "5")
	await(t, rt, 5, "")
	if late.calls.Load() < 2 {
		t.Error("compaction did not end the first watch")
	}
}

func TestStartsWhileEtcdIsDown(t *testing.T) {
	t.Parallel()
	server := teststore.Etcd(t)
	put(t, teststore.EtcdClient(t, server.Addr), "1")
	server.Stop()
	rt := watch(t, teststore.EtcdClient(t, server.Addr), 500*time.Millisecond)
	await(t, rt, 0, "cannot be read")
	if err := server.Restart(); err != nil {
		t.Fatal(err)
	}
	await(t, rt, 1, "")
	if got := rt.Stats().Rules.Errors; got != 1 {
		t.Errorf("one outage counted as %d errors", got)
	}
}
