package redislimit

import (
	"context"
	"slices"
	"time"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

const (
	tickEvery   = 250 * time.Millisecond // demand is measured, or a failed Redis retried
	reportEvery = time.Second            // while demand is steady; see nodeTTL
	// reserve is the part of the limit that an outage divides equally whatever
	// the traffic was, since the traffic may move and shares then cannot.
	reserve = 0.1
)

// keeper is a Limiter's background work. It reports the node's load, from which
// the node learns its fair share, and it finds out when Redis is back.
type keeper struct {
	*Limiter
	memory *share.Memory

	reportedAt   time.Time
	reportedLoad int64
}

func (k *keeper) run(ctx context.Context) {
	tick := time.NewTicker(tickEvery)
	defer tick.Stop()
	started := time.Now()
	for now, measured := started, started; ; {
		// Nodes that start together find each other sooner by reporting often.
		starting := now.Sub(started) < reportEvery
		if starting || k.status.Err() != nil || now.Sub(k.reportedAt) >= reportEvery || k.demand.Load() != k.reportedLoad {
			if err := k.report(ctx); err != nil && ctx.Err() == nil {
				_ = k.status.Fail(err) // Take reads it back
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now = time.Now()
		k.demand.Update(k.config.Earned(now.Sub(measured)))
		measured = now
		if k.leases != nil {
			k.leases.retire(leaseLife)
		}
	}
}

func (k *keeper) report(ctx context.Context) error {
	sent, load := time.Now(), k.demand.Load()
	patience := max(reportEvery, k.config.Timeout) // long enough to connect
	var nodes int
	var total int64
	err := k.call(ctx, patience, func(ctx context.Context) (err error) {
		nodes, total, err = k.remote.report(ctx, load)
		return err
	})
	if err != nil {
		return err
	}
	k.reportedAt, k.reportedLoad = sent, load
	down := k.status.Err() != nil
	if down && time.Since(sent) > k.config.Timeout {
		return share.Timeout(k.config.Timeout) // back, but too slow for callers
	}
	if !k.status.Settling() {
		standing := share.Standing{Share: share.Portion(load, total, nodes, reserve), Nodes: nodes, Load: load}
		k.memory.Note(k.config.Name, standing)
		k.status.SetNodes(nodes)
		if err := k.fallback.resize(standing.Share); err != nil {
			return err
		}
	}
	// Without this the end of an outage would hand out a second burst.
	for ops := range slices.Chunk(k.fallback.settle(), maxBatch) {
		err := k.call(ctx, patience, func(ctx context.Context) error {
			_, err := k.remote.apply(ctx, ops)
			return err
		})
		if err != nil {
			return err
		}
	}
	if down {
		k.status.Recover()
	}
	return nil
}

// call runs f, and abandons it after timeout. What f writes may be read only if
// the error is nil.
func (k *keeper) call(ctx context.Context, timeout time.Duration, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result := make(chan error, 1)
	k.running.Go(func() { result <- f(ctx) })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return share.Timeout(timeout)
	}
}

// leave returns what the node holds and takes it off the register.
func (k *keeper) leave(ctx context.Context) {
	if k.leases != nil {
		k.leases.retire(0)
	}
	healthy := k.status.Err() == nil
	k.status.Close()
	k.queue.close(k.status.Err())
	if healthy {
		// If this fails the entry expires by itself.
		_ = k.call(ctx, k.config.Timeout, func(ctx context.Context) error {
			_, _, err := k.remote.report(ctx, leaving)
			return err
		})
	}
}
