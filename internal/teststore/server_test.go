package teststore_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/internal/teststore"
)

// Run with -v, this says which kind of servers the tests use on this machine.
func TestServersAnswer(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: teststore.Redis(t).Addr})
	defer client.Close()
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Error(err)
	}
	if _, err := teststore.EtcdClient(t, teststore.Etcd(t).Addr).Get(t.Context(), "key"); err != nil {
		t.Error(err)
	}
}
