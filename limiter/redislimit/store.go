package redislimit

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

// Options are the settings that all limits of a Store have in common.
type Options struct {
	// Prefix begins every key. It must not contain braces. Default: "spillway:".
	Prefix string
	// Timeout is the longest that a call waits for Redis. Allow for two round
	// trips. Default: 50 ms.
	Timeout time.Duration
	// Nodes is the size of cluster to assume if Redis is down before this node
	// has ever reached it. Default: 4.
	Nodes int
}

// Config describes a limit that applies to each key separately.
type Config struct {
	// Name identifies the limit: nodes that use one name share it. Required.
	Name string
	// Rate is the limit for the whole cluster, for each key. Required.
	Rate limiter.Rate
	// Burst is the size of the token bucket. Default: Rate.Count.
	Burst int
	// Algorithm is any but the leaky bucket. Default: the token bucket.
	Algorithm limiter.Algorithm
	// MaxKeys bounds the keys that this node tracks in its own memory.
	// Default: as for [limiter.KeyedConfig].
	MaxKeys int
	// Leased lets the node take permits ahead for busy keys. They are charged
	// before they are used, so the total never exceeds the limit's. One span of
	// time can see more than in exact mode, by the permits that all nodes hold:
	// at most a tenth of a second's worth, and at most half the burst.
	Leased bool
	// OnFailure says what happens while Redis cannot be reached.
	// Default: the node's fair share.
	OnFailure limiter.FailurePolicy

	Options
}

// Store opens limits on one Redis. It implements [limiter.Store].
type Store struct {
	client  redis.UniversalClient
	options Options
	memory  share.Memory
	limits  register
}

// NewStore returns a Store that uses client, which stays the caller's to
// close. Open reports a mistake in options.
func NewStore(client redis.UniversalClient, options Options) *Store {
	return &Store{client: client, options: options}
}

// New opens one limit. It succeeds while Redis is down.
func New(client redis.UniversalClient, c Config) (*Limiter, error) {
	return NewStore(client, c.Options).open(limiter.SharedConfig{
		Name: c.Name, Rate: c.Rate, Burst: c.Burst, Algorithm: c.Algorithm,
		MaxKeys: c.MaxKeys, Keyed: true, Leased: c.Leased, OnFailure: c.OnFailure,
	})
}

// Open opens a limit, which reports to Redis in the background. It refuses the
// leaky bucket.
func (s *Store) Open(c limiter.SharedConfig) (limiter.Shared, error) {
	l, err := s.open(c)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (s *Store) open(c limiter.SharedConfig) (l *Limiter, err error) {
	o := s.options
	o.Prefix = cmp.Or(o.Prefix, "spillway:")
	config, err := share.NewConfig(c, share.Options(o))
	switch {
	case err != nil:
	case s.client == nil:
		err = errors.New("the client is nil")
	case c.Algorithm == limiter.AlgLeakyBucket:
		err = errors.New("a leaky-bucket cannot be shared; use a token-bucket with a small burst")
	case c.Algorithm != limiter.AlgTokenBucket && c.Rate.Per < time.Millisecond && c.Rate != limiter.Unlimited():
		err = fmt.Errorf("rate Per must be at least 1ms for a shared %v, got %v", c.Algorithm, c.Rate.Per)
	default:
		l, err = start(s, config)
	}
	if err != nil {
		return nil, fmt.Errorf("redislimit: limit %.80q: %w", c.Name, err)
	}
	return l, nil
}
