package sampler

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// Buckets is the number of buckets in a [Histogram]: four to each doubling,
// from a microsecond to about eight minutes. Every fourth edge is a power of
// two in seconds. The last bucket also holds everything longer.
const Buckets = 112

// ticksPerSecond is the unit that buckets are cut in, about a microsecond.
const ticksPerSecond = 1 << 20

// Histogram counts durations in buckets that are at most 25% wide.
// The zero value is empty.
type Histogram struct {
	Counts [Buckets]uint64
	Sum    float64 // seconds
}

func bucketOf(d time.Duration) int {
	ticks := uint64(min(max(d, 0), time.Hour)) * ticksPerSecond / uint64(time.Second)
	shift := max(bits.Len64(ticks)-3, 0)
	return min(shift*4+int(ticks>>shift), Buckets-1)
}

// BucketStart returns the lower edge of bucket i in seconds, which is also the
// upper edge of bucket i-1.
func BucketStart(i int) float64 {
	shift := max(i/4-1, 0)
	return float64(uint64(i-shift*4)<<shift) / ticksPerSecond
}

func bucketMiddle(i int) float64 { return (BucketStart(i) + BucketStart(i+1)) / 2 }

// Observe counts d once.
func (h *Histogram) Observe(d time.Duration) {
	h.Counts[bucketOf(d)]++
	h.Sum += d.Seconds()
}

// Add adds other's counts to h.
func (h *Histogram) Add(other *Histogram) {
	for i, n := range &other.Counts {
		h.Counts[i] += n
	}
	h.Sum += other.Sum
}

func (h *Histogram) subtract(earlier *Histogram) {
	for i, n := range &earlier.Counts {
		h.Counts[i] -= n
	}
	h.Sum -= earlier.Sum
}

// Count returns the number of durations counted.
func (h *Histogram) Count() (total uint64) {
	for _, n := range &h.Counts {
		total += n
	}
	return total
}

// Quantile estimates the duration that a share q of the counts stay under.
// It is 0 for an empty histogram.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := min(max(q, 0), 1) * float64(h.Count())
	for i, count := range &h.Counts {
		n := float64(count)
		if n > 0 && rank <= n {
			start, end := BucketStart(i), BucketStart(i+1)
			return time.Duration((start + (end-start)*rank/n) * float64(time.Second))
		}
		rank -= n
	}
	return 0
}

// Above estimates how many of the durations are longer than d.
func (h *Histogram) Above(d time.Duration) float64 {
	i := bucketOf(d)
	start, end := BucketStart(i), BucketStart(i+1)
	above := float64(h.Counts[i]) * max(end-d.Seconds(), 0) / (end - start)
	for _, n := range h.Counts[i+1:] {
		above += float64(n)
	}
	return above
}

// Moments estimates the sum of the durations' squares and the sum of their
// natural logarithms, in seconds: what a variance and a geometric mean need.
func (h *Histogram) Moments() (squares, logs float64) {
	for i, count := range &h.Counts {
		if count > 0 {
			n, middle := float64(count), bucketMiddle(i)
			squares += n * middle * middle
			logs += n * math.Log(middle)
		}
	}
	return squares, logs
}

// Recorder is a histogram that many goroutines write at once without a lock.
// The zero value is ready to use.
type Recorder struct {
	// The sum is kept in units of 64 ns. In nanoseconds it would wrap within
	// a month for a service that has ten thousand calls in flight.
	sum    atomic.Uint64
	counts [Buckets]atomic.Uint64
}

const sumUnit = 64 * time.Nanosecond

// Record counts d as many times as weight says.
func (r *Recorder) Record(d time.Duration, weight uint64) {
	r.counts[bucketOf(d)].Add(weight)
	r.sum.Add(uint64((max(d, 0)+sumUnit/2)/sumUnit) * weight)
}

// Read fills h with everything recorded so far.
func (r *Recorder) Read(h *Histogram) {
	for i := range r.counts {
		h.Counts[i] = r.counts[i].Load()
	}
	h.Sum = float64(r.sum.Load()) * sumUnit.Seconds()
}
