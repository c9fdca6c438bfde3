package redislimit

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/internal/share"
)

// charge is an entry in the reference model: permits granted at a time in
// microseconds.
type charge struct{ at, permits, stamp int64 }

// room is the reference: how many permits the algorithm has at now.
func room(a limiter.Algorithm, count, period int64, log []charge, now int64) int64 {
	var spent, at int64
	for _, c := range log {
		switch {
		case a == limiter.AlgTokenBucket: // in units of 1/period of a permit
			spent, at = max(0, spent-min(c.at-at, period)*count)+c.permits*period, c.at
		case a == limiter.AlgFixedWindow && c.at/period == now/period,
			a > limiter.AlgFixedWindow && c.at+period > now:
			spent += c.permits
		}
	}
	if a == limiter.AlgTokenBucket {
		spent = (max(0, spent-min(now-at, period)*count) + period - 1) / period
	}
	return count - spent
}

// The store's clock here jumps ahead and runs back, as it may in a failover.
func TestScriptsAgreeWithTheModel(t *testing.T) {
	b, runs := bridgeToRedis(t), 0
	rapid.Check(t, func(t *rapid.T) {
		algorithm := rapid.SampledFrom(algorithms).Draw(t, "algorithm")
		count, period := rapid.Int64Range(1, 12).Draw(t, "count"), rapid.Int64Range(1, 50).Draw(t, "ms")*1000
		runs++
		config, err := share.NewConfig(limiter.SharedConfig{
			Name: fmt.Sprint(runs), Algorithm: algorithm,
			Rate: limiter.Rate{Count: int(count), Per: time.Duration(period) * time.Microsecond},
		}, share.Options{})
		if err != nil {
			t.Fatal(err)
		}
		clock, net := int64(1_800_000_000_000_000), b.link()
		net.clock = func() time.Time { return time.UnixMicro(clock) }
		r := newRemote(net, &config)
		apply := func(o op) result {
			results, err := r.apply(t.Context(), []op{o})
			if err != nil {
				t.Fatal(err)
			}
			return results[0]
		}

		var log []charge
		var latest int64
		for range 20 {
			clock += rapid.Int64Range(0, period).Draw(t, "step") / rapid.Int64Range(1, 8).Draw(t, "divisor")
			if len(log) > 0 && algorithm != limiter.AlgTokenBucket && rapid.IntRange(0, 5).Draw(t, "refund") == 0 {
				c := &log[rapid.IntRange(0, len(log)-1).Draw(t, "which")]
				if c.permits > 0 {
					apply(op{cost: -c.permits, stamp: c.stamp})
				}
				c.permits = 0
			}
			// Just after a charge, a clock that runs back must count as stopped.
			now := clock
			if now == latest && rapid.Bool().Draw(t, "back") {
				clock -= rapid.Int64Range(0, 5_000_000).Draw(t, "by")
			}
			cost, calls := rapid.Int64Range(1, count).Draw(t, "cost"), rapid.Int64Range(1, 3).Draw(t, "calls")
			got := apply(op{cost: cost, calls: calls})
			clock = now

			most := room(algorithm, count, period, log, now)
			least := most
			if algorithm == limiter.AlgSlidingWindow {
				least = max(0, room(algorithm, count, period+period/64+1, log, now))
			}
			if had := got.remaining + got.granted*cost; had < least || had > most || got.granted != min(calls, had/cost) {
				t.Fatalf("got %+v, want room for %d to %d", got, least, most)
			}
			if got.granted > 0 {
				log, latest = append(log, charge{now, got.granted * cost, got.stamp}), now
			}
			if got.granted < calls {
				then := now + got.wait.Microseconds()
				early := algorithm != limiter.AlgSlidingWindow && room(algorithm, count, period, log, then-2) >= cost
				if early || room(algorithm, count, period, log, then) < cost {
					t.Fatalf("%v is not the real wait", got.wait)
				}
			}
		}
	})
}
