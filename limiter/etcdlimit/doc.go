// Package etcdlimit divides one token bucket among the live nodes of a cluster,
// by demand, through etcd.
//
// Every decision is local. Each node keeps one record under a lease, with its
// demand and the share that it reserves, and watches the others'. A node stops
// using a share before it gives it up, and uses a share only once the records
// show that nobody else does, so the shares in use never add up to more than
// the limit while the nodes' leases last. A node writes its record at most
// twice a second, and not at all while demand is steady.
//
// Limits per key and the window algorithms need a write for each request,
// which etcd is not built for. They are refused; use package redislimit.
package etcdlimit
