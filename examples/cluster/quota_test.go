package main

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules"
	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

// patience keeps a busy machine from being mistaken for an outage.
const patience = 20 * time.Second

// quotaRules has so long a period that nothing is earned back during a test.
func quotaRules(t *testing.T, store string, count int) adaptive.Config {
	t.Helper()
	config, err := rules.Parse("rules.yaml", fmt.Appendf(nil, `version: 1
guards:
  api:
    static: true
    quotas:
      - name: all-users
        rate: %d/87600h
        store: %s
        on_failure: fair-share
`, count, store), adaptive.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func admit(t *testing.T, rt *adaptive.Runtime, calls int) (admitted int) {
	for range calls {
		p, err := rt.Outbound("api").Acquire(t.Context())
		if err == nil {
			p.Done(nil)
			admitted++
		} else if !errors.Is(err, adaptive.ErrRejected) {
			t.Error(err)
		}
	}
	return admitted
}

func TestAQuotaInAStoreOutlivesReloadsAndRestarts(t *testing.T) {
	redisClient := redis.NewClient(&redis.Options{Addr: teststore.Redis(t).Addr})
	defer redisClient.Close()
	etcdClient := teststore.EtcdClient(t, teststore.Etcd(t).Addr)
	start := func(t *testing.T, config adaptive.Config) *adaptive.Runtime {
		config.Logger = slog.New(slog.DiscardHandler)
		config.Stores = map[string]limiter.Store{
			"redis": redislimit.NewStore(redisClient, redislimit.Options{Timeout: patience}),
			"etcd":  etcdlimit.NewStore(etcdClient, etcdlimit.Options{Timeout: patience, LeaseTTL: time.Minute}),
		}
		rt, err := adaptive.New(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = rt.Close() }) // it may be closed already
		return rt
	}
	for _, store := range []string{"redis", "etcd"} {
		t.Run(store, func(t *testing.T) {
			rt := start(t, quotaRules(t, store, 1000))
			var callers sync.WaitGroup
			for i := range 10 {
				callers.Go(func() {
					if got := admit(t, rt, 50); got != 50 {
						t.Errorf("a reload refused %d calls under the limit", 50-got)
					}
				})
				if err := rt.Reload(quotaRules(t, store, 1001+i), ""); err != nil {
					t.Error(err)
				}
			}
			callers.Wait()
			if err := rt.Close(); err != nil {
				t.Fatal(err)
			}
			if got := admit(t, start(t, quotaRules(t, store, 1000)), 1000); got != 500 {
				t.Errorf("admitted %d after a restart, want the 500 that were left", got)
			}
		})
	}
}
