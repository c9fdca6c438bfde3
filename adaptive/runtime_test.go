package adaptive

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

func TestCloseLeavesNoGoroutineOrDescriptor(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	descriptors := func() int {
		rt, err := New(Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		passes(rt.Inbound("g"), 10, Request{})
		for range 2 {
			equal(t, "closing", rt.Close(), nil)
		}
		equal(t, "a guard made after Close", passes(rt.Inbound("late"), 1, Request{}), 1)
		open, _ := os.ReadDir("/proc/self/fd") // elsewhere only goroutines are checked
		return len(open)
	}
	first := descriptors() // which may start the network poller
	equal(t, "descriptors", descriptors(), first)
}

func TestGuardsAreStaticAfterClose(t *testing.T) {
	inBubble(t, Policy{Rate: perSecond(500)}, func(t *testing.T, r *rig) {
		g, out := r.Inbound("g"), r.Outbound("out")
		r.heap.Store(99)
		drive(2*time.Second, &stream{guard: g, rate: 300, work: takes(ms)})
		equal(t, "forcing", r.ForceLevel(degrade.Severe, time.Hour), nil)
		equal(t, "forcing", r.ForceBreaker("out", Outbound, breaker.Open, time.Hour), nil)
		equal(t, "closing", r.Close(), nil)
		time.Sleep(time.Second)
		equal(t, "low priority", run(degrade.WithPriority(bg, degrade.Low), g, returns(nil)), nil)
		equal(t, "base rate", passes(g, 600, Request{}), 499)
		equal(t, "breaker", passes(out, 50, Request{}), 50)
		equal(t, "reload", r.Reload(Config{}, ""), errClosed)
		equal(t, "forcing a level", r.ForceLevel(degrade.Severe, time.Hour), errClosed)
		equal(t, "forcing a breaker", r.ForceBreaker("out", Outbound, breaker.Open, time.Hour), errClosed)
	})
}

func TestIdleRuntimeTicksOnceASecondAndWakesForACall(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Inbound("g")
		for range 2 {
			time.Sleep(30*time.Second + 300*ms)
			before := r.readings.Load()
			time.Sleep(time.Minute)
			equal(t, "ticks in a minute", r.readings.Load()-before, 60)
			before = r.readings.Load()
			drive(500*ms, &stream{guard: g, rate: 200, work: takes(ms)})
			between(t, "readings under traffic", r.readings.Load()-before, 4, 6)
		}
	})
}

func TestLoopForgetsGuardsAtRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unstarted(t, Config{})
		passes(r.Outbound("g"), 100, Request{})
		for range 30 {
			r.tick(false)
			time.Sleep(time.Second)
		}
		equal(t, "watched", len(r.loop.watched), 0)
		equal(t, "recent throughput", r.Outbound("g").Stats().Recent.Throughput, 0)
	})
}

func TestNamesAreBounded(t *testing.T) {
	r := unstarted(t, only(Policy{}))
	long := strings.Repeat("x", 255) + "é"
	equal(t, "a long name", r.Outbound(long).Name(), strings.Repeat("x", 255)+"?")
	equal(t, "asked for again", r.Outbound(long), r.Outbound(long+"more"))
	r.unnamed = maxUnnamed - 1
	last := r.Outbound("last")
	equal(t, "the last", last.Name(), "last")
	equal(t, "beyond", r.Outbound("a").Name(), "(other)")
	equal(t, "all share one", r.Outbound("b"), r.Outbound("a"))
	equal(t, "a configured name", r.Outbound("g").Name(), "g")
	equal(t, "a child", last.For("host"), last)

	for i := range maxUnnamed + 10 {
		r.Feature(strconv.Itoa(i))
	}
	equal(t, "features", len(r.Stats().Features), maxUnnamed+1)
}

func TestChildrenAreBoundedAndDroppedWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := started(t, Config{Guards: map[string]Policy{"g": {Timeout: time.Second}, "g/0": {Timeout: time.Minute}}})
		g := r.Outbound("g")
		for i := range maxChildren {
			equal(t, "name", g.For(strconv.Itoa(i)).Name(), "g/"+strconv.Itoa(i))
		}
		equal(t, "with no room", g.For("more"), g)
		equal(t, "its own policy", g.For("0").Timeout(), time.Minute)
		equal(t, "its parent's", g.For("1").Timeout(), time.Second)

		kept, busy := r.Outbound("g/1"), hold(t, g.For("2"))
		time.Sleep(12 * time.Minute)
		busy.Release()
		var names []string
		for _, s := range r.Stats().Guards {
			names = append(names, s.Name)
		}
		equal(t, "left", strings.Join(names, " "), "g g/1 g/2")
		equal(t, "room again", g.For("more").Name(), "g/more")
		r.reload(t, only(Policy{Timeout: time.Hour}))
		equal(t, "a guard taken by name follows reloads", kept.Timeout(), time.Hour)
	})
}

func TestAChildFirstTakenByNameStillFollowsItsParent(t *testing.T) {
	inBubble(t, Policy{Quotas: []Quota{{Name: "q", Rate: perHour(3)}}, Breaker: &breaker.Config{Streak: 1}}, func(t *testing.T, r *rig) {
		named := r.Outbound("g/host") // as one does to read its Stats
		child := r.Outbound("g").For("host")
		equal(t, "the same guard", child, named)
		equal(t, "failing", run(bg, child, returns(errBroken)), errBroken)
		equal(t, "its breaker", child.Stats().Breaker.State, breaker.Open)
		equal(t, "left of the shared quota", passes(r.Outbound("g"), 10, Request{}), 2)
	})
}

func TestStateChangesAreLoggedAndSingleCallsAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		r := started(t, Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		trip(t, r.Outbound("a\nb"))
		passes(r.Outbound("a\nb"), 1000, Request{})
		equal(t, "closing", r.Close(), nil)
		between(t, "lines", strings.Count(log.String(), "\n"), 1, 3)
		equal(t, log.String(), strings.Contains(log.String(), `level=WARN msg="spillway breaker" guard="a\nb"`), true)
	})
}

func TestEventsAreBoundedAndNeverWaitForTheLogger(t *testing.T) {
	r := unstarted(t, Config{}) // so nothing takes lines away
	for i := range 2 * unloggedEvents {
		r.ReloadFailed(fmt.Errorf("error %d", i))
	}
	events := r.Events()
	equal(t, "kept", len(events), keptEvents)
	equal(t, "the latest is last", strings.HasSuffix(events[keptEvents-1].Text, strconv.Itoa(2*unloggedEvents-1)), true)
}

func TestLinksNoHeavyDependency(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".", "./httpguard").CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("gobreaker")) {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, heavy := range []string{"grpc", "protobuf", "redis", "etcd", "yaml", "prometheus"} {
		equal(t, "links "+heavy, bytes.Contains(out, []byte(heavy)), false)
	}
}
