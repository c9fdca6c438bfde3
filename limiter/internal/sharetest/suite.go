// Package sharetest is the behaviour that a limit must have wherever it is
// kept: in memory, in Redis or in etcd.
package sharetest

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

// Backend is a kind of store under test.
type Backend struct {
	// NewStore is called in a synctest bubble, whose clock the store must follow.
	NewStore   func(t *testing.T) limiter.Store
	Algorithms []limiter.Algorithm // it must refuse the others
	Keyed      bool                // if false it must refuse keyed limits
	Leased     bool                // the value of SharedConfig.Leased to test
}

// Open opens c for the length of t, and lets it join its cluster.
func Open(t *testing.T, s limiter.Store, c limiter.SharedConfig) limiter.Shared {
	t.Helper()
	l, err := s.Open(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() }) // the test may have broken the store
	time.Sleep(20 * time.Millisecond)
	return l
}

// subject is one limit of 10 a minute, and the means to open it again.
type subject struct {
	*testing.T
	store  limiter.Store
	config limiter.SharedConfig
	limit  limiter.Shared
}

func (s *subject) take(key string, n int) limiter.Decision {
	s.Helper()
	d, err := s.limit.Take(s.Context(), key, n)
	if err != nil {
		s.Fatalf("Take(%d): %v", n, err)
	}
	return d
}

func (s *subject) expect(key string, n int, allowed bool) limiter.Decision {
	s.Helper()
	d := s.take(key, n)
	if d.Allowed != allowed {
		s.Fatalf("Take(%.20q, %d) = %+v, want Allowed %v", key, n, d, allowed)
	}
	return d
}

func (s *subject) reopen(r limiter.Rate) {
	s.Helper()
	if err := s.limit.Close(); err != nil {
		s.Fatal(err)
	}
	s.config.Rate = r
	s.limit = Open(s.T, s.store, s.config)
}

// Run tests every behaviour with every algorithm.
func Run(t *testing.T, b Backend) {
	tests := map[string]func(*subject){
		"the limit passes and no more": passesTheLimit,
		"costs":                        costs,
		"RetryAfter is the real wait":  retryAfter,
		"as good as new after Reset":   reset,
		"a refund":                     refund,
		"a late refund":                lateRefund,
		"concurrent calls":             concurrent,
		"the rate holds":               longRun,
		"a new rate keeps the spent":   newRate,
		"extreme rates":                extremes,
	}
	if b.Keyed {
		tests["keys"] = keys
	}
	for _, algorithm := range b.Algorithms {
		for name, test := range tests {
			t.Run(fmt.Sprint(algorithm, "/", name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &subject{T: t, store: b.NewStore(t), config: limiter.SharedConfig{
						Name: t.Name(), Rate: limiter.Rate{Count: 10, Per: time.Minute},
						Algorithm: algorithm, Keyed: b.Keyed, Leased: b.Leased,
					}}
					s.limit = Open(t, s.store, s.config)
					test(s)
				})
			})
		}
	}
}

func passesTheLimit(s *subject) {
	for left := 9; left >= 0; left-- {
		if d := s.expect("", 1, true); d.Remaining != left || d.Reset <= 0 || d.RetryAfter != 0 {
			s.Fatalf("got %+v, want %d remaining", d, left)
		}
	}
	if d := s.expect("", 1, false); d.Remaining != 0 || d.Never {
		s.Fatalf("got %+v", d)
	}
}

func costs(s *subject) {
	for _, n := range []int{-1, 11, math.MaxInt, math.MinInt} {
		if d := s.expect("", n, false); !d.Never || d.RetryAfter <= 0 {
			s.Errorf("cost %d: got %+v, want Never", n, d)
		}
	}
	s.expect("", 7, true)
	s.expect("", 4, false)
	if d := s.expect("", 0, true); d.Remaining != 3 {
		s.Errorf("cost 0 reports %d remaining, want 3", d.Remaining)
	}
	s.expect("", 3, true)
	s.expect("", 0, true)
}

func retryAfter(s *subject) {
	s.expect("", 4, true)
	time.Sleep(5 * time.Second)
	s.expect("", 6, true)
	wait := s.expect("", 5, false).RetryAfter
	time.Sleep(wait - time.Millisecond)
	s.expect("", 5, false)
	time.Sleep(time.Millisecond)
	s.expect("", 5, true)
}

func reset(s *subject) {
	time.Sleep(s.expect("", 10, true).Reset)
	s.expect("", 10, true)
	s.expect("", 1, false)
}

func refund(s *subject) {
	d := s.expect("", 4, true)
	s.expect("", 6, true)
	s.limit.Refund("", s.expect("", 1, false))
	s.limit.Refund("", limiter.Decision{Allowed: true})
	s.expect("", 1, false)
	s.limit.Refund("", d)
	s.expect("", 4, true)
	s.expect("", 1, false)
}

// lateRefund offers back what time has given back already.
func lateRefund(s *subject) {
	d := s.expect("", 10, true)
	time.Sleep(d.Reset)
	s.expect("", 10, true)
	s.limit.Refund("", d)
	s.expect("", 1, false)
}

func concurrent(s *subject) {
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			if d, _ := s.limit.Take(s.Context(), "", 1); d.Allowed {
				admitted.Add(1)
			}
		})
	}
	callers.Wait()
	if admitted.Load() != 10 {
		s.Errorf("admitted %d, want 10", admitted.Load())
	}
}

func longRun(s *subject) {
	s.reopen(limiter.Rate{Count: 7, Per: time.Second})
	// Seventy, and at most one burst more; a window may round away a little.
	if got := Offer(10*time.Second, Load{s.limit, 25}); got < 63 || got > 77 {
		s.Errorf("admitted %d in 10 s at 7/s", got)
	}
}

func newRate(s *subject) {
	s.expect("", 10, true)
	s.reopen(s.config.Rate)
	s.expect("", 1, false)
	s.reopen(limiter.Rate{Count: 15, Per: time.Minute})
	s.expect("", 5, true)
	s.expect("", 1, false)
}

func extremes(s *subject) {
	const year = 365 * 24 * time.Hour
	s.reopen(limiter.Rate{Count: 1, Per: year})
	s.expect("", 1, true)
	if wait := s.expect("", 1, false).RetryAfter; wait <= 0 || wait > year+year/8 {
		s.Errorf("one a year: RetryAfter %v", wait)
	}
	s.reopen(limiter.Rate{Count: 1e9, Per: time.Second})
	s.expect("", 1e9-2, true)
	s.expect("", 1e6, false)
	s.reopen(limiter.Rate{Per: time.Second})
	if d := s.expect("", 1, false); !d.Never {
		s.Errorf("a zero Count: got %+v, want Never", d)
	}
	s.reopen(limiter.Unlimited())
	s.expect("", math.MaxInt, true)
	s.expect("", math.MaxInt, true)
}

func keys(s *subject) {
	huge := strings.Repeat("k", 1<<20)
	all := []string{"", "a", "A", "a}{b", "nodes", "\x00\xff\r\n", huge, huge + "1", huge + "2"}
	for _, key := range all {
		s.expect(key, 10, true)
	}
	for _, key := range all {
		s.expect(key, 1, false)
	}
}
