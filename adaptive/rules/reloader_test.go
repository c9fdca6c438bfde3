package rules

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/limiter"
)

func newRuntime(t testing.TB, config adaptive.Config) *adaptive.Runtime {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	rt, err := adaptive.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { rt.Close() })
	return rt
}

func apply(t *testing.T, r *Reloader, text string) {
	t.Helper()
	if err := r.Apply("rules.yaml", []byte(text)); err != nil {
		t.Fatal(err)
	}
}

// admitted makes n calls that end with result, and counts those let in.
func admitted(g *adaptive.Guard, n int, req adaptive.Request, result error) (count int) {
	for range n {
		if p, _, err := g.AcquireFor(context.Background(), req); err == nil {
			p.Done(result)
			count++
		}
	}
	return count
}

func TestFileIsLaidOverCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var classified, changes atomic.Int32
		rt := newRuntime(t, adaptive.Config{Guards: map[string]adaptive.Policy{
			"other": {MaxConcurrency: 7},
			"a": {
				MaxConcurrency: 9, Timeout: time.Second,
				Classify: func(error) adaptive.Outcome { classified.Add(1); return adaptive.Failure },
				Breaker:  &breaker.Config{OnChange: func(breaker.Event) { changes.Add(1) }},
				Quotas: []adaptive.Quota{{Name: "kept", Rate: per(1000, time.Hour)}, {
					Name: "q", Rate: per(1, time.Hour), Tiers: map[string]limiter.Rate{"gold": per(9, time.Hour)},
					KeyFunc: func(_ context.Context, r adaptive.Request) string { return r.Method },
				}},
			},
		}})
		before, reloader, g := mustFormat(t, rt.Config()), NewReloader(rt, nil), rt.Outbound("a")
		apply(t, reloader, guard("timeout: 2s, breaker: {streak: 2}, quotas: [{name: q, rate: 3/h, tiers: {tin: 2/h}, overrides: {PUT: 5/h}}]"))

		guards := rt.Config().Guards
		if a := guards["a"]; a.Timeout != 2*time.Second || a.MaxConcurrency != 9 || len(a.Quotas) != 2 ||
			len(a.Quotas[1].Tiers) != 2 || guards["other"].MaxConcurrency != 7 {
			t.Errorf("in force: %+v", guards)
		}
		for method, want := range map[string]int{"GET": 3, "POST": 3, "PUT": 5} {
			if got := admitted(g, 10, adaptive.Request{Method: method}, nil); got != want {
				t.Errorf("%s: KeyFunc and the file's rates admit %d, want %d", method, got, want)
			}
		}
		time.Sleep(time.Minute)
		admitted(g, 2, adaptive.Request{Method: "HEAD"}, errors.New("broken"))
		synctest.Wait()
		if classified.Load() != 2 || changes.Load() != 1 {
			t.Errorf("Classify ran %d times and OnChange %d, want 2 and 1", classified.Load(), changes.Load())
		}

		apply(t, reloader, guard("no_breaker: true"))
		if g.Stats().Breaker != nil {
			t.Error("no_breaker left the code's breaker in place")
		}
		apply(t, reloader, "version: 1")
		if after := mustFormat(t, rt.Config()); after != before {
			t.Errorf("with the settings gone from the file:\n%s\nwant the code's:\n%s", after, before)
		}
	})
}

type openStore struct{}

func (openStore) Open(limiter.SharedConfig) (limiter.Shared, error) { return idleLimit{}, nil }

type idleLimit struct{ limiter.Shared }

func (idleLimit) Close() error { return nil }

func TestEveryFieldReachesTheRuntime(t *testing.T) {
	rt := newRuntime(t, adaptive.Config{Stores: map[string]limiter.Store{"redis": openStore{}}})
	apply(t, NewReloader(rt, nil), mustFormat(t, goldenConfig()))
	got := rt.Config()
	got.Stores, got.Logger = nil, nil
	same(t, got, goldenConfig())
}

