// Package storm overloads a real server on loopback and measures what its
// callers get. The demo and the benchmarks share it.
//
// A [Scenario] describes the work and the load. A [Rig] starts the running
// program again as the server, at low priority so that the generator keeps its
// schedule; that process finds its orders with [ServerSpec] and carries them out
// with [Serve]. [Rig.Capacity] measures the unguarded server in a closed loop,
// and [Rig.Run] plays calm, storm and calm against a guarded one.
//
// The load is open loop: arrival times are drawn beforehand and do not wait for
// replies. Latency counts from the moment a request was meant to be sent, so a
// stalled server or generator cannot hide its own delay.
//
// Requests travel as HTTP/1.1, unless the scenario asks for TLS or HTTP/2. For
// another protocol, set [Rig.NewClient] and have the server call [Workload.Do].
package storm
