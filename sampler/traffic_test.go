package sampler

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestEveryDurationLiesInItsBucket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(0, math.MaxInt64>>rapid.IntRange(0, 62).Draw(t, "shift")).Draw(t, "d"))
		i := bucketOf(d)
		start, end := BucketStart(i), BucketStart(i+1)
		if d.Seconds() < start || d.Seconds() >= end && i != Buckets-1 || i >= 4 && end > 1.25*start {
			t.Fatalf("%v is in bucket %d, from %g to %g s", d, i, start, end)
		}
	})
}

func TestHistogramAgreesWithASortedList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.SliceOfN(rapid.Int64Range(1e4, 1e11), 1, 200).Draw(t, "durations")
		q := rapid.Float64Range(0, 1).Draw(t, "q")
		var direct, recorded Histogram
		var r Recorder
		for _, d := range list {
			direct.Observe(time.Duration(d))
			r.Record(time.Duration(d), 1)
		}
		if r.Read(&recorded); recorded.Counts != direct.Counts || math.Abs(recorded.Sum/direct.Sum-1) > 0.01 {
			t.Fatalf("the recorder has %v, want %v", recorded, direct)
		}
		slices.Sort(list)
		rank := max(int(math.Ceil(q*float64(len(list))))-1, 0)
		if ratio := float64(direct.Quantile(q)) / float64(list[rank]); ratio < 0.79 || ratio > 1.26 {
			t.Fatalf("quantile %v is %v, want about %v", q, direct.Quantile(q), time.Duration(list[rank]))
		}
		far, _ := slices.BinarySearch(list, list[rank]*13/10)
		near, _ := slices.BinarySearch(list, list[rank]*7/10)
		if above := direct.Above(time.Duration(list[rank])); above < float64(len(list)-far) || above > float64(len(list)-near) {
			t.Fatalf("%v are above, want %d to %d", above, len(list)-far, len(list)-near)
		}
	})
}

func TestTrafficCountsExactlyUnderRaces(t *testing.T) {
	const workers, calls = 20, 1000
	traffic := NewTraffic()
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			var totals Totals
			for i := range calls {
				traffic.End(traffic.Begin(w%Classes), Outcome(i%Outcomes), time.Millisecond)
				if w == 0 && i == calls/2 {
					traffic.counts.Spread()
				}
				if i%100 != 0 {
					continue
				}
				traffic.Read(&totals)
				var ended uint64
				for _, n := range totals.Ended {
					ended += n
				}
				if ended > totals.Begun() {
					t.Errorf("%d calls ended and only %d began", ended, totals.Begun())
				}
			}
		})
	}
	wg.Wait()
	traffic.Begin(0)
	var totals Totals
	traffic.Read(&totals)
	const each = workers * calls / uint64(Outcomes)
	if totals.Begun() != workers*calls+1 || totals.InFlight() != 1 || totals.Ended[Overload] != each || totals.Latency.Count() != each {
		t.Errorf("got %+v", totals)
	}
}

func TestHeavyTrafficIsTimedWithoutBias(t *testing.T) {
	const calls = 64_000
	traffic, timed := NewTraffic(), 0
	traffic.Expect(1e9)
	for i := range calls {
		c, latency := traffic.Begin(0), time.Millisecond
		if i%8 == 0 { // a period that divides the sampling's own
			latency = time.Second
		}
		if traffic.End(c, Success, latency); c.Timed() {
			timed++
		}
	}
	var totals Totals
	traffic.Read(&totals)
	count, slow := float64(totals.Latency.Count()), totals.Latency.Above(100*time.Millisecond)
	if timed > calls/32 || math.Abs(count/calls-1) > 0.02 || math.Abs(slow/count-0.125) > 0.01 {
		t.Errorf("timed %d, which stand for %v calls with %v slow ones", timed, count, slow)
	}
	if traffic.Expect(100); !traffic.Begin(0).Timed() {
		t.Error("light traffic is not timed in full")
	}
}

func TestWindowSummarisesAndForgets(t *testing.T) {
	var w Window
	var totals Totals
	var s Summary
	var now time.Duration
	advance := func(d time.Duration, successes, failures uint64, latency time.Duration) {
		for end := now + d; now < end; {
			now += 100 * time.Millisecond
			totals.Ended[Success] += successes
			totals.Ended[Overload] += failures
			for range successes {
				totals.Latency.Observe(latency)
			}
			s = w.Advance(now, &totals)
		}
	}
	advance(5*time.Second, 90, 0, time.Second)
	advance(2*time.Second, 30, 10, 10*time.Millisecond)
	if math.Abs(s.Throughput-300) > 1e-6 || s.ErrorRate != 0.25 || s.P1 < 8*time.Millisecond || s.P99 > 13*time.Millisecond {
		t.Errorf("got %+v, want 300/s, a quarter failing, and about 10 ms", s)
	}
	if advance(2*time.Second, 0, 0, 0); s != (Summary{}) {
		t.Errorf("got %+v after two idle seconds", s)
	}
}

// BenchmarkTraffic begins and ends a call, on every core that -cpu allows.
func BenchmarkTraffic(b *testing.B) {
	for _, c := range []struct {
		name      string
		perSecond float64
	}{{"calm", 0}, {"very-busy", 100 * VeryBusy}} {
		b.Run(c.name, func(b *testing.B) {
			traffic := NewTraffic()
			traffic.Expect(c.perSecond)
			b.ReportAllocs()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					traffic.End(traffic.Begin(0), Success, time.Millisecond)
				}
			})
			var totals Totals
			if traffic.Read(&totals); totals.Ended[Success] != uint64(b.N) {
				b.Errorf("counted %d of %d", totals.Ended[Success], b.N)
			}
		})
	}
}
