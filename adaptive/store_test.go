package adaptive

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spillway-go/spillway/limiter"
)

// memoryStore notes what a runtime asks of a store. It is for one goroutine.
type memoryStore struct {
	open    map[string]int // handles, by name
	keys    []string
	onClose func()
}

type memoryLimit struct {
	*limiter.Keyed
	store *memoryStore
	name  string
}

func (s *memoryStore) Open(c limiter.SharedConfig) (limiter.Shared, error) {
	if c.Leased {
		return nil, errors.New("no leases here")
	}
	k, err := limiter.NewKeyed(limiter.KeyedConfig{Rate: c.Rate})
	s.open[c.Name]++
	return &memoryLimit{k, s, c.Name}, err
}

func (l *memoryLimit) Take(_ context.Context, key string, n int) (limiter.Decision, error) {
	l.store.keys = append(l.store.keys, key)
	return l.Keyed.Take(key, n), nil
}

func (*memoryLimit) Health() limiter.SharedHealth {
	return limiter.SharedHealth{Healthy: true, Nodes: 3}
}

func (l *memoryLimit) Close() error {
	if l.store.open[l.name]--; l.store.open[l.name] == 0 {
		delete(l.store.open, l.name)
	}
	l.store.onClose()
	return nil
}

func withStore(t *testing.T, guard string, p Policy, test func(*testing.T, *rig, *memoryStore)) {
	synctest.Test(t, func(t *testing.T) {
		s := &memoryStore{open: map[string]int{}}
		r := started(t, Config{Guards: map[string]Policy{guard: p}, Stores: map[string]limiter.Store{"s": s}})
		s.onClose = func() { r.Stats() } // which hangs if a lock is held
		test(t, r, s)
		equal(t, "closing", r.Close(), nil)
		equal(t, "handles left open", len(s.open), 0)
	})
}

// Nodes of different versions must agree on these, or each gets a quota of its own.
func TestNamesAndKeysThatStoresKeep(t *testing.T) {
	withStore(t, "a/b", quotas(Quota{
		Name: "per user", Key: "user+tenant+route+header:X-Key", Store: "s", Rate: perHour(9),
		KeyFunc:   func(context.Context, Request) string { return "fn" },
		Tiers:     map[string]limiter.Rate{"v/ip": perHour(9)},
		Overrides: map[string]limiter.Rate{"ann": perHour(9)},
	}), func(t *testing.T, r *rig, s *memoryStore) {
		equal(t, "names", strings.Join(slices.Sorted(maps.Keys(s.open)), " "),
			"a%2Fb/per%20user a%2Fb/per%20user/key/f3:ann a%2Fb/per%20user/tier/v%2Fip")
		long := from("192.0.2.1")
		long.User = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq" // 56 bytes
		long.Tenant = strings.Repeat("a", 1_000_000)                           // a published SHA-256 vector
		digest, _ := hex.DecodeString("cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0")
		for want, req := range map[string]Request{
			"f2:fnu3:annt4:acmer2:/xh1:k":                                      {User: "ann", Tenant: "acme", Route: "/x", Header: http.Header{"X-Key": {"k"}}},
			"f2:fna2001:db8::;a2001:db8::;r0:a2001:db8::;":                     from("2001:db8::7"),
			"f2:fnu56:" + long.User + "t#" + string(digest) + "r0:a192.0.2.1;": long,
		} {
			passes(r.Inbound("a/b"), 1, req)
			equal(t, "key", s.keys[len(s.keys)-1], want)
		}
	})
}

func TestStoreIsAskedLastAndRefunded(t *testing.T) {
	shared := Quota{Name: "shared", Store: "s", Rate: perHour(5)}
	p := Policy{Rate: perHour(1), Quotas: []Quota{shared, {Name: "local", Rate: perHour(0), Routes: []string{"/closed"}}}}
	withStore(t, "g", p, func(t *testing.T, r *rig, s *memoryStore) {
		g := r.Inbound("g")
		passes(g, 3, Request{Path: "/closed"})
		equal(t, "round trips for local refusals", len(s.keys), 0)
		equal(t, "under the threshold", passes(g, 9, Request{}), 1)
		r.reload(t, only(quotas(shared)))
		equal(t, "left", passes(g, 9, Request{}), 4)
		equal(t, "health", r.Stats().Quotas[0].StoreHealth, limiter.SharedHealth{Healthy: true, Nodes: 3})
	})
}

func TestReloadClosesWhatItDoesNotKeep(t *testing.T) {
	a, b := Quota{Name: "a", Store: "s", Rate: perHour(5)}, Quota{Name: "b", Store: "s", Rate: perHour(5)}
	withStore(t, "g", quotas(a), func(t *testing.T, r *rig, s *memoryStore) {
		for _, bad := range []Quota{{Name: "c", Store: "s", Leased: true, Rate: perHour(1)}, {Name: "c", Store: "other", Rate: perHour(1)}} {
			err := r.Reload(only(quotas(a, b, bad)), "bad")
			if err == nil || !strings.Contains(err.Error(), "Guards[g].Quotas[2].Store") {
				t.Errorf("got %v, want an error that names the field", err)
			}
			equal(t, "only the old handle is open", maps.Equal(s.open, map[string]int{"g/a": 1}), true)
		}
		r.reload(t, only(quotas(b)))
		equal(t, "only the new handle is open", maps.Equal(s.open, map[string]int{"g/b": 1}), true)
	})
}
