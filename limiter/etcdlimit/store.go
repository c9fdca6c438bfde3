package etcdlimit

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

const (
	defaultLeaseTTL = 10 * time.Second
	// minLeaseTTL lets a node notice that it is cut off before its lease ends.
	minLeaseTTL = renewEvery + 2*callTimeout
	// maxLeaseTTL is well below the longest lease that etcd grants.
	maxLeaseTTL = 10 * 365 * 24 * time.Hour
)

// Options are the settings that all limits of a Store have in common.
type Options struct {
	// Prefix begins every key. Default: "spillway/".
	Prefix string
	// Timeout is how long a call waits for a newly opened limit to get its
	// share. Later calls never wait. Default: 50 ms.
	Timeout time.Duration
	// Nodes is the size of cluster to assume if etcd is down before this node
	// has ever reached it. Default: 4.
	Nodes int
	// LeaseTTL is how long the share of a node that crashed or is cut off stays
	// reserved for it. At least 3 s. Default: 10 s.
	LeaseTTL time.Duration
}

// Config describes one limit. Its fields are those of [limiter.SharedConfig].
type Config struct {
	Name      string                // required; nodes that use one name share the limit
	Rate      limiter.Rate          // required; for the whole cluster
	Burst     int                   // default: Rate.Count
	OnFailure limiter.FailurePolicy // default: keep the last share
	Options
}

// Store opens limits on one etcd cluster. It implements [limiter.Store].
type Store struct {
	client  *clientv3.Client
	options Options
	memory  share.Memory

	mu    sync.Mutex
	seats map[string]*seat // by name
}

// NewStore returns a Store that uses client, which stays the caller's to
// close. Open reports a mistake in options.
func NewStore(client *clientv3.Client, options Options) *Store {
	return &Store{client: client, options: options, seats: map[string]*seat{}}
}

// New opens one limit. It succeeds while etcd is down.
func New(client *clientv3.Client, c Config) (*Limiter, error) {
	return NewStore(client, c.Options).open(limiter.SharedConfig{Name: c.Name, Rate: c.Rate, Burst: c.Burst, OnFailure: c.OnFailure})
}

// Open opens a limit, which joins the cluster in the background. It refuses
// keyed limits and every algorithm but the token bucket. Leased makes no
// difference, since all decisions are local.
//
// A Store is one node. If the name is open on it already, both handles draw on
// one share, and the new Rate and Burst apply once the older handle is closed.
func (s *Store) Open(c limiter.SharedConfig) (limiter.Shared, error) {
	l, err := s.open(c)
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (s *Store) open(c limiter.SharedConfig) (*Limiter, error) {
	o := s.options
	config, err := share.NewConfig(c, share.Options{Prefix: cmp.Or(o.Prefix, "spillway/"), Timeout: o.Timeout, Nodes: o.Nodes})
	ttl := cmp.Or(o.LeaseTTL, defaultLeaseTTL)
	switch {
	case err != nil:
	case s.client == nil:
		err = errors.New("the client is nil")
	case ttl < minLeaseTTL || ttl > maxLeaseTTL:
		err = fmt.Errorf("option LeaseTTL must be from %v to %v, got %v", minLeaseTTL, maxLeaseTTL, ttl)
	case c.Keyed:
		err = errors.New("etcd cannot hold a limit for each key; use Redis")
	case c.Algorithm != limiter.AlgTokenBucket:
		err = fmt.Errorf("etcd divides a token-bucket only, not a %v", c.Algorithm)
	}
	if err != nil {
		return nil, fmt.Errorf("etcdlimit: limit %.80q: %w", c.Name, err)
	}
	return s.attach(config, ttl), nil
}
