package teststore

import (
	"context"
	"sort"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// LeaseGrant implements etcd's Lease service.
func (f *FakeEtcd) LeaseGrant(_ context.Context, r *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastLease++
	id, ttl := f.lastLease, max(r.TTL, 2)
	f.leases[id] = fakeLease{ttl, time.AfterFunc(time.Duration(ttl)*time.Second, func() {
		_, _ = f.LeaseRevoke(context.Background(), &pb.LeaseRevokeRequest{ID: id}) // it may be revoked already
	}), time.Now()}
	return &pb.LeaseGrantResponse{Header: f.header(), ID: id, TTL: ttl}, nil
}

// LeaseRevoke implements etcd's Lease service.
func (f *FakeEtcd) LeaseRevoke(_ context.Context, r *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	lease, ok := f.leases[r.ID]
	if !ok {
		return nil, rpctypes.ErrGRPCLeaseNotFound
	}
	lease.expiry.Stop()
	delete(f.leases, r.ID)
	for _, kv := range f.keys {
		if kv.Lease == r.ID {
			f.remove(kv.Key)
		}
	}
	f.commit()
	return &pb.LeaseRevokeResponse{Header: f.header()}, nil
}

// LeaseTimeToLive implements etcd's Lease service.
func (f *FakeEtcd) LeaseTimeToLive(_ context.Context, r *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply := &pb.LeaseTimeToLiveResponse{Header: f.header(), ID: r.ID, TTL: -1}
	if lease, ok := f.leases[r.ID]; ok {
		reply.GrantedTTL, reply.TTL = lease.ttl, int64(float64(lease.ttl)-time.Since(lease.renewed).Seconds())
	}
	return reply, nil
}

// LeaseKeepAlive implements etcd's Lease service.
func (f *FakeEtcd) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	for {
		r, err := stream.Recv()
		if err != nil {
			return err
		}
		f.mu.Lock()
		lease, ok := f.leases[r.ID]
		if ok {
			lease.expiry.Reset(time.Duration(lease.ttl) * time.Second)
			lease.renewed = time.Now()
			f.leases[r.ID] = lease
		}
		reply := &pb.LeaseKeepAliveResponse{Header: f.header(), ID: r.ID, TTL: lease.ttl}
		f.mu.Unlock()
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
}

// Watch implements etcd's Watch service.
func (f *FakeEtcd) Watch(stream pb.Watch_WatchServer) error {
	var sending sync.Mutex
	send := func(r *pb.WatchResponse) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(r) // Recv reports a broken stream
	}
	var cancels []context.CancelFunc
	for {
		r, err := stream.Recv()
		if err != nil {
			return err
		}
		f.mu.Lock()
		header := f.header()
		f.mu.Unlock()
		if create := r.GetCreateRequest(); create != nil {
			if create.StartRevision == 0 {
				create.StartRevision = header.Revision + 1
			}
			create.WatchId = int64(len(cancels))
			ctx, cancel := context.WithCancel(stream.Context())
			cancels = append(cancels, cancel)
			send(&pb.WatchResponse{Header: header, WatchId: create.WatchId, Created: true})
			go f.follow(ctx, create, send)
		}
		if c := r.GetCancelRequest(); c != nil && c.WatchId >= 0 && c.WatchId < int64(len(cancels)) {
			cancels[c.WatchId]()
			send(&pb.WatchResponse{Header: header, WatchId: c.WatchId, Canceled: true})
		}
	}
}

// follow sends the events of one watch until ctx ends.
func (f *FakeEtcd) follow(ctx context.Context, r *pb.WatchCreateRequest, send func(*pb.WatchResponse)) {
	for next := r.StartRevision; ; {
		f.mu.Lock()
		reply := &pb.WatchResponse{Header: f.header(), WatchId: r.WatchId}
		history, compacted, changed := f.history, f.compacted, f.changed
		f.mu.Unlock()
		if next < compacted {
			reply.Canceled, reply.CompactRevision = true, compacted
			send(reply)
			return
		}
		first := sort.Search(len(history), func(i int) bool { return history[i].Kv.ModRevision >= next })
		for _, event := range history[first:] {
			if inRange(event.Kv.Key, r.Key, r.RangeEnd) {
				reply.Events = append(reply.Events, event)
			}
		}
		next = max(next, reply.Header.Revision+1)
		if len(reply.Events) > 0 {
			send(reply)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
