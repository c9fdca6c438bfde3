// Package limiters compares Spillway's rate limiters with x/time/rate,
// failsafe-go and sethvargo/go-limiter in one run. From the bench directory:
//
//	go test ./limiters -run '^$' -bench . -benchmem -cpu 1,2
//
// Add -short to leave out the tables of ten million keys, which need several
// gigabytes for the peers.
package limiters
