package teststore

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// FakeEtcd speaks enough of etcd's protocol for the real client: reads of the
// latest revision, writes, flat transactions that compare revisions,
// compaction, leases and watches. It works inside a synctest bubble.
type FakeEtcd struct {
	pb.UnimplementedKVServer
	pb.UnimplementedLeaseServer
	pb.UnimplementedWatchServer

	mu        sync.Mutex
	revision  int64
	compacted int64
	keys      map[string]*mvccpb.KeyValue
	history   []*mvccpb.Event
	changed   chan struct{} // closed and replaced at each revision
	leases    map[int64]fakeLease
	lastLease int64
}

type fakeLease struct {
	ttl     int64
	expiry  *time.Timer
	renewed time.Time
}

// NewFakeEtcd returns an empty store.
func NewFakeEtcd() *FakeEtcd {
	return &FakeEtcd{
		revision: 1,
		keys:     map[string]*mvccpb.KeyValue{},
		changed:  make(chan struct{}),
		leases:   map[int64]fakeLease{},
	}
}

// Serve answers clients on l until stop is called. A store may serve several
// listeners at once.
func (f *FakeEtcd) Serve(l net.Listener, options ...grpc.ServerOption) (stop func()) {
	server := grpc.NewServer(options...)
	pb.RegisterKVServer(server, f)
	pb.RegisterLeaseServer(server, f)
	pb.RegisterWatchServer(server, f)
	go server.Serve(l) //nolint:errcheck // it ends by being stopped
	return server.Stop
}

// Close stops the timers of the leases.
func (f *FakeEtcd) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.leases {
		l.expiry.Stop()
	}
}

func (f *FakeEtcd) header() *pb.ResponseHeader { return &pb.ResponseHeader{Revision: f.revision} }

func inRange(key, from, end []byte) bool {
	if len(end) == 0 {
		return bytes.Equal(key, from)
	}
	return bytes.Compare(key, from) >= 0 && (string(end) == "\x00" || bytes.Compare(key, end) < 0)
}

func (f *FakeEtcd) find(from, end []byte) []*mvccpb.KeyValue {
	var found []*mvccpb.KeyValue
	for _, kv := range f.keys {
		if inRange(kv.Key, from, end) {
			found = append(found, kv)
		}
	}
	slices.SortFunc(found, func(a, b *mvccpb.KeyValue) int { return bytes.Compare(a.Key, b.Key) })
	return found
}

func (f *FakeEtcd) put(r *pb.PutRequest) {
	kv := &mvccpb.KeyValue{Key: r.Key, Value: r.Value, Lease: r.Lease, Version: 1, CreateRevision: f.revision + 1, ModRevision: f.revision + 1}
	if old := f.keys[string(r.Key)]; old != nil {
		kv.Version, kv.CreateRevision = old.Version+1, old.CreateRevision
	}
	f.keys[string(r.Key)] = kv
	f.history = append(f.history, &mvccpb.Event{Type: mvccpb.PUT, Kv: kv})
}

func (f *FakeEtcd) remove(key []byte) {
	delete(f.keys, string(key))
	f.history = append(f.history, &mvccpb.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{Key: key, ModRevision: f.revision + 1}})
}

// commit makes one revision of the changes since the last, if there are any.
func (f *FakeEtcd) commit() {
	if n := len(f.history); n > 0 && f.history[n-1].Kv.ModRevision > f.revision {
		f.revision++
		close(f.changed)
		f.changed = make(chan struct{})
	}
}

