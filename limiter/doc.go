// Package limiter limits how often things happen and how many happen at once.
//
// A [Rate] is a count per period. Five algorithms enforce one, behind the
// [Limiter] interface:
//
//   - [TokenBucket] allows a burst and then a steady rate. Start here.
//   - [LeakyBucket] spaces events evenly, with a bounded queue.
//   - [FixedWindow] gives an allowance that resets all at once.
//   - [SlidingWindow] limits the last period, in constant memory.
//   - [SlidingLog] limits the last period exactly.
//
// Call Allow to drop what is over the limit, Take to learn what is left and when
// to come back, and Wait to slow down. [Keyed] runs any of the five for each
// user or address, in bounded memory. [Concurrency] limits the work in flight.
//
// Limiters must be made by their constructors. They have no goroutine and need no
// closing, and they follow the clock of the [testing/synctest] bubble in which
// they are made.
package limiter
