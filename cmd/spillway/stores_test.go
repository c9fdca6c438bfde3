package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/spillway-go/spillway/internal/teststore"
)

func TestTwoProxiesShareAQuotaInRedis(t *testing.T) {
	t.Parallel()
	redis := teststore.Redis(t)
	rules := static("quotas: [{name: q, key: 'header:X-User', rate: 1/h, store: redis, on_failure: allow-all}]")
	a, b := start(t, answer, rules, "--redis", redis.Addr), start(t, answer, rules, "--redis", "redis://"+redis.Addr+"/0")
	users := 0
	// On a busy machine the store may answer too late, and then both pass.
	eventually(t, "one proxy to refuse what the other spent", func() bool {
		users++
		user := fmt.Sprint("X-User: ", users)
		return get(a.url, user).status == http.StatusOK && get(b.url, user).status == http.StatusTooManyRequests
	})
}

func TestRulesFromEtcdThatIsDownAtStart(t *testing.T) {
	t.Parallel()
	etcd := teststore.Etcd(t)
	network, err := teststore.NewProxy(etcd)
	must(t, err)
	t.Cleanup(network.Close)
	client, address := teststore.EtcdClient(t, etcd.Addr), network.Addr
	_, err = client.Put(t.Context(), "/rules", static("quotas: [{name: q, rate: 5/h, store: etcd, on_failure: allow-all}]"))
	must(t, err)
	if etcd.Real { // the stand-in has no users
		_, err = client.UserAdd(t.Context(), "root", "s3/cret")
		must(t, err)
		_, err = client.UserGrantRole(t.Context(), "root", "root")
		must(t, err)
		_, err = client.AuthEnable(t.Context())
		must(t, err)
		address = "http://root:s3%2Fcret@" + address
	}
	network.Cut(true)
	p := start(t, answer, "", "--etcd", address, "--rules", "etcd:/rules")
	network.Cut(false)
	eventually(t, "the quota", func() bool { return get(p.url).status == http.StatusTooManyRequests })
}

func TestPasswordsAreNeverShown(t *testing.T) {
	const secret = "31337"
	var shown []string
	for _, args := range []string{
		"--redis=redis://u:31337@127.0.0.1:port", "--redis=redis://localhost:31337/x@127.0.0.1:1", "--redis=redis://localhost:31337#x@127.0.0.1:1",
		"--redis=redis://:31337%zz@127.0.0.1:1", "--redis=memcached://:31337@127.0.0.1:1", "--redis=redis://127.0.0.1:1?password=31337",
		"--redis=redis+sentinel://:31337@127.0.0.1:1", "--etcd=localhost:31337,x@127.0.0.1:1", "--etcd=ftp://u:31337@127.0.0.1:1",
		"--upstream=http://u:31337@127.0.0.1:1", "--reddis=redis://:31337@127.0.0.1:1", "redis://:31337@127.0.0.1:1",
	} {
		status, _, stderr := command(t, "proxy", "--listen=127.0.0.1:0", "--upstream=127.0.0.1:1", args)
		if shown = append(shown, stderr); status != 2 {
			t.Errorf("%s: status %d, want 2", args, status)
		}
	}
	for _, text := range shown {
		if strings.Contains(text, secret) {
			t.Errorf("the password is in: %s", text)
		}
	}
}

func TestStoresThatAreDownShowNoPassword(t *testing.T) {
	redis, etcd := teststore.Redis(t), teststore.Etcd(t)
	redis.Stop()
	etcd.Stop()
	t.Setenv("SPILLWAY_REDIS", "redis://user:hunter2@"+redis.Addr)
	t.Setenv("SPILLWAY_ETCD", "user:hunter2@"+etcd.Addr)
	t.Setenv("SPILLWAY_ADMIN_TOKEN", "hunter2")
	p := start(t, answer, static("quotas: [{name: r, rate: 100/s, store: redis}, {name: e, rate: 100/s, store: etcd}]"))
	wantStatus(t, get(p.url), http.StatusOK)
	_, help, _ := command(t, "proxy", "--help")
	for _, text := range []string{help, p.log.String(), get(p.admin + "?format=json").body, get(p.admin + "/metrics").body} {
		if strings.Contains(text, "hunter2") {
			t.Errorf("the password is in: %s", text)
		}
	}
}

func TestEachKindOfRedis(t *testing.T) {
	for scheme, want := range map[string]string{
		"rediss://%s": "*redis.Client", "redis+cluster://%s": "*redis.ClusterClient", "redis+sentinel://%s?master_name=m": "*redis.Client",
	} {
		client, err := newRedis(fmt.Sprintf(scheme, "127.0.0.1:0"))
		must(t, err)
		if client.Close(); fmt.Sprintf("%T", client) != want {
			t.Errorf("%s gives a %T", scheme, client)
		}
	}
}