// holds reports whether every key in the range meets c. An empty range counts
// as one key whose revisions are zero.
func (f *FakeEtcd) holds(c *pb.Compare) (bool, error) {
	kvs := f.find(c.Key, c.RangeEnd)
	if len(kvs) == 0 {
		kvs = []*mvccpb.KeyValue{{}}
	}
	for _, kv := range kvs {
		var order int
		switch c.Target {
		case pb.Compare_MOD:
			order = cmp.Compare(kv.ModRevision, c.GetModRevision())
		case pb.Compare_CREATE:
			order = cmp.Compare(kv.CreateRevision, c.GetCreateRevision())
		default:
			return false, status.Errorf(codes.Unimplemented, "comparing %v", c.Target)
		}
		met := map[pb.Compare_CompareResult]bool{
			pb.Compare_EQUAL: order == 0, pb.Compare_NOT_EQUAL: order != 0,
			pb.Compare_LESS: order < 0, pb.Compare_GREATER: order > 0,
		}
		if !met[c.Result] {
			return false, nil
		}
	}
	return true, nil
}

// Txn implements etcd's KV service.
func (f *FakeEtcd) Txn(_ context.Context, r *pb.TxnRequest) (*pb.TxnResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	reply, ops := &pb.TxnResponse{Header: f.header(), Succeeded: true}, r.Success
	for _, c := range r.Compare {
		ok, err := f.holds(c)
		if err != nil {
			return nil, err
		}
		if !ok {
			reply.Succeeded, ops = false, r.Failure
		}
	}
	for _, op := range ops {
		if op.GetRequestTxn() != nil || op.GetRequestRange().GetRevision() != 0 {
			return nil, status.Error(codes.Unimplemented, "nested transactions and reads of old revisions")
		}
		if id := op.GetRequestPut().GetLease(); id != 0 && f.leases[id].expiry == nil {
			return nil, rpctypes.ErrGRPCLeaseNotFound
		}
	}
	for _, op := range ops {
		reply.Responses = append(reply.Responses, f.apply(op, reply.Header))
	}
	f.commit()
	reply.Header.Revision = f.revision
	return reply, nil
}

func (f *FakeEtcd) apply(op *pb.RequestOp, header *pb.ResponseHeader) *pb.ResponseOp {
	if r := op.GetRequestPut(); r != nil {
		f.put(r)
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponsePut{ResponsePut: &pb.PutResponse{Header: header}}}
	}
	if r := op.GetRequestDeleteRange(); r != nil {
		kvs := f.find(r.Key, r.RangeEnd)
		for _, kv := range kvs {
			f.remove(kv.Key)
		}
		reply := &pb.DeleteRangeResponse{Header: header, Deleted: int64(len(kvs))}
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: reply}}
	}
	kvs := f.find(op.GetRequestRange().GetKey(), op.GetRequestRange().GetRangeEnd())
	reply := &pb.RangeResponse{Header: header, Kvs: kvs, Count: int64(len(kvs))}
	return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: reply}}
}

func (f *FakeEtcd) single(ctx context.Context, op *pb.RequestOp) (*pb.ResponseOp, error) {
	reply, err := f.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{op}})
	if err != nil {
		return nil, err
	}
	return reply.Responses[0], nil
}

// Range implements etcd's KV service.
func (f *FakeEtcd) Range(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	reply, err := f.single(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}})
	return reply.GetResponseRange(), err
}

// Put implements etcd's KV service.
func (f *FakeEtcd) Put(ctx context.Context, r *pb.PutRequest) (*pb.PutResponse, error) {
	reply, err := f.single(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: r}})
	return reply.GetResponsePut(), err
}

// DeleteRange implements etcd's KV service.
func (f *FakeEtcd) DeleteRange(ctx context.Context, r *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	reply, err := f.single(ctx, &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: r}})
	return reply.GetResponseDeleteRange(), err
}

// Compact implements etcd's KV service.
func (f *FakeEtcd) Compact(_ context.Context, r *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case r.Revision <= f.compacted:
		return nil, rpctypes.ErrGRPCCompacted
	case r.Revision > f.revision:
		return nil, rpctypes.ErrGRPCFutureRev
	}
	f.compacted = r.Revision
	return &pb.CompactionResponse{Header: f.header()}, nil
}
