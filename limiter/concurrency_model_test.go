package limiter

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// slotCall is one call to WaitPriority, with the answer that the model expects.
type slotCall struct {
	priority int
	arrived  time.Time
	cancel   context.CancelFunc
	got      chan error

	answered bool
	want     error
}

// slotModel is the documented behaviour, written with a slice and linear searches.
type slotModel struct {
	ConcurrencyConfig
	inFlight int
	waiting  []*slotCall // in order of arrival
}

func (m *slotModel) answer(call *slotCall, err error) {
	call.answered, call.want = true, err
	m.waiting = slices.DeleteFunc(m.waiting, func(other *slotCall) bool { return other == call })
	if err == nil {
		m.inFlight++
	}
}

func (m *slotModel) allow() bool {
	if m.inFlight >= m.Limit || len(m.waiting) > 0 {
		return false
	}
	m.inFlight++
	return true
}

func slotCallOrder(a, b *slotCall) int { return a.priority - b.priority }

func (m *slotModel) arrive(call *slotCall) {
	full := m.inFlight >= m.Limit && len(m.waiting) == m.Queue
	outranksNobody := !slices.ContainsFunc(m.waiting, func(other *slotCall) bool {
		return other.priority < call.priority || m.NewestFirst && other.priority == call.priority
	})
	if full && outranksNobody {
		m.answer(call, ErrQueueFull)
		return
	}
	m.waiting = append(m.waiting, call)
}

func (m *slotModel) settle() {
	for len(m.waiting) > 0 && m.inFlight < m.Limit {
		order := slices.Clone(m.waiting)
		if m.NewestFirst {
			slices.Reverse(order)
		}
		m.answer(slices.MaxFunc(order, slotCallOrder), nil)
	}
	for len(m.waiting) > 0 && m.MaxWait > 0 && time.Since(m.waiting[0].arrived) >= m.MaxWait {
		m.answer(m.waiting[0], ErrQueueTimeout)
	}
	for len(m.waiting) > m.Queue {
		m.answer(slices.MinFunc(m.waiting, slotCallOrder), ErrQueueFull)
	}
}

func (m *slotModel) stats() ConcurrencyStats {
	stats := ConcurrencyStats{Limit: m.Limit, InFlight: m.inFlight, Queued: len(m.waiting)}
	if len(m.waiting) > 0 {
		stats.OldestWait = time.Since(m.waiting[0].arrived)
	}
	return stats
}

func drawConcurrencyConfig(t *rapid.T) ConcurrencyConfig {
	return ConcurrencyConfig{
		Limit:       rapid.IntRange(1, 4).Draw(t, "limit"),
		Queue:       rapid.SampledFrom([]int{4, 8, 2, 1, 0}).Draw(t, "queue"),
		MaxWait:     time.Duration(rapid.IntRange(0, 8).Draw(t, "max wait")) * time.Second,
		NewestFirst: rapid.Bool().Draw(t, "newest first"),
	}
}

func TestConcurrencyMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, checkConcurrencyModel) })
}

func checkConcurrencyModel(t *rapid.T) {
	ctx, cancelAll := context.WithCancel(context.Background())
	defer cancelAll()
	m := &slotModel{ConcurrencyConfig: drawConcurrencyConfig(t)}
	c, err := NewConcurrency(m.ConcurrencyConfig)
	if err != nil {
		t.Fatal(err)
	}
	var open []*slotCall

	check := func(t *rapid.T) {
		synctest.Wait()
		m.settle()
		open = slices.DeleteFunc(open, func(call *slotCall) bool {
			if returned := len(call.got) > 0; returned != call.answered {
				t.Fatalf("call %+v: returned = %v", call, returned)
			}
			if call.answered {
				if got := <-call.got; !errors.Is(got, call.want) {
					t.Fatalf("call %+v: got %v", call, got)
				}
			}
			return call.answered
		})
		if got, want := c.Stats(), m.stats(); got != want {
			t.Fatalf("stats = %+v, want %+v", got, want)
		}
	}
	t.Repeat(map[string]func(*rapid.T){
		"": check,
		"allow": func(t *rapid.T) {
			if got, want := c.Allow(), m.allow(); got != want {
				t.Fatalf("Allow = %v", got)
			}
		},
		"wait": func(t *rapid.T) {
			for _, priority := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 7, 8, 15}), 1, 5).Draw(t, "priorities") {
				callCtx, cancel := context.WithCancel(ctx)
				call := &slotCall{priority: priority, arrived: time.Now(), cancel: cancel, got: make(chan error, 1)}
				open = append(open, call)
				m.arrive(call)
				go func() { call.got <- c.WaitPriority(callCtx, priority) }()
				check(t)
			}
		},
		"release": func(*rapid.T) {
			m.inFlight = max(m.inFlight-1, 0)
			c.Release()
		},
		"cancel": func(t *rapid.T) {
			if len(open) == 0 {
				t.Skip("nobody waits")
			}
			call := open[rapid.IntRange(0, len(open)-1).Draw(t, "waiter")]
			m.answer(call, context.Canceled)
			call.cancel()
		},
		"sleep": func(t *rapid.T) {
			time.Sleep(time.Duration(rapid.IntRange(1, 4).Draw(t, "seconds")) * time.Second)
		},
		"configure": func(t *rapid.T) {
			m.ConcurrencyConfig = drawConcurrencyConfig(t)
			if err := c.Configure(m.ConcurrencyConfig); err != nil {
				t.Fatal(err)
			}
		},
	})
}
