package degrade_test

import (
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/degrade"
)

func newStore[K comparable, T any](t rapid.TB, c degrade.LastGoodConfig) *degrade.LastGood[K, T] {
	t.Helper()
	store, err := degrade.NewLastGood[K, T](c)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestLastGoodAgainstAList(t *testing.T) {
	type kept struct {
		key, value int
		at         time.Time
	}
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			c := degrade.LastGoodConfig{MaxKeys: rapid.IntRange(1, 5).Draw(t, "keys"), MaxAge: 4 * time.Second}
			store := newStore[int, int](t, c)
			var model []kept
			drawAndDrop := func(t *rapid.T) int {
				key := rapid.IntRange(0, 7).Draw(t, "key")
				model = slices.DeleteFunc(model, func(k kept) bool { return k.key == key })
				return key
			}
			t.Repeat(map[string]func(*rapid.T){
				"remember": func(t *rapid.T) {
					k := kept{drawAndDrop(t), rapid.IntRange(0, 99).Draw(t, "value"), time.Now()}
					degrade.Chain(nil, degrade.Chain(store.For(k.key))).Remember(k.value)
					model = append(model, k)
					model = model[max(len(model)-c.MaxKeys, 0):]
				},
				"forget": func(t *rapid.T) { store.Forget(drawAndDrop(t)) },
				"sleep": func(*rapid.T) {
					time.Sleep(time.Second)
					model = slices.DeleteFunc(model, func(k kept) bool { return time.Since(k.at) >= c.MaxAge })
				},
				"": func(t *rapid.T) {
					for key := range 8 {
						v, err := store.For(key).Answer(t.Context(), errCause)
						i := slices.IndexFunc(model, func(k kept) bool { return k.key == key })
						if (i >= 0) != (err == nil) || i >= 0 && v != model[i].value || store.Len() != len(model) {
							t.Fatalf("key %d: %d, %v, of %d keys; want %v", key, v, err, store.Len(), model)
						}
					}
				},
			})
		})
	})
}

func TestLastGoodStaysBounded(t *testing.T) {
	store := newStore[float64, int](t, degrade.LastGoodConfig{})
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 5000 {
				fallback := store.For(float64(worker*5000 + i))
				fallback.Remember(i)
				store.For(math.NaN()).Remember(i)
				if v, err := fallback.Answer(t.Context(), errCause); err == nil && v != i {
					t.Errorf("stored %d, got %d", i, v)
				}
			}
		})
	}
	wg.Wait()
	if store.Len() != 10_000 {
		t.Errorf("%d keys are kept", store.Len())
	}
}

func TestLastGoodBadConfig(t *testing.T) {
	for field, c := range map[string]degrade.LastGoodConfig{"MaxKeys": {MaxKeys: -1}, "MaxAge": {MaxAge: -1}} {
		if _, err := degrade.NewLastGood[int, int](c); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error about %s", err, field)
		}
	}
}
