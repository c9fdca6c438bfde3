package etcdlimit

import (
	"cmp"
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

// Two rules keep the shares in use within the limit.
//
//  1. A node never uses more than its record reserves. It shrinks its bucket
//     before it writes a smaller reservation (giveUp).
//  2. A node enlarges its bucket only to what the other records leave free, in
//     a view that includes its own latest write (claim).
//
// Of all nodes, take the one whose last enlargement used the newest view. By
// rule 1 the others use no more than that view reserves for them, and by rule
// 2 it uses no more than the rest. Reservations may thus add up to more than
// the limit for a moment, and writers never contend.

const (
	// A node writes at most twice in any writeSpan.
	writeSpan = time.Second
	// gather lets changes that come together be answered by one write.
	gather = 5 * time.Millisecond
	// reserve is divided equally whatever the demand. Idle nodes waste it, so
	// it is small.
	reserve = 0.02
	// A share that would grow by less than one part in minGain is not worth a write.
	minGain = 100
)

// load starts a view from all the records of the limit.
func (m *member) load(ctx context.Context, kvs []*mvccpb.KeyValue) error {
	m.view = view{}
	var lastFreed record
	for _, kv := range kvs {
		r, err := decode(kv)
		if err != nil {
			return err
		}
		if !r.Left {
			m.view[string(kv.Key)] = r
		}
		if (r.Left || r.Spent > 0) && r.revision > lastFreed.revision {
			lastFreed = r
		}
	}
	// A part that nobody has reserved is as the last node to give one up left it.
	if _, reserved, _ := m.view.others(m.key); reserved >= whole-whole/minGain {
		return nil
	}
	if lastFreed.Left {
		// Nobody renews its lease, so that shows how long the part has been
		// refilling. etcd rounds the time left down to a second.
		lease, err := m.store.client.TimeToLive(ctx, lastFreed.lease)
		if err != nil {
			return err
		}
		lastFreed.Spent -= m.config().Earned(time.Duration(max(0, lease.GrantedTTL-lease.TTL-1)) * time.Second)
	}
	m.noteFreed(lastFreed.Spent)
	return nil
}

// apply brings the view up to date, and claims what has come free.
func (m *member) apply(events []*clientv3.Event) error {
	for _, event := range events {
		key := string(event.Kv.Key)
		if event.Type == mvccpb.DELETE {
			if key == m.key {
				return errLeaseEnded
			}
			if _, live := m.view[key]; live {
				// It crashed, perhaps with its part all spent.
				m.noteFreed(float64(m.config().Burst) - m.config().Earned(m.ttl))
			}
			delete(m.view, key)
			continue
		}
		r, err := decode(event.Kv)
		if err != nil {
			return err
		}
		m.noteFreed(r.Spent)
		if m.view[key] = r; r.Left {
			delete(m.view, key)
		}
	}
	m.claim()
	return nil
}

// noteFreed records that a part came free with so much spent. Parts are not
// told apart: all count as the most spent one.
func (m *member) noteFreed(spent float64) {
	m.freed, m.freedAt = max(m.freedSpent(), min(spent, float64(m.config().Burst))), m.now()
}

// freedSpent returns how spent the free parts are now.
func (m *member) freedSpent() float64 {
	c := m.config()
	return max(0, min(m.freed, float64(c.Burst))-c.Earned(m.now()-m.freedAt))
}

// leavesRoom reports whether a write now must leave a part free for one more
// node. It is the node's second in a writeSpan, so the node could not make room
// in time, and a newcomer would refuse calls that the limit has permits for.
func (m *member) leavesRoom() bool {
	nodes, _, load := m.view.others(m.key)
	return nodes > 0 && load+m.demand.Load() < share.FullLoad && m.now() < m.writes[1]+writeSpan
}

// plan returns the record that the node should have, and whether that is worth
// a write.
func (m *member) plan() (next record, needed bool) {
	nodes, reserved, load := m.view.others(m.key)
	next.Load = m.demand.Load()
	portion := func(among int) int64 { return int64(whole * share.Portion(next.Load, load+next.Load, among, reserve)) }
	next.Share = portion(nodes + 1)
	if m.status.Settling() {
		equal := whole / int64(max(nodes+1, m.status.Nodes()))
		next.Share = min(next.Share, cmp.Or(m.bucket.size(), equal))
	}
	inTheWay := next.Share < m.mine.Share && reserved+m.mine.Share > whole
	if m.leavesRoom() {
		next.Share = min(next.Share, portion(nodes+2))
	}
	gains := next.Share > m.mine.Share+m.mine.Share/minGain
	return next, m.mine.revision == 0 || next.Load != m.mine.Load || inTheWay || gains
}

// writeDelay returns how long the next write must wait.
func (m *member) writeDelay(atLeast time.Duration) time.Duration {
	return max(atLeast, m.writes[0]+writeSpan-m.now())
}

// giveUp stops using all but keep, and returns how spent the rest is.
func (m *member) giveUp(keep int64) float64 {
	m.givenUp = max(m.givenUp, m.bucket.shrink(m.now(), keep))
	return m.givenUp
}

// claim uses as much of the node's reservation as the others leave free.
func (m *member) claim() {
	now := m.now()
	if m.mine.revision == 0 || m.view[m.key].revision != m.mine.revision || now > m.renewed+m.ttl {
		return
	}
	nodes, reserved, _ := m.view.others(m.key)
	free := max(0, min(m.mine.Share, whole-reserved))
	spent := m.freedSpent()
	if m.assumed {
		m.assumed = false
		m.bucket.shrink(now, free)
		m.bucket.spendAtLeast(now, spent)
	}
	m.bucket.grow(now, free, spent)
	m.leaseEnd.Store(int64(m.renewed + m.ttl))
	m.status.Recover()
	if !m.status.Settling() {
		m.status.SetNodes(nodes + 1)
	}
	if size := m.bucket.size(); size > 0 {
		m.store.memory.Note(m.config().Name, share.Standing{Share: float64(size) / whole, Nodes: m.status.Nodes(), Load: m.mine.Load})
		m.markReady()
	}
}
