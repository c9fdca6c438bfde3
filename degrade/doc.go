// Package degrade describes what a service gives up when it cannot do everything.
//
//   - A [Priority] travels in a context and says which calls are refused first.
//   - A [Fallback] answers in place of a call that was refused or failed: with a
//     [Value], a [Func], the [LastGood] result for a key, or a [Chain] of these.
//     [Track] tells a caller that one did.
//   - A [Level] says how hard pressed the service is, and a [Ladder] keeps it from
//     flapping.
//   - A [Feature] is optional work that switches off at some level, or when a
//     dependency is down, and comes back gradually.
//
// The package starts no goroutine and measures no load. Package adaptive does
// both, and drives ladders and features from its control loop.
package degrade
