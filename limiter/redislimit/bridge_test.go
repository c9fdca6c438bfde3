package redislimit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/internal/teststore"
)

// bridge lets code in a synctest bubble use a server outside it. A round trip
// takes no time, and the scripts read the test's clock in place of TIME.
type bridge struct {
	server redis.UniversalClient
	work   chan func()
	done   chan struct{}

	mu      sync.Mutex
	scripts map[string]*redis.Script // by the hash of the original
}

func newBridge(t *testing.T, server redis.UniversalClient) *bridge {
	b := &bridge{server: server, work: make(chan func()), done: make(chan struct{}), scripts: map[string]*redis.Script{}}
	go func() {
		for f := range b.work {
			f()
			b.done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(b.work) })
	return b
}

func dial(t *testing.T, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { client.Close() })
	return client
}

func bridgeToRedis(t *testing.T) *bridge { return newBridge(t, dial(t, teststore.Redis(t).Addr)) }

type noScript struct{}

func (noScript) Error() string { return "NOSCRIPT No matching script" }
func (noScript) RedisError()   {}

func (b *bridge) eval(cmd once, now time.Time) (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	args := cmd.Args()
	hash := args[1].(string)
	if source := hash; args[0] == "eval" {
		hash = redis.NewScript(source).Hash()
		// Keys expire in real time, which must not matter on a slow machine.
		edit := strings.NewReplacer("call('TIME')", "{0, ARGV[#ARGV]}", "+ 1000)", "+ 600000)")
		b.scripts[hash] = redis.NewScript(edit.Replace(source))
	}
	if b.scripts[hash] == nil {
		return noScript{}
	}
	keys := make([]string, args[2].(int))
	for i := range keys {
		keys[i] = args[3+i].(string)
	}
	var numbers []int64
	b.work <- func() {
		numbers, err = b.scripts[hash].Run(context.Background(), b.server, keys, append(args[3+len(keys):], now.UnixMicro())...).Int64Slice()
	}
	<-b.done
	cmd.SetVal(numbers)
	return err
}

// link is one node's client, and the state of its network.
type link struct {
	redis.UniversalClient
	bridge *bridge
	clock  func() time.Time

	refused, hung atomic.Bool
	latency       time.Duration
	trips         atomic.Int64
}

func (b *bridge) link() *link { return &link{bridge: b, clock: time.Now} }

func (l *link) Process(ctx context.Context, cmd redis.Cmder) error {
	l.trips.Add(1)
	if l.refused.Load() {
		return errors.New("connection refused")
	}
	if l.hung.Load() {
		time.Sleep(5 * time.Second) // as the client does by default, whatever ctx says
		return errors.New("i/o timeout")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	time.Sleep(l.latency)
	return l.bridge.eval(cmd.(once), l.clock())
}
