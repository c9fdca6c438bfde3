package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"time"
)

// A phase is one kind of trouble.
type phase struct {
	name   string
	share  int // of a round, in sixtieths
	rate   int // requests a second
	paths  []string
	fickle bool // callers hang up within milliseconds
	// strangers gives every request a user, tenant and address never seen before.
	strangers bool
	// trouble runs beside the load, and mends what it broke before it returns.
	trouble func(s *service, round int, length time.Duration) error
}

func phases() []phase {
	return []phase{
		{name: "pool storm", share: 8, rate: 1200, paths: []string{"/pool"}},
		{name: "panics", share: 4, rate: 300, paths: []string{"/panic", "/abort", "/quick"}},
		{name: "cancellations", share: 5, rate: 500, paths: []string{"/pool", "/stream", "/dependency", "/redis"}, fickle: true},
		{name: "dependency outage", share: 6, rate: 300, paths: []string{"/dependency"}, trouble: breakDependency},
		{name: "streams", share: 4, rate: 300, paths: []string{"/stream", "/signup", "/dependency"}},
		{name: "store outage", share: 8, rate: 300, paths: []string{"/redis", "/leased", "/etcd"}, trouble: breakStores},
		{name: "CPU storm", share: 3, rate: 1000, paths: []string{"/cpu"}},
		{name: "reloads in a storm", share: 7, rate: 1000, paths: []string{"/pool", "/pool", "/pool", "/leased", "/etcd"}, trouble: rewriteRules},
		{name: "one-time keys", share: 5, rate: 1200, paths: []string{"/signup", "/signup", "/leased"}, strangers: true},
		{name: "recovery", share: 6, rate: 200, paths: everyday()},
		{name: "calm", share: 4, rate: 200, paths: everyday()},
	}
}

func everyday() []string {
	return []string{"/quick", "/pool", "/dependency", "/redis", "/leased", "/etcd", healthPath}
}

// cpuCost makes the CPU storm half as much again as the process can serve.
func cpuCost() time.Duration { return time.Duration(runtime.GOMAXPROCS(0)) * 1500 * time.Microsecond }

// playRound plays every phase, and returns the replies of the last.
func playRound(ctx context.Context, s *service, c *callers, n int, round time.Duration, log *slog.Logger) (last replies, err error) {
	for _, p := range phases() {
		length := round * time.Duration(p.share) / 60
		var trouble sync.WaitGroup
		if p.trouble != nil {
			trouble.Go(func() { err = p.trouble(s, n, length) })
		}
		last = c.play(ctx, p, length)
		trouble.Wait()
		if err = errors.Join(err, ctx.Err()); err != nil {
			return last, fmt.Errorf("round %d, %s: %w", n+1, p.name, err)
		}
		log.Info("played "+p.name, "served", last[served], "refused", last[refused], "failed", last[failed])
	}
	return last, nil
}

func breakDependency(s *service, round int, length time.Duration) error {
	s.dependency.fault.Store([]int32{failing, hanging, overloaded}[round%3])
	time.Sleep(length)
	s.dependency.fault.Store(flaky)
	return nil
}

// breakStores cuts the network to both stores in one round, and kills them in the next.
func breakStores(s *service, round int, length time.Duration) (err error) {
	s.redis.proxy.LoseReply()
	time.Sleep(length / 8)
	kill := round%2 == 1
	for _, st := range []store{s.redis, s.etcd} {
		if st.proxy.Cut(!kill); kill {
			st.server.Stop()
		}
	}
	time.Sleep(max(length*3/4, 2500*time.Millisecond)) // an etcd limit takes two seconds to notice
	for _, q := range s.rt.Stats().Quotas {
		if q.Store != "" && !q.StoreHealth.Healthy {
			s.outages[q.Store]++
		}
	}
	for _, st := range []store{s.redis, s.etcd} {
		if st.proxy.Cut(false); kill {
			err = errors.Join(err, st.server.Restart())
		}
	}
	return err
}

// rewriteRules saves new, broken and missing rules, and ends on the first ones.
func rewriteRules(s *service, _ int, length time.Duration) error {
	const pause = 5 * watchInterval
	for step := range int(length / pause) {
		var err error
		switch step % 6 {
		case 1:
			err = os.WriteFile(s.rulesPath, []byte("version: 1\nguards: {api: {rate: fast"), 0o600)
		case 3:
			err = os.Remove(s.rulesPath)
		default:
			err = saveRules(s.rulesPath, 1+rand.IntN(1<<20))
		}
		if err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return saveRules(s.rulesPath, 0)
}

// saveRules renames an edition of the rules into place. Each edition changes
// rates, which keeps tables, and names, which replaces them.
func saveRules(path string, edition int) error {
	text := fmt.Sprintf(`version: 1
guards:
  api:
    rate: %[2]d/s
    routes:
      - {match: POST %[3]s, exempt: true}
    quotas:
      - {name: per-user, key: user, rate: %[2]d/min, max_keys: 1000}
      - {name: per-address-%[1]d, key: address, rate: 10000/s, max_keys: 1000}
      - {name: signup, routes: [/signup], key: user, rate: 2/min, max_keys: 500}
      - {name: redis, routes: [/redis], key: user, rate: %[2]d/s, store: redis, max_keys: 200}
      - {name: leased-%[1]d, routes: [/leased], key: user, rate: 1000/s, store: redis, leased: true, max_keys: 200}
      - {name: etcd-%[1]d, routes: [/etcd], rate: %[2]d/s, store: etcd, leased: true}
  dependency:
    timeout: 200ms
    retry: {attempts: 2, backoff: 10ms}
    breaker: {window: 2s, backoff: 500ms, max_backoff: 2s}
features:
  extras: {depends_on: [dependency]}
`, edition, 5000+edition%1000, healthPath)
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
