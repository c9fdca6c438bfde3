// Package redislimit holds a rate limit across a cluster, in Redis: one
// server, Sentinel or Redis Cluster, through the caller's go-redis client.
//
// In exact mode a Lua script decides every call, on Redis's clock. Calls that
// arrive together share one round trip. In leased mode a node takes permits
// ahead for its busy keys and decides locally; see [Config] for the error.
//
// A call waits for Redis no longer than [Options].Timeout, whatever the
// client's own timeouts. After one failure the node stops waiting, follows its
// [limiter.FailurePolicy], and returns to Redis by itself. By default it holds
// itself to the share of the limit that matches its share of the traffic.
package redislimit
