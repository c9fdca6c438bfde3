// Package sampler measures the signals that tell whether a service is
// overloaded. It only measures; package adaptive decides.
//
// Three signals belong to the process:
//
//   - [CPU] is processor time against what the process may really use, which
//     in a container is its quota and not the host's cores.
//   - [Memory] is the live heap against GOMEMLIMIT or the container's limit.
//   - [Backlog] is how long work waits in the network poller and the run
//     queues before any handler sees it. It shows CPU overload within
//     milliseconds, while handler latency still looks healthy.
//
// Two belong to each guard: [Traffic] counts calls and their outcomes, and a
// [Histogram] holds their latencies.
//
// A source that is unavailable returns an error and leaves the others working.
// Only Backlog keeps a goroutine or a descriptor, and so needs closing.
package sampler
