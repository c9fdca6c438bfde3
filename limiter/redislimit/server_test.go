package redislimit

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
	"github.com/spillway-go/spillway/limiter/internal/sharetest"
)

// These tests use the client with its default options, over real sockets.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient keeps a busy machine from being mistaken for an outage.
var patient = Options{Timeout: 20 * time.Second}

func open(t testing.TB, client redis.UniversalClient, c Config) *Limiter {
	t.Helper()
	l, err := New(client, c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// silent opens a limit's scripts alone, so that a test knows all the traffic.
func silent(t *testing.T, client redis.UniversalClient, c limiter.SharedConfig) *remote {
	config, err := share.NewConfig(c, share.Options{Prefix: "spillway:"})
	if err != nil {
		t.Fatal(err)
	}
	return newRemote(client, &config)
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

// testChargesOnce flushes the script cache between calls, on keys whose braces
// would send them to different slots.
func testChargesOnce(t *testing.T, client redis.UniversalClient) {
	for i, algorithm := range algorithms {
		l := open(t, client, Config{Name: fmt.Sprint("}{", i), Rate: limiter.Rate{Count: 5, Per: share.MaxWait}, Algorithm: algorithm, Options: patient})
		ops := []op{{key: "{a}", cost: 1, calls: 1}, {key: "{b}", cost: 1, calls: 1}}
		if _, err := l.remote.apply(t.Context(), ops); err != nil {
			t.Fatal(err)
		}
		for left := 3; left >= 0; left-- {
			if err := client.ScriptFlush(t.Context()).Err(); err != nil {
				t.Fatal(err)
			}
			// A slow heartbeat may begin an outage, which is not the subject here.
			eventually(t, "Redis is healthy", func() bool { return l.Health().Healthy })
			if d, err := l.Take(t.Context(), "{a}", 1); err != nil || !d.Allowed || d.Remaining != left {
				t.Fatalf("%v: got %+v, %v, want %d left", algorithm, d, err, left)
			}
		}
	}
}

func TestScriptCacheFlushed(t *testing.T) { testChargesOnce(t, dial(t, teststore.Redis(t).Addr)) }

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: teststore.RedisCluster(t)})
	t.Cleanup(func() { client.Close() })
	testChargesOnce(t, client)
	b := newBridge(t, client)
	t.Run("behaviour", func(t *testing.T) { sharetest.Run(t, b.backend(false)) })
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel, master, replica := teststore.RedisSentinel(t, "main")
	client := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}})
	t.Cleanup(func() { client.Close() })
	l := open(t, client, Config{Name: "n", Rate: limiter.Rate{Count: 10, Per: share.MaxWait}, Options: patient})
	if d, err := l.Take(t.Context(), "k", 3); !d.Allowed || err != nil {
		t.Fatalf("got %+v, %v", d, err)
	}
	copied := dial(t, replica.Addr)
	eventually(t, "the replica has the charge", func() bool { return copied.Exists(t.Context(), l.remote.keyPrefix+"k").Val() == 1 })

	master.Stop()
	eventually(t, "the new master decides, and knows the charge", func() bool {
		d, err := l.Take(t.Context(), "k", 0)
		return err == nil && d.Remaining == 7
	})
	if got := drain(l, "k"); got != 7 {
		t.Errorf("admitted %d after the failover, want 7", got)
	}
}

