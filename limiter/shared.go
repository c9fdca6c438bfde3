package limiter

import (
	"context"
	"errors"
	"fmt"
)

// ErrStoreUnavailable matches the error that accompanies a Decision which the
// failure policy made because the store failed or the limit was closed.
var ErrStoreUnavailable = errors.New("limiter: store unavailable")

// Store is a place where the nodes of a cluster share limits. The packages
// redislimit and etcdlimit provide one each.
type Store interface {
	// Open returns this node's handle on a limit. It does no I/O, so a service
	// starts while the store is down, and it refuses a configuration that the
	// store cannot honour.
	Open(SharedConfig) (Shared, error)
}

// SharedConfig describes a limit that holds across a cluster.
type SharedConfig struct {
	// Name identifies the limit: all nodes that open one name share it, and
	// what was spent under a name stays spent when it is opened again. Required.
	Name string
	// Rate is the limit for the whole cluster, for each key. Required.
	Rate Rate
	// Burst is the size of the cluster's token bucket. Default: Rate.Count.
	Burst int
	// Algorithm is the way of counting. Default: the token bucket.
	Algorithm Algorithm
	// MaxKeys bounds the keys that this node tracks in its own memory.
	// Default: as for KeyedConfig.
	MaxKeys int
	// Keyed says that each key has a limit of its own. If it is false, only
	// the key "" is used.
	Keyed bool
	// Leased lets the node take permits ahead and decide locally, which trades
	// a small, bounded error for having no round trip on most calls.
	Leased bool
	// OnFailure says what happens while the store cannot be reached.
	// Default: FailFairShare.
	OnFailure FailurePolicy
}

// Shared is one node's handle on a cluster-wide limit. It is safe for
// concurrent use.
type Shared interface {
	// Take asks for n permits under key. It waits for the store only briefly.
	// The Decision is the one to act on even when the error is not nil: it
	// then follows the failure policy, and the error says why.
	Take(ctx context.Context, key string, n int) (Decision, error)
	// Refund gives back what an allowed Take charged, for a request that a
	// later check refused. It never blocks on the store.
	Refund(key string, d Decision)
	// Health reports how the limit and its store are doing.
	Health() SharedHealth
	// Close leaves the cluster and stops the limit's goroutines. It does not
	// close the store's client. To change a limit without harming calls that
	// are under way, open it again on the same Store and then close the old one.
	Close() error
}

// WithReceipt returns d with a note of what it charged, and a stamp of the
// caller's choosing. It is for implementations of Shared, whose Refund reads
// the note back with Receipt.
func (d Decision) WithReceipt(cost int, stamp int64) Decision {
	d.cost, d.at = cost, stamp
	return d
}

// Receipt returns what WithReceipt noted.
func (d Decision) Receipt() (cost int, stamp int64) { return d.cost, d.at }

// SharedHealth is a snapshot of one node's view of a shared limit.
type SharedHealth struct {
	Healthy   bool   // false while the failure policy decides
	Nodes     int    // nodes last seen sharing the limit, this one included
	Fallbacks uint64 // decisions made by the failure policy so far
	Errors    uint64 // store operations that failed or timed out so far
	LastError string // the latest such failure, free of credentials
}

// FailurePolicy says how a node decides while its store cannot be reached.
type FailurePolicy uint8

const (
	// FailFairShare holds the node to its own part of the limit, so that the
	// cluster as a whole still admits about the limit. It is the default.
	FailFairShare FailurePolicy = iota
	// FailAllow admits everything.
	FailAllow
	// FailDeny refuses everything.
	FailDeny
)

// String returns the name that rule files use: "fair-share", "allow-all" or
// "deny-all".
func (p FailurePolicy) String() string {
	switch p {
	case FailFairShare:
		return "fair-share"
	case FailAllow:
		return "allow-all"
	case FailDeny:
		return "deny-all"
	}
	return fmt.Sprintf("FailurePolicy(%d)", uint8(p))
}

// MarshalText returns the policy's name.
func (p FailurePolicy) MarshalText() ([]byte, error) {
	if p > FailDeny {
		return nil, fmt.Errorf("limiter: unknown failure policy %d", uint8(p))
	}
	return []byte(p.String()), nil
}

// UnmarshalText reads a policy's name in any letter case, with its words
// joined by a hyphen, an underscore, a space or nothing.
func (p *FailurePolicy) UnmarshalText(text []byte) error {
	if !setNamed(p, text, FailDeny) {
		return fmt.Errorf("limiter: unknown failure policy %.40q: want fair-share, allow-all or deny-all", text)
	}
	return nil
}
