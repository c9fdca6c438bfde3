package etcdlimit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

const (
	tickEvery   = 250 * time.Millisecond // demand is measured, or a failed session retried
	renewEvery  = time.Second
	callTimeout = time.Second
)

// member is the goroutine that keeps a seat's share in step with etcd. This
// file has its dealings with etcd; divide.go has the rules that it follows.
type member struct {
	*seat
	store       *Store
	ttl         time.Duration
	prefix, key string

	lease    clientv3.LeaseID
	renewed  time.Duration // when the last renewal was sent
	measured time.Duration
	writes   [2]time.Duration // when the last two ended, oldest first

	view    view
	loaded  int64   // the revision at which view was last read whole
	mine    record  // the last write; its revision is zero until a session has made one
	assumed bool    // no record stands behind the share in use
	givenUp float64 // how spent a part is that no write has handed over yet
	freed   float64 // how spent the parts that came free were at freedAt
	freedAt time.Duration
}

func newMember(l *seat, s *Store, ttl time.Duration) *member {
	prefix := l.config().Prefix + layout + "/" + l.config().StoredName() + "/"
	m := &member{seat: l, store: s, ttl: ttl, prefix: prefix, key: prefix + rand.Text()}
	m.writes = [2]time.Duration{-writeSpan, -writeSpan}
	standing := s.memory.Recall(l.config())
	l.status.SetNodes(standing.Nodes)
	l.demand.Seed(standing.Load)
	l.bucket.grow(0, int64(standing.Share*whole), 0)
	return m
}

func (m *member) run(ctx context.Context) {
	for {
		err := m.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
			err = share.Timeout(callTimeout)
		}
		_ = m.status.Fail(err) // Take reads it back
		m.markReady()
		if m.bucket.size() == 0 && int64(m.now()) > m.leaseEnd.Load() {
			// The outage began in the middle of a handover.
			m.bucket.grow(m.now(), whole/int64(m.status.Nodes()), 0)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(tickEvery):
		}
		// gRPC would let the pause between dials grow to two minutes.
		if conn := m.store.client.ActiveConnection(); conn != nil {
			conn.ResetConnectBackoff()
		}
	}
}

// session reads the records afresh and follows them until something fails.
func (m *member) session(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	m.mine = record{}
	if err := m.renew(ctx); err != nil {
		return err
	}
	stuck := time.AfterFunc(callTimeout, cancel) // Watch takes no timeout of its own
	defer stuck.Stop()
	snapshot, err := m.store.client.Get(ctx, m.prefix, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	if err := m.load(ctx, snapshot.Kvs); err != nil {
		return err
	}
	m.loaded = snapshot.Header.Revision
	changes := m.store.client.Watch(ctx, m.prefix, clientv3.WithPrefix(), clientv3.WithRev(snapshot.Header.Revision+1))
	stuck.Stop()

	tick := time.NewTicker(tickEvery)
	defer tick.Stop()
	due := time.After(m.writeDelay(0))
	for err == nil {
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case change, open := <-changes:
			if err = change.Err(); !open {
				err = errors.New("the watch ended")
			} else if err == nil {
				err = m.apply(change.Events)
			}
		case <-tick.C:
			err = m.tick(ctx)
		case <-due:
			due, err = nil, m.publish(ctx)
		}
		if due == nil && err == nil {
			if _, needed := m.plan(); needed {
				due = time.After(m.writeDelay(gather))
			}
		}
	}
	return err
}

func (m *member) tick(ctx context.Context) error {
	now := m.now()
	m.demand.Update(m.config().Earned(now - m.measured))
	m.measured = now
	if m.status.Err() != nil {
		m.claim() // Take may have declared an outage that this session outlived
	}
	if now-m.renewed < renewEvery {
		return nil
	}
	lease := m.lease
	if err := m.renew(ctx); err != nil {
		return err
	}
	if m.lease != lease {
		return errLeaseEnded
	}
	m.claim()
	return nil
}

// renew extends the node's lease, or gets a new one if it has ended.
func (m *member) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	sent := m.now()
	if m.lease != clientv3.NoLease {
		_, err := m.store.client.KeepAliveOnce(ctx, m.lease)
		if err == nil {
			m.renewed = sent
		}
		if !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
	}
	granted, err := m.store.client.Grant(ctx, seconds(m.ttl))
	if err == nil {
		m.lease, m.renewed, m.assumed = granted.ID, sent, true
	}
	return err
}

// publish writes the node's record, if it needs writing.
func (m *member) publish(ctx context.Context) error {
	next, needed := m.plan()
	if !needed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	next.Spent = m.giveUp(next.Share)
	if m.leavesRoom() {
		next.Spent = max(next.Spent, m.freedSpent()) // for a node that joins later
	}
	// The comparison voids an earlier write that timed out and arrives late.
	unchanged := clientv3.Compare(clientv3.ModRevision(m.key), "=", max(m.mine.revision, m.view[m.key].revision))
	reply, err := m.store.client.Txn(ctx).If(unchanged).Then(clientv3.OpPut(m.key, next.encode(), clientv3.WithLease(m.lease))).Commit()
	m.writes = [2]time.Duration{m.writes[1], m.now()}
	if err != nil {
		return err
	}
	if !reply.Succeeded {
		return errors.New("the node's record changed under it")
	}
	next.revision = reply.Header.Revision
	m.mine, m.givenUp = next, 0
	return nil
}

// handOver replaces the node's record with one that reserves nothing and lasts
// until the part that it gives up is full again.
func (m *member) handOver() error {
	healthy := m.status.Err() == nil
	m.status.Close()
	m.markReady()
	unclaimed := m.assumed || m.bucket.size() == 0
	spent := m.giveUp(0)
	if m.writes[1] < 0 {
		return nil // it never wrote a record
	}
	timeout := callTimeout
	if !healthy {
		timeout = min(timeout, m.config().Timeout)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := m.writeLast(ctx, spent, unclaimed); err != nil {
		return fmt.Errorf("etcdlimit: the share of %.80q stays reserved until its lease ends: %s", m.config().Name, share.Scrub(err))
	}
	return nil
}

func (m *member) writeLast(ctx context.Context, spent float64, unclaimed bool) error {
	if unclaimed {
		// This record will hide older ones, so it passes on what they say,
		// including those that the watch has not brought yet.
		missed, err := m.store.client.Get(ctx, m.prefix, clientv3.WithPrefix())
		if err != nil {
			return err
		}
		for _, kv := range missed.Kvs {
			if r, err := decode(kv); err == nil && r.revision > m.loaded {
				m.noteFreed(r.Spent)
			}
		}
		spent = max(spent, m.freedSpent())
	}
	lease, err := m.store.client.Grant(ctx, seconds(min(m.config().TimeFor(spent), maxLeaseTTL)))
	if err != nil {
		return err
	}
	_, err = m.store.client.Put(ctx, m.key, record{Left: true, Spent: spent}.encode(), clientv3.WithLease(lease.ID))
	return err
}

func seconds(d time.Duration) int64 { return max(1, int64(math.Ceil(d.Seconds()))) }