func TestAChangedFieldChangesWhatIsAdmitted(t *testing.T) {
	quota := func(extra string) string { return "quotas: [{name: q, key: user, rate: 2/h, " + extra + "}]" }
	for change, want := range map[string]int{
		quota(""):                                          2,
		quota("burst: 1"):                                  1,
		quota("dry_run: true"):                             10,
		quota("routes: /other"):                            10,
		quota("tiers: {gold: 4/h}"):                        4,
		quota("overrides: {ann: 5/h}"):                     5,
		quota("") + ", dry_run: true":                      10,
		quota("") + ", routes: [{match: /, exempt: true}]": 10,
		quota("") + ", routes: [{match: /, cost: 2}]":      1,
		"rate: 0/s":                                        0,
	} {
		synctest.Test(t, func(t *testing.T) {
			rt := newRuntime(t, adaptive.Config{})
			reloader, g := NewReloader(rt, nil), rt.Outbound("a")
			apply(t, reloader, guard(quota("")))
			apply(t, reloader, guard(change))
			if got := admitted(g, 10, adaptive.Request{Path: "/x", User: "ann", Tier: "gold"}, nil); got != want {
				t.Errorf("%s: admitted %d, want %d", change, got, want)
			}
		})
	}
}

func TestOpenBreakerStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime(t, adaptive.Config{})
		reloader, g := NewReloader(rt, nil), rt.Outbound("a")
		apply(t, reloader, guard("breaker: {streak: 2}"))
		admitted(g, 2, adaptive.Request{}, errors.New("broken"))
		apply(t, reloader, guard("breaker: {streak: 2}, timeout: 1s"))
		if _, err := g.Acquire(t.Context()); !errors.Is(err, breaker.ErrOpen) {
			t.Errorf("after the reload: %v", err)
		}
	})
}

func TestUnknownStoreChangesNothing(t *testing.T) {
	rt := newRuntime(t, adaptive.Config{})
	err := NewReloader(rt, nil).Apply("f", []byte(guard("timeout: 1s, quotas: [{name: q, rate: 1/s,\n    store: redis}]")))
	if err == nil || !strings.HasPrefix(err.Error(), "f:4:5: guards.a.quotas[0].store: no store") {
		t.Errorf("got %v", err)
	}
	if rules := rt.Stats().Rules; len(rt.Config().Guards) != 0 || rules.Errors != 1 || rules.LastError != fmt.Sprint(err) {
		t.Errorf("in force: %+v, %+v", rt.Config(), rt.Stats().Rules)
	}
}

func TestAThousandReloadsUnderLoad(t *testing.T) {
	rt := newRuntime(t, adaptive.Config{})
	reloader, g := NewReloader(rt, nil), rt.Outbound("a")
	version := func(i int) string {
		return guard(fmt.Sprintf("static: true, max_concurrency: %d, quotas: [{name: spent, routes: /scarce, rate: 50/52weeks}]", 100+i))
	}
	apply(t, reloader, version(0))
	scarce := adaptive.Request{Path: "/scarce"}
	if got := admitted(g, 60, scarce, nil); got != 50 {
		t.Fatalf("the burst is %d, want 50", got)
	}
	var (
		callers                 sync.WaitGroup
		done                    atomic.Bool
		calls, failed, refilled atomic.Int64
	)
	for range 2 {
		callers.Go(func() {
			for !done.Load() {
				failed.Add(int64(1 - admitted(g, 1, adaptive.Request{Path: "/plenty"}, nil)))
				refilled.Add(int64(admitted(g, 1, scarce, nil)))
				calls.Add(1)
				runtime.Gosched()
			}
		})
	}
	for i := range 1000 {
		if err := reloader.Apply("", []byte(version(i))); err != nil {
			t.Error(err)
		}
		for seen := calls.Load(); calls.Load() == seen; {
			runtime.Gosched()
		}
	}
	done.Store(true)
	callers.Wait()
	if failed.Load() != 0 || refilled.Load() != 0 {
		t.Errorf("in %d rounds, %d calls failed and %d got past the spent quota", calls.Load(), failed.Load(), refilled.Load())
	}
}