func proxied(t *testing.T) (*teststore.Server, *teststore.Proxy, *redis.Client) {
	server := teststore.Redis(t)
	proxy, err := teststore.NewProxy(server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(proxy.Close)
	return server, proxy, dial(t, proxy.Addr)
}

func TestLostReplyChargesOnce(t *testing.T) {
	_, proxy, client := proxied(t)
	r := silent(t, client, limiter.SharedConfig{Name: "n", Rate: perHour(10)})
	charge := []op{{cost: 1, calls: 1}}
	if _, err := r.apply(t.Context(), charge); err != nil {
		t.Fatal(err)
	}
	proxy.LoseReply()
	if _, err := r.apply(t.Context(), charge); err == nil {
		t.Fatal("the client sent the script again")
	}
	if results, err := r.apply(t.Context(), charge); err != nil || results[0].remaining != 7 {
		t.Errorf("after three charges: %+v, %v", results, err)
	}
}

func TestRedisFailsAndReturns(t *testing.T) {
	t.Parallel()
	server, proxy, client := proxied(t)
	l := open(t, client, Config{Name: "n", Rate: perSecond(1e6)})
	works := func() bool {
		_, err := l.Take(t.Context(), "", 1)
		return err == nil
	}
	for name, breakIt := range map[string]func(bool){
		"cut off": proxy.Cut,
		"killed": func(down bool) {
			if server.Stop(); !down {
				if err := server.Restart(); err != nil {
					t.Fatal(err)
				}
			}
		},
	} {
		eventually(t, "Redis decides", works)
		breakIt(true)
		if d, err := l.Take(t.Context(), "", 1); !d.Allowed || !errors.Is(err, limiter.ErrStoreUnavailable) {
			t.Errorf("%s: got %+v, %v", name, d, err)
		}
		breakIt(false)
		eventually(t, "Redis decides again after being "+name, works)
	}
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	// This is no host:port, so the client fails before it reaches the network.
	client := redis.NewClient(&redis.Options{Addr: "redis://app:hunter2@127.0.0.1:1", DialerRetries: 1})
	t.Cleanup(func() { client.Close() })
	l := open(t, client, Config{Name: "n", Rate: perSecond(1), Options: patient})
	_, err := l.Take(t.Context(), "", 1)
	if text := fmt.Sprintf("%v %+v", err, l.Health()); strings.Contains(text, "hunter2") || !strings.Contains(text, "too many colons") {
		t.Error(text)
	}
}

func TestBadOptions(t *testing.T) {
	client := new(link)
	for names, c := range map[string]Config{
		"Prefix":  {Rate: perSecond(1), Options: Options{Prefix: "{app}"}},
		"Timeout": {Rate: perSecond(1), Options: Options{Timeout: -1}},
		"Nodes":   {Rate: perSecond(1), Options: Options{Nodes: -1}},
		"1ms":     {Rate: limiter.Rate{Count: 1, Per: time.Microsecond}, Algorithm: limiter.AlgSlidingLog},
	} {
		c.Name = "n"
		if _, err := New(client, c); err == nil || !strings.Contains(err.Error(), names) {
			t.Errorf("got %v, want an error that names %s", err, names)
		}
	}
}

func TestLocalDecisionsAllocateNothing(t *testing.T) {
	l := &Limiter{config: share.Config{SharedConfig: limiter.SharedConfig{Rate: perSecond(100), Burst: 100}}}
	l.leases = newLeases(l)
	held := &lease{key: "busy"}
	held.balance.Store(50)
	held.last.Store(&refill{dryUntil: time.Hour})
	l.leases.byKey.Store(held.key, held)
	l.fallback, _ = newFallback(&l.config, 0.5)
	key := strings.Clone("busy")
	take := func() { _, _ = l.Take(t.Context(), key, 1) } // admits at first, and then refuses
	if n := testing.AllocsPerRun(200, take); n != 0 {
		t.Errorf("a leased call allocates %v times", n)
	}
	l.status.Close()
	if n := testing.AllocsPerRun(200, take); n != 0 {
		t.Errorf("a call in an outage allocates %v times", n)
	}
}

// A fleet runs several releases at once, so a change to this layout needs a
// new version.
func TestStoredLayout(t *testing.T) {
	ctx, client := t.Context(), dial(t, teststore.Redis(t).Addr)
	for _, algorithm := range algorithms {
		r := silent(t, client, limiter.SharedConfig{Name: "api/per user", Rate: limiter.Rate{Count: 10, Per: 1000 * time.Hour}, Algorithm: algorithm})
		r.node = "NODE"
		ops := []op{{key: "ann", cost: 3, calls: 1}, {key: shorten(strings.Repeat("x", 65)), cost: 1, calls: 2}}
		_, applyErr := r.apply(ctx, ops)
		_, _, reportErr := r.report(ctx, 250000)
		if err := errors.Join(applyErr, reportErr); err != nil {
			t.Fatal(err)
		}
	}
	var got strings.Builder
	for _, key := range slices.Sorted(slices.Values(client.Keys(ctx, "*").Val())) {
		if client.PTTL(ctx, key).Val() <= 0 {
			t.Errorf("%s does not expire", key)
		}
		kind := client.Type(ctx, key).Val()
		fmt.Fprint(&got, key, " ", kind, " ")
		switch kind {
		case "string":
			fmt.Fprintln(&got, client.Get(ctx, key).Val())
		case "list":
			fmt.Fprintln(&got, client.LRange(ctx, key, 0, -1).Val())
		case "hash":
			fmt.Fprintln(&got, client.HGetAll(ctx, key).Val())
		case "zset":
			z := client.ZRangeWithScores(ctx, key, 0, -1).Val()[0]
			fmt.Fprintf(&got, "%v=%s\n", z.Member, regexp.MustCompile(`^\d{13}$`).ReplaceAllString(fmt.Sprintf("%.0f", z.Score), "MILLISECONDS"))
		}
	}
	text := regexp.MustCompile(`\b\d{16}\b`).ReplaceAllString(got.String(), "MICROSECONDS")
	want, err := os.ReadFile("testdata/layout-" + layout + ".txt")
	if err != nil || text != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("the layout differs (%v):\n%s", err, text)
	}
}
