// Package breaker stops calls to a dependency that keeps failing, and lets them
// through again once a few probes succeed.
//
// A [Breaker] starts [Closed] and counts outcomes over a sliding window. It turns
// [Open] when too many calls fail, refuses everything with [ErrOpen] for a
// jittered back-off, and then turns [HalfOpen] to try the dependency with a
// bounded number of probes. The zero [Config] suits most dependencies.
//
// [Breaker.Do] runs a function and judges its error. To judge a call yourself, or
// to end it somewhere else than it began, use [Breaker.Allow] and [Ticket.Done].
//
// The states and their transitions are those of github.com/sony/gobreaker, which
// is consulted only when the state may change: a successful call through a closed
// breaker takes no lock and reads no clock, and a refusal takes no lock. There is
// no goroutine or timer, so the state advances when somebody looks and a breaker
// needs no closing.
package breaker
