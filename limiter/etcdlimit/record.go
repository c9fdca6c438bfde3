package etcdlimit

import (
	"encoding/json"
	"fmt"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/limiter/internal/share"
)

// layout versions the keys and their values. Nodes with different layouts do
// not see each other.
const layout = "v1"

// record is what a node stores at <prefix>v1/<name>/<node>.
type record struct {
	Share int64   `json:"share"`           // reserved, in billionths of the limit
	Load  int64   `json:"load"`            // demand, in millionths of the limit
	Spent float64 `json:"spent,omitempty"` // of the part that this write gave up; see bucket
	Left  bool    `json:"left,omitempty"`  // the node is gone, and only Spent counts

	revision int64
	lease    clientv3.LeaseID
}

func (r record) encode() string {
	text, _ := json.Marshal(r) // finite numbers cannot fail
	return string(text)
}

func decode(kv *mvccpb.KeyValue) (record, error) {
	r := record{revision: kv.ModRevision, lease: clientv3.LeaseID(kv.Lease)}
	err := json.Unmarshal(kv.Value, &r)
	if err != nil || r.Share < 0 || r.Share > whole || r.Load < 0 || r.Load > share.MaxLoad {
		return r, fmt.Errorf("key %q does not hold a %s record", kv.Key, layout)
	}
	return r, nil
}

// view is the records of the live nodes at one revision, by key.
type view map[string]record

// others sums the records of every node but self.
func (v view) others(self string) (nodes int, reserved, load int64) {
	for key, r := range v {
		if key != self {
			nodes, reserved, load = nodes+1, reserved+r.Share, load+r.Load
		}
	}
	return nodes, reserved, load
}
