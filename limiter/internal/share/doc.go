// Package share holds what the Redis and etcd limits have in common: checking
// a configuration, measuring a node's demand, turning demand into a share of
// the limit, and tracking the store's health and the failure policy.
package share
