// Package breakers compares the cost of one call through Spillway's breaker with
// that through gobreaker and the breakers of failsafe-go, go-zero and aegis. It
// holds only benchmarks:
//
//	cd bench && go test ./breakers -run '^$' -bench . -cpu 1,2
//
// Every breaker has its default settings, except that Spillway's back-off is a
// minute, as gobreaker's and failsafe-go's are, so that it stays open for a run.
// The go-zero and aegis breakers have no open state: they refuse at random, more
// often the more calls fail. The Open benchmarks therefore keep the dependency
// failing, and report the share of calls refused.
package breakers
