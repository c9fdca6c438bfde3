// Package calls measures what one call through a guard costs, beside its peers.
// It holds only benchmarks:
//
//	go test ./calls -run '^$' -bench . -cpu 1,2 -count 5
//
// Inbound is admission and completion, admitted and refused. Outbound is a call
// through a rate limit, a concurrency limit, a breaker and a fallback. Hello is
// a real HTTP server in a closed loop, bare and guarded.
//
// Each benchmark reports the share of its calls that were refused, and fails if
// more than one in a thousand went the other way than its name says.
package calls
