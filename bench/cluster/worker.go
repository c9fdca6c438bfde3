package main

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

const (
	callers = 32
	// slot is the resolution of a tally.
	slot = 10 * time.Millisecond
)

// order tells a worker process what to do.
type order struct {
	Mode, Addr string
	PerSecond  float64
	Start      time.Time
	Length     time.Duration
}

// tally is what one or more workers saw. Times are since the order's Start.
type tally struct {
	Asked, Admitted []int // by the slot in which the decision came
	Slowest         time.Duration
	Fallbacks       int
	LastFallback    time.Duration
}

func newTally(length time.Duration) tally {
	return tally{Asked: make([]int, length/slot), Admitted: make([]int, length/slot)}
}

func (t *tally) add(other tally) {
	for i := range t.Asked {
		t.Asked[i] += other.Asked[i]
		t.Admitted[i] += other.Admitted[i]
	}
	t.Slowest, t.LastFallback = max(t.Slowest, other.Slowest), max(t.LastFallback, other.LastFallback)
	t.Fallbacks += other.Fallbacks
}

// work carries out one order. The clients and limits have default options.
func work(in io.Reader, out io.Writer) error {
	var o order
	if err := json.NewDecoder(in).Decode(&o); err != nil {
		return err
	}
	var store limiter.Store
	if o.Mode == "etcd" {
		client, err := teststore.DialEtcd(o.Addr)
		if err != nil {
			return err
		}
		defer client.Close()
		store = etcdlimit.NewStore(client, etcdlimit.Options{})
	} else {
		logging.Disable()
		client := redis.NewClient(&redis.Options{Addr: o.Addr})
		defer client.Close()
		store = redislimit.NewStore(client, redislimit.Options{})
	}
	l, err := store.Open(limiter.SharedConfig{Name: "bench", Rate: limiter.Rate{Count: limit, Per: time.Second}, Leased: o.Mode == "leased"})
	if err != nil {
		return err
	}
	defer l.Close()

	total := newTally(o.Length)
	var mu sync.Mutex
	var running sync.WaitGroup
	for i := range callers {
		running.Go(func() {
			t := call(l, o, float64(i)/callers)
			mu.Lock()
			defer mu.Unlock()
			total.add(t)
		})
	}
	running.Wait()
	return json.NewEncoder(out).Encode(total)
}

// call makes one caller's part of the calls, on a schedule that a slow decision
// does not shift.
func call(l limiter.Shared, o order, phase float64) tally {
	t := newTally(o.Length)
	for n := phase; ; n++ {
		time.Sleep(time.Until(o.Start.Add(time.Duration(n * callers / o.PerSecond * float64(time.Second)))))
		began := time.Now()
		d, err := l.Take(context.Background(), "", 1)
		t.Slowest = max(t.Slowest, time.Since(began))
		at := time.Since(o.Start)
		i := int(at / slot)
		if i >= len(t.Asked) {
			return t
		}
		t.Asked[i]++
		if d.Allowed {
			t.Admitted[i]++
		}
		if err != nil {
			t.Fallbacks, t.LastFallback = t.Fallbacks+1, at
		}
	}
}
