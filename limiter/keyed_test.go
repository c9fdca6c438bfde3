package limiter

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func eachTable(t *testing.T, test func(*testing.T, Algorithm)) {
	for a := AlgTokenBucket; a <= AlgSlidingLog; a++ {
		t.Run(a.String(), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, a) }) })
	}
}

// flood calls once with each of n keys and returns how many passed.
func flood(k *Keyed, prefix string, n int) (passed int) {
	var buf [32]byte
	for i := range n {
		if k.Allow(string(strconv.AppendInt(append(buf[:0], prefix...), int64(i), 10))) {
			passed++
		}
	}
	return passed
}

func liveHeap() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestKeyedNamesTheBadField(t *testing.T) {
	r := Rate{1, time.Second}
	for cfg, want := range map[KeyedConfig]string{
		{}: "rate", {Rate: r, MaxKeys: -1}: "MaxKeys", {Rate: r, Burst: -1}: "Burst",
		{Rate: r, Algorithm: 9}: "Algorithm", {Rate: r, Burst: 2, Algorithm: AlgSlidingLog}: "Burst",
	} {
		if _, err := NewKeyed(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want one with %q", cfg, err, want)
		}
	}
}

func TestKeysStayExactWhileTheTableGrowsAndChanges(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		const keys = 5000
		k := built(NewKeyed(KeyedConfig{Rate: Rate{2, time.Hour}, Algorithm: a}))
		var passed atomic.Int64
		var wg sync.WaitGroup
		for g := range 4 {
			wg.Go(func() { passed.Add(int64(flood(k, "", keys))) })
			wg.Go(func() { _ = k.SetRate(Rate{2, time.Hour + time.Duration(g)}) })
		}
		wg.Wait()
		wantEqual(t, "admitted", int(passed.Load()), keys*form{Algorithm: a}.atOnce(2))
		wantEqual(t, "Stats", k.Stats(), KeyedStats{Keys: keys})

		_ = k.SetRate(Rate{1, time.Second})
		wantEqual(t, "admitted straight after a change", flood(k, "", keys), 0)
		time.Sleep(time.Second)
		wantEqual(t, "admitted at the new rate", flood(k, "", keys), keys)
	})
}

func TestWaitersSurviveSplitsAndFloods(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		k := built(NewKeyed(KeyedConfig{Rate: Rate{1, time.Second}, Algorithm: a, MaxKeys: 1000}))
		k.Allow("k")
		w := startWait(t.Context(), oneKey{k})
		flood(k, "", 3000)
		if err := k.Wait(t.Context(), "new"); !errors.Is(err, ErrLimited) {
			t.Errorf("Wait for a key with no room: %v", err)
		}
		wantEqual(t, "RetryAfter behind the waiter", k.Take("k", 1).RetryAfter, 2*time.Second)
		wantEqual(t, "wait", <-w, waitResult{nil, time.Second})
	})
}

func TestSlowKeyIsKeptUntilItEqualsANewOne(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		k := built(NewKeyed(KeyedConfig{Rate: built(ParseRate("0.1/s")), Algorithm: a, MaxKeys: 50}))
		k.Allow("slow")
		for i := range 10 {
			flood(k, strconv.Itoa(i)+"-", 100)
			wantEqual(t, "Allow before 10 s", k.Allow("slow"), false)
			time.Sleep(time.Second)
		}
		wantEqual(t, "Allow at 10 s", k.Allow("slow"), true)
	})
}

func TestFloodFreesNoThrottledKeyAndLocksOutNoActiveOne(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		for _, count := range []int{1, 10} { // with 1, every flooding key is throttled too
			k := built(NewKeyed(KeyedConfig{Rate: Rate{count, time.Minute}, Algorithm: a, MaxKeys: 500}))
			flood(k, "active", 50)
			time.Sleep(time.Minute)
			flood(k, "active", 50)
			for round := range 3 {
				time.Sleep(time.Minute)
				k.Take("throttled", count)
				flood(k, strconv.Itoa(round)+"-", 1000)
				wantEqual(t, "throttled key admitted", k.Allow("throttled"), false)
				wantEqual(t, "active keys admitted", flood(k, "active", 50), 50)
			}
			if s := k.Stats(); s.Keys > 500 || s.Evicted+s.Refused < 3*500 {
				t.Errorf("Stats = %+v", s)
			}
		}
	})
}

