package redislimit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed" // the scripts
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

var (
	//go:embed lua/begin.lua
	beginLua string
	//go:embed lua/end.lua
	endLua string
	//go:embed lua/bucket.lua
	bucketLua string
	//go:embed lua/fixed.lua
	fixedLua string
	//go:embed lua/sliding.lua
	slidingLua string
	//go:embed lua/nodes.lua
	nodesLua string
)

const (
	// layout versions the keys and their values. Nodes with different layouts
	// do not see each other.
	layout = "v1"
	// maxPlainKey is the longest key that is stored as it is.
	maxPlainKey = 64
	// nodeTTL outlasts three reports.
	nodeTTL = 3500 * time.Millisecond
	// leaving is the load that a node reports last.
	leaving = -1
)

// shorten bounds a key. A digest is longer than any plain key, so the two
// kinds cannot collide.
func shorten(key string) string {
	if len(key) <= maxPlainKey {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return "#" + hex.EncodeToString(sum[:])
}

// op is one step of a script call: a charge of so many calls of one cost, or,
// with a negative cost, a refund of the charge that has stamp.
type op struct {
	key   string
	cost  int64
	calls int64
	stamp int64
	lease *lease // the lease that the permits are for, if any
}

// result is Redis's answer to a charge.
type result struct {
	granted   int64 // calls
	remaining int64 // permits
	wait      time.Duration
	reset     time.Duration
	stamp     int64
}

type script struct{ source, hash string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// remote is a limit's state in Redis.
type remote struct {
	client       redis.UniversalClient
	limit, nodes script
	base         string // begins every key; its braces keep them all in one slot
	keyPrefix    string
	rate         [3]any // count, period and burst, boxed once
	node         string
}

func newRemote(client redis.UniversalClient, c *share.Config) *remote {
	tag, source := "tb", bucketLua
	switch c.Algorithm {
	case limiter.AlgFixedWindow:
		tag, source = "fw", fixedLua
	case limiter.AlgSlidingWindow:
		tag, source = "sw", "local grains = 64\n"+slidingLua
	case limiter.AlgSlidingLog:
		tag, source = "sl", "local grains = forever\n"+slidingLua
	}
	base := c.Prefix + layout + ":{" + c.StoredName() + "}:"
	period := strconv.FormatFloat(float64(c.Rate.Per)/float64(time.Microsecond), 'f', -1, 64)
	return &remote{
		client: client, limit: newScript(beginLua + source + endLua), nodes: newScript(nodesLua),
		base: base, keyPrefix: base + tag + ":", rate: [3]any{c.Rate.Count, period, c.Burst}, node: rand.Text(),
	}
}

// apply runs ops, in order, in one atomic step.
func (r *remote) apply(ctx context.Context, ops []op) ([]result, error) {
	args := append(make([]any, 0, 6+3*len(ops)), nil, nil, len(ops))
	for i := range ops {
		args = append(args, r.keyPrefix+ops[i].key)
	}
	args = append(args, r.rate[:]...)
	for _, o := range ops {
		if o.cost < 0 {
			args = append(args, o.cost, o.stamp)
		} else {
			args = append(args, o.cost, o.calls)
		}
	}
	numbers, err := r.eval(ctx, r.limit, args, 5*len(ops))
	if err != nil {
		return nil, err
	}
	results := make([]result, len(ops))
	for i := range results {
		n := numbers[5*i:]
		results[i] = result{n[0], n[1], time.Duration(n[2]) * time.Microsecond, time.Duration(n[3]) * time.Microsecond, n[4]}
	}
	return results, nil
}

// report registers this node's load, and returns the cluster's size and load.
func (r *remote) report(ctx context.Context, load int64) (nodes int, total int64, err error) {
	args := []any{nil, nil, 2, r.base + "nodes", r.base + "loads", r.node, load, nodeTTL.Milliseconds()}
	numbers, err := r.eval(ctx, r.nodes, args, 2)
	if err != nil {
		return 0, 0, err
	}
	return int(numbers[0]), numbers[1], nil
}

// once is a command that go-redis must not send again after a timeout or a
// broken connection, since the first may have charged.
type once struct{ *redis.IntSliceCmd }

func (once) NoRetry() bool { return true }

// eval runs a script that returns so many numbers. It fills in the first two args.
func (r *remote) eval(ctx context.Context, s script, args []any, want int) ([]int64, error) {
	send := func(verb, body string) ([]int64, error) {
		args[0], args[1] = verb, body
		cmd := redis.NewIntSliceCmd(ctx, args...)
		cmd.SetFirstKeyPos(3)
		err := r.client.Process(ctx, once{cmd})
		return cmd.Val(), err
	}
	numbers, err := send("evalsha", s.hash)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		numbers, err = send("eval", s.source)
	}
	if err == nil && len(numbers) != want {
		err = fmt.Errorf("the script returned %d numbers, not %d", len(numbers), want)
	}
	return numbers, err
}
