//go:build !race

package limiter

const floodKeys = 1_000_000