// Most of the table is in regular use, so most samples hold no flooding key.
func TestFloodWithSmallQuotasTakesNoRegularsPlace(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		for count := 1; count <= 3; count++ {
			k := built(NewKeyed(KeyedConfig{Rate: Rate{count, time.Minute}, Algorithm: a, MaxKeys: 200}))
			for range 2 {
				flood(k, "active", 180)
				time.Sleep(time.Minute)
			}
			k.Take("throttled", count)
			passed := flood(k, "once", 600)
			wantEqual(t, "throttled key admitted", k.Allow("throttled"), false)
			wantEqual(t, "active keys admitted", flood(k, "active", 180), 180)
			if count > 1 && a != AlgLeakyBucket {
				wantEqual(t, "new keys admitted", passed, 600)
			}
		}
	})
}

func TestRefusedKeyKeepsItsPlaceUntilItRetries(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		k := built(NewKeyed(KeyedConfig{Rate: Rate{1, time.Minute}, Algorithm: a, MaxKeys: 50}))
		k.Allow("patient")
		time.Sleep(k.Take("patient", 1).RetryAfter)
		flood(k, "", 500)
		wantEqual(t, "admitted after RetryAfter", k.Allow("patient"), true)
	})
}

func TestTableFullOfLightRegularsTakesNewKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Minute}, MaxKeys: 100}))
		k.Take("throttled", 5)
		k.Take("throttled", 5)
		for round := range 5 {
			for range 2 {
				wantEqual(t, "admitted", flood(k, strconv.Itoa(round)+"-", 99), 99)
			}
		}
		wantEqual(t, "throttled key admitted", k.Allow("throttled"), false)
	})
}

func TestFullTableCountsWhatItDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		light := built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Minute}, MaxKeys: 1000}))
		wantEqual(t, "admitted among light users", flood(light, "", 3000), 3000)
		wantEqual(t, "Stats", light.Stats(), KeyedStats{Keys: 1000, Evicted: 2000})

		spent := built(NewKeyed(KeyedConfig{Rate: Rate{1, time.Minute}, MaxKeys: 1000}))
		wantEqual(t, "admitted among throttled users", flood(spent, "", 3000), 1000)
		wantEqual(t, "Stats", spent.Stats(), KeyedStats{Keys: 1000, Refused: 2000})
		d := spent.Take("late", 1)
		wantEqual(t, "RetryAfter", d.RetryAfter, time.Minute)
		time.Sleep(d.RetryAfter)
		wantEqual(t, "admitted once they are idle", flood(spent, "next", 950), 950)
	})
}

func TestOneTimeKeysAndHugeKeysStayUnderTheCap(t *testing.T) {
	before := liveHeap()
	k := built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Hour}, MaxKeys: 5000}))
	k.Take(strings.Repeat("x", 1<<20), 10)
	flood(k, "", floodKeys)
	if used := liveHeap() - before; used > 64*5000 {
		t.Errorf("%d bytes for 5,000 keys", used)
	}
	wantEqual(t, "the throttled huge key admitted", k.Allow(strings.Repeat("x", 1<<20)), false)
	wantEqual(t, "another huge key admitted", k.Allow(strings.Repeat("x", 1<<20)+"y"), true)
}

func TestBytesPerKey(t *testing.T) {
	for a := AlgTokenBucket; a < AlgSlidingLog; a++ {
		before := liveHeap()
		k := built(NewKeyed(KeyedConfig{Rate: Rate{10, aYear}, Algorithm: a}))
		for step := range 8 {
			flood(k, strconv.Itoa(step)+"-", 3000)
			if perKey := (liveHeap() - before) / k.Stats().Keys; perKey > 64 {
				t.Errorf("%v: %d bytes a key at %d keys", a, perKey, k.Stats().Keys)
			}
		}
	}
}

func TestNearlyEmptyTableIsSmall(t *testing.T) {
	tables, before := make([]*Keyed, 2000), liveHeap()
	for i := range tables {
		tables[i] = built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Hour}}))
		flood(tables[i], "", 3)
	}
	if each := (liveHeap() - before) / len(tables); each > 1024 {
		t.Errorf("%d bytes for a table of three keys", each)
	}
	runtime.KeepAlive(tables)
}

func TestIdleKeysAreDroppedAsOthersArrive(t *testing.T) {
	eachTable(t, func(t *testing.T, a Algorithm) {
		k := built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Second}, Algorithm: a}))
		flood(k, "old", 10_000)
		time.Sleep(time.Minute)
		flood(k, "new", 500)
		wantEqual(t, "Stats", k.Stats(), KeyedStats{Keys: 500})
	})
}

func TestKeyBuiltOnTheStackStaysThere(t *testing.T) {
	k := built(NewKeyed(KeyedConfig{Rate: Rate{10, time.Hour}}))
	buf := []byte("user:12345")
	allocs := testing.AllocsPerRun(100, func() {
		k.Allow(string(buf))
		k.Refund(string(buf), k.Take(string(buf), 1))
	})
	wantEqual(t, "allocations", allocs, 0)
}
