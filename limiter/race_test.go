//go:build race

package limiter

// floodKeys is smaller under the race detector, which makes each key slow.
const floodKeys = 50_000
