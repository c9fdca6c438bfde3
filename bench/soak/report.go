package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
)

// What may come and go between two rests without being a leak.
const (
	redisPool = 2
	// A pooled connection has three descriptors, its own and two in the proxy,
	// and two goroutines there.
	descriptorSlack = 3 * (redisPool - 1)
	goroutineSlack  = 2*(redisPool-1) + 2 // and a store call may be under way
	// The Go runtime keeps a record for the most goroutines that it has had at
	// once. Over twenty minutes this much is under two bytes a request.
	heapSlackKiB = 512
)

// minCalmShare leaves room for the flaky dependency and for a busy machine.
const minCalmShare = 0.95

type usage struct{ heapKiB, goroutines, descriptors int }

func measure() (usage, error) {
	runtime.GC()
	runtime.GC() // a sync.Pool empties in two
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	open, err := os.ReadDir("/dev/fd")
	if err != nil {
		return usage{}, fmt.Errorf("counting descriptors: %w", err)
	}
	return usage{int(m.HeapAlloc >> 10), runtime.NumGoroutine(), len(open)}, nil
}

type check struct {
	name, found string
	ok          bool
}

type report struct {
	length        time.Duration
	sent          int
	before, after usage // the service was started, and was closed
	rounds        []usage
	calm          replies // in the last round
	checks        []check
}

func (r *report) add(name string, ok bool, format string, args ...any) {
	r.checks = append(r.checks, check{name, fmt.Sprintf(format, args...), ok})
}

func (r *report) leftNothing() bool {
	return r.after.goroutines <= r.before.goroutines && r.after.descriptors <= r.before.descriptors
}

// flat compares the medians of the first and the last third of the rounds, after
// a fifth in which tables fill.
func (r *report) flat(name string, slack int, of func(usage) int) {
	var values []int
	for _, u := range r.rounds[max(len(r.rounds)/5, 1):] {
		values = append(values, of(u))
	}
	n := max(len(values)/3, 1)
	early, late := slices.Sorted(slices.Values(values[:n]))[n/2], slices.Sorted(slices.Values(values[len(values)-n:]))[n/2]
	r.add(name, late <= early+slack, "%d early, %d late; %d more allowed", early, late, slack)
}

// audit checks a service that is at rest.
func (r *report) audit(s *service) {
	r.flat("Live heap is flat (KiB)", heapSlackKiB, func(u usage) int { return u.heapKiB })
	r.flat("Goroutines are flat", goroutineSlack, func(u usage) int { return u.goroutines })
	r.flat("Descriptors are flat", descriptorSlack, func(u usage) int { return u.descriptors })

	in, out := s.rt.Inbound("api").Stats(), s.rt.Outbound("dependency").Stats()
	r.balance(in, &s.in)
	r.balance(out, &s.out)

	var stats adaptive.Stats
	var down []string
	eventually(func() bool {
		stats, down = s.rt.Stats(), nil
		for _, q := range stats.Quotas {
			if q.Store != "" && !q.StoreHealth.Healthy {
				down = append(down, q.Name)
			}
		}
		return len(down) == 0
	})
	r.add("It recovers", r.calm.share(served) >= minCalmShare && out.Breaker.State == breaker.Closed && len(down) == 0 && stats.Rules.LastError == "",
		"%.1f%% served in the last calm, breaker %v, quotas without their store %v, rules error %q",
		100*r.calm.share(served), out.Breaker.State, down, stats.Rules.LastError)
	r.add("Metrics and status answer", s.polls.Load() > 0 && s.pollFails.Load() == 0, "%d of %d polls failed", s.pollFails.Load(), s.polls.Load())

	r.coverage(s, stats, in, out)
}

// coverage checks that each kind of trouble arrived, or the soak proves nothing.
func (r *report) coverage(s *service, stats adaptive.Stats, in, out adaptive.GuardStats) {
	var overflows uint64
	for _, q := range stats.Quotas {
		overflows += q.Overflows
	}
	var seen []string
	all := true
	saw := func(n uint64, what string) {
		seen, all = append(seen, fmt.Sprintf("%d %s", n, what)), all && n > 0
	}
	saw(in.Refused[adaptive.ReasonBacklog].Total(), "shed by backlog")
	saw(in.Refused[adaptive.ReasonThreshold].Total()+in.Refused[adaptive.ReasonConcurrency].Total(), "by threshold or concurrency")
	saw(in.Refused[adaptive.ReasonQuota].Total(), "over quota")
	saw(out.Refused[adaptive.ReasonBreaker].Total(), "refused by the breaker")
	saw(s.panics.Load(), "panics")
	saw(s.hangUps.Load(), "hang-ups")
	saw(s.streams.Load(), "streams")
	saw(overflows, "key overflows")
	saw(s.outages["redis"], "Redis quota outages")
	saw(s.outages["etcd"], "etcd quota outages")
	saw(stats.Rules.Reloads-1, "reloads")
	saw(stats.Rules.Errors, "bad rule files")
	r.add("Every kind of trouble happened", all, "%s", strings.Join(seen, ", "))
}

// balance holds a guard's counts against those taken on either side of it.
func (r *report) balance(g adaptive.GuardStats, l *ledger) {
	var refused, ended uint64
	for _, n := range g.Refused {
		refused += n.Total()
	}
	for _, n := range g.Outcomes {
		ended += n
	}
	admitted, offered, passed := g.Admitted.Total(), l.offered.Load(), l.passed.Load()
	r.add(g.Name+": admitted + refused = offered", admitted+refused == offered+g.Retries && admitted == passed,
		"%d + %d against %d calls and %d retries; %d got through", admitted, refused, offered, g.Retries, passed)
	r.add(g.Name+": nothing is left inside", g.InFlight == 0 && g.Queued == 0 && ended == admitted,
		"%d in flight, %d queued, %d ended", g.InFlight, g.Queued, ended)
}

// write prints the summary, and returns an error if a check failed.
func (r *report) write(w io.Writer) error {
	r.add("Close leaves nothing", r.leftNothing(), "%d goroutines and %d descriptors; %d and %d before the start",
		r.after.goroutines, r.after.descriptors, r.before.goroutines, r.before.descriptors)
	fmt.Fprintf(w, "### Soak: %v, %d rounds, %d requests\n\n| Check | Found | Verdict |\n|---|---|---|\n", r.length.Round(time.Second), len(r.rounds), r.sent)
	failures := 0
	for _, c := range r.checks {
		verdict := "ok"
		if !c.ok {
			verdict = "**FAILS**"
			failures++
		}
		fmt.Fprintf(w, "| %s | %s | %s |\n", c.name, c.found, verdict)
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d checks failed", failures, len(r.checks))
	}
	return nil
}
