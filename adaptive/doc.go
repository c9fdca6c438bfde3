// Package adaptive keeps a service useful when more is asked of it than it can do.
//
// A [Runtime] runs one control loop for the process. It hands out a [Guard] for
// each thing worth protecting: [Runtime.Inbound] for work that arrives,
// [Runtime.Outbound] for calls to a dependency. Run a function under a guard
// with [Do], or bracket it with [Guard.Acquire] and [Permit.Done]. The packages
// httpguard and grpcguard do that for servers and clients.
//
// The zero [Config] is safe in production: it refuses nothing until there is
// evidence of overload. A [Policy] adds what only you know, such as a base
// rate, a CPU ceiling, quotas or the priority of a route.
//
// A call passes these checks in order, and a check that refuses gives back what
// the earlier ones took:
//
//  1. An exempt route passes at once and is not sampled.
//  2. The caller's deadline is not too near, and the breaker is not open.
//  3. The scheduler's backlog is within this priority's tolerance (inbound only).
//  4. Every matching quota has room, and so has the sliding-window threshold.
//  5. A concurrency slot is free, or comes free after a wait ordered by priority.
//
// Every refusal matches [ErrRejected] and is a [*Rejection].
package adaptive
