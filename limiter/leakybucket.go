package limiter

import "fmt"

// LeakyBucket spaces events evenly, Per/Count apart, with no bursts. Use it with
// Wait, to feed something that cannot take a burst. Allow and Take pass only when
// the last event's interval is over and nobody is waiting.
//
// The schedule is exact. A timer that fires late does not shift it, so waiters
// whose turns have all passed leave together. A cost of n, at most the queue
// plus one, passes at once and holds the next event back for n intervals.
// It is safe for concurrent use, and locks when [TokenBucket] does.
type LeakyBucket struct{ laneBucket }

// NewLeakyBucket returns a bucket at which up to queue callers may wait. With a
// queue of zero, Wait never blocks.
func NewLeakyBucket(r Rate, queue int) (*LeakyBucket, error) {
	if queue < 0 {
		return nil, fmt.Errorf("limiter: queue must not be negative, got %d", queue)
	}
	l := new(LeakyBucket)
	if err := l.init(l, l, leakyPolicy, settings{rate: r, burst: queue}); err != nil {
		return nil, err
	}
	return l, nil
}
