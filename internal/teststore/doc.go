// Package teststore starts Redis and etcd servers on loopback for tests and
// benchmarks. Each server belongs to the test that started it.
//
// [Redis] and [Etcd] run the real program if it is on PATH and an in-process
// stand-in if not, and log which. The variable SPILLWAY_TEST_STORES overrides
// that: with "real" a missing program fails the test, and with "fake" the
// stand-ins are always used.
//
// A [Proxy] in front of a server cuts clients off from it.
package teststore
