package limiter

import (
	"context"
	"fmt"
	"hash/maphash"
)

const defaultMaxKeys = 1_000_000

// KeyedConfig configures a [Keyed].
type KeyedConfig struct {
	// Rate is each key's limit. It is required.
	Rate Rate
	// Burst is a token bucket's size or a leaky bucket's queue. The default is
	// the rate's Count. The other algorithms have none, and refuse one.
	Burst int
	// Algorithm defaults to the token bucket.
	Algorithm Algorithm
	// MaxKeys bounds the keys remembered at once; the default is a million.
	// Memory is taken as keys arrive.
	MaxKeys int
}

// KeyedStats describes a [Keyed]. Evicted and Refused rise only when the table is
// full, and mean that MaxKeys is too low for the traffic or that it is flooded.
type KeyedStats struct {
	Keys    int    // held now, including idle ones that have not been dropped yet
	Evicted uint64 // lightly used keys forgotten early, to make room
	Refused uint64 // calls refused because there was no room for their key
}

// Keyed gives each key, such as a user or an address, a limit of its own. It is
// safe for concurrent use and has no goroutine.
//
// Keys are kept as 64-bit hashes under a random seed, so their length costs no
// memory. Except with the sliding log, a key takes under 64 bytes. It is kept
// until its state equals a new key's, and dropped some time after, as other keys
// arrive.
//
// When the table is full, a new key takes the place of the least used of a few
// others, preferring those seen only once. A key that has spent more than half of
// its allowance is never forgotten, nor is one in regular use where such keys
// abound or the new key would be one. If no other is found, the new key is
// refused. [KeyedStats] counts both.
//
// The algorithms behave as their single forms do, except that the sliding window
// has fewer buckets: 128 divided by the bits in the largest Count it has had, and
// at most 32. That is 18 for a Count of 100, and 9 for 10,000. With b buckets, any
// span of (b-1)/b of the period admits at most Count.
type Keyed struct {
	seed      maphash.Seed
	algorithm Algorithm
	table     keyTable
}

// keyTable is a table of any state. It is given hashes because a key passed
// through an interface would escape to the heap.
type keyTable interface {
	allow(h uint64) bool
	take(h uint64, n int) Decision
	wait(ctx context.Context, h uint64, n int) error
	refund(h uint64, d Decision)
	change(edit func(*settings)) error
	stats() KeyedStats
}

// NewKeyed returns an empty table.
func NewKeyed(cfg KeyedConfig) (*Keyed, error) {
	if cfg.MaxKeys < 0 {
		return nil, fmt.Errorf("limiter: MaxKeys must not be negative, got %d", cfg.MaxKeys)
	}
	if cfg.MaxKeys == 0 {
		cfg.MaxKeys = defaultMaxKeys
	}
	k := &Keyed{seed: maphash.MakeSeed(), algorithm: cfg.Algorithm}
	if err := k.checkBurst(cfg.Burst); err != nil {
		return nil, err
	}
	set := settings{rate: cfg.Rate}
	set.setBurst(cfg.Burst)

	var err error
	switch cfg.Algorithm {
	case AlgTokenBucket:
		k.table, err = newTable(tokenPolicy, set, cfg.MaxKeys)
	case AlgLeakyBucket:
		k.table, err = newTable(leakyPolicy, set, cfg.MaxKeys)
	case AlgFixedWindow:
		k.table, err = newTable(fixedPolicy, set, cfg.MaxKeys)
	case AlgSlidingWindow:
		k.table, err = newTable(packedPolicy, set, cfg.MaxKeys)
	case AlgSlidingLog:
		k.table, err = newTable(logPolicy, set, cfg.MaxKeys)
	default:
		err = fmt.Errorf("limiter: unknown Algorithm %d", uint8(cfg.Algorithm))
	}
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keyed) checkBurst(n int) error {
	if n < 0 {
		return fmt.Errorf("limiter: Burst must not be negative, got %d", n)
	}
	if n > 0 && k.algorithm != AlgTokenBucket && k.algorithm != AlgLeakyBucket {
		return fmt.Errorf("limiter: Burst does not apply to the %v algorithm", k.algorithm)
	}
	return nil
}

func (k *Keyed) hash(key string) uint64 { return maphash.String(k.seed, key)&^slotFlags | slotUsed }

// Allow takes one event for key if it may happen now.
func (k *Keyed) Allow(key string) bool { return k.table.allow(k.hash(key)) }

// Take takes n events for key if all of them may happen now, and otherwise none.
// A cost of zero reports what is left and does not add the key.
func (k *Keyed) Take(key string, n int) Decision { return k.table.take(k.hash(key), n) }

// Wait is WaitN for one event.
func (k *Keyed) Wait(ctx context.Context, key string) error { return k.WaitN(ctx, key, 1) }

// WaitN blocks until it has taken n events for key, as [TokenBucket.WaitN] does.
// It does not wait for room in a full table.
func (k *Keyed) WaitN(ctx context.Context, key string, n int) error {
	return k.table.wait(ctx, k.hash(key), n)
}

// Refund gives back what d took from key, as [TokenBucket.Refund] does.
func (k *Keyed) Refund(key string, d Decision) {
	if d.cost > 0 {
		k.table.refund(k.hash(key), d)
	}
}

// SetRate changes every key's rate. What was spent stays spent. It takes time in
// proportion to the keys held, but stalls only a few thousand of them at once.
func (k *Keyed) SetRate(r Rate) error {
	return k.table.change(func(set *settings) { set.rate = r })
}

// SetBurst changes [KeyedConfig.Burst] in the way that SetRate changes the rate.
func (k *Keyed) SetBurst(n int) error {
	if err := k.checkBurst(n); err != nil {
		return err
	}
	return k.table.change(func(set *settings) { set.setBurst(n) })
}

// Stats returns the table's counters.
func (k *Keyed) Stats() KeyedStats { return k.table.stats() }
