package degrade_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/spillway-go/spillway/degrade"
)

var (
	errCause = errors.New("refused")
	errCache = errors.New("cache is down")
	errDisk  = errors.New("disk is full")
)

// do uses a fallback as a guard does, from a function that is not inlined.
//
//go:noinline
func do[T any](ctx context.Context, fetch func(context.Context) (T, error), fallback *degrade.Fallback[T]) (T, error) {
	v, err := fetch(ctx)
	if err != nil {
		return fallback.Answer(ctx, err)
	}
	fallback.Remember(v)
	return v, nil
}

func failing(err error) *degrade.Fallback[int] {
	return degrade.Func(func(context.Context, error) (int, error) { return -1, err })
}

func TestNoAnswerKeepsEveryError(t *testing.T) {
	for _, tc := range []struct {
		fallback *degrade.Fallback[int]
		text     string
		also     []error
	}{
		{nil, "refused", nil},
		{new(degrade.Fallback[int]), "refused", nil},
		{degrade.Func[int](nil), "refused", nil},
		{degrade.Chain[int](), "refused", nil},
		{failing(errCause), "refused", nil},
		{failing(fmt.Errorf("stock: %w", errCause)), "stock: refused", nil},
		{failing(errCache), "refused; fallback: cache is down", []error{errCache}},
		{
			degrade.Chain(failing(errCache), nil, degrade.Chain(failing(errDisk))),
			"refused; fallback: cache is down; fallback: disk is full", []error{errCache, errDisk},
		},
	} {
		ctx, tracker := degrade.Track(t.Context())
		tc.fallback.Remember(1)
		v, err := tc.fallback.Answer(ctx, errCause)
		if v != 0 || err == nil || err.Error() != tc.text || tracker.Degraded() {
			t.Errorf("got %d, %v, degraded %v; want %q", v, err, tracker.Degraded(), tc.text)
		}
		for _, want := range append(tc.also, errCause) {
			if !errors.Is(err, want) {
				t.Errorf("%v does not match %v", err, want)
			}
		}
		if _, err := tc.fallback.Answer(ctx, nil); err == nil {
			t.Errorf("%q: no answer to a nil cause reads as success", tc.text)
		}
	}
}

// errList cannot be compared, so errors.Is does not even match it with itself.
type errList []error

func (errList) Error() string { return "several things" }

func TestUncomparableCause(t *testing.T) {
	var list errList
	if _, err := degrade.Chain[int](nil, nil).Answer(t.Context(), errList{}); !errors.As(err, &list) {
		t.Errorf("the cause is lost in %v", err)
	}
}

func TestChainAsksInOrderWithTheOriginalCause(t *testing.T) {
	var asked []error
	ask := func(v int, err error) *degrade.Fallback[int] {
		return degrade.Func(func(_ context.Context, cause error) (int, error) {
			asked = append(asked, cause)
			return v, err
		})
	}
	v, err := degrade.Chain(ask(1, errCache), ask(2, nil), ask(3, nil)).Answer(t.Context(), errCause)
	if v != 2 || err != nil || fmt.Sprint(asked) != "[refused refused]" {
		t.Errorf("got %d, %v after asking with %v", v, err, asked)
	}
}

func TestTrackersNest(t *testing.T) {
	ctx, outer := degrade.Track(t.Context())
	_, sibling := degrade.Track(ctx)
	ctx, inner := degrade.Track(degrade.WithPriority(ctx, degrade.High))
	_, _ = degrade.Value(1).Answer(ctx, errCause)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, _ = degrade.Value(1).Answer(ctx, errCache)
			if !errors.Is(inner.Cause(), errCause) || !errors.Is(outer.Cause(), errCause) || sibling.Degraded() {
				t.Errorf("inner %v, outer %v, sibling %v", inner.Cause(), outer.Cause(), sibling.Cause())
			}
		})
	}
	wg.Wait()
}

type user struct {
	name  string
	roles []string
}

var sink user

func TestInlineFallbacksAllocateNothing(t *testing.T) {
	if testing.CoverMode() != "" {
		t.Skip("coverage counters can stop the inlining that keeps fallbacks on the stack")
	}
	store := newStore[string, user](t, degrade.LastGoodConfig{})
	guest, key := user{name: "guest", roles: []string{"read"}}, fmt.Sprint("user-", 7)
	ctx, _ := degrade.Track(t.Context())
	for _, result := range []error{errCause, nil, errCause} {
		fetch := func(context.Context) (user, error) { return guest, result }
		for name, call := range map[string]func(){
			"nil":   func() { sink, _ = do(ctx, fetch, nil) },
			"Value": func() { sink, _ = do(ctx, fetch, degrade.Value(guest)) },
			"Func": func() {
				sink, _ = do(ctx, fetch, degrade.Func(func(context.Context, error) (user, error) { return guest, nil }))
			},
			"For":   func() { sink, _ = do(ctx, fetch, store.For(key)) },
			"Chain": func() { sink, _ = do(ctx, fetch, degrade.Chain(store.For(key), degrade.Value(guest))) },
		} {
			if allocs := testing.AllocsPerRun(100, call); allocs != 0 {
				t.Errorf("%s, when the call returns %v: %v allocations", name, result, allocs)
			}
			if name == "Value" && sink.name != "guest" {
				t.Errorf("answered %+v", sink)
			}
		}
	}
}
