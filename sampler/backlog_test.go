package sampler

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

// eventually polls done. The time limit only turns a hang into a failure.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(100 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("never happened:", what)
		}
	}
}

func spin(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		continue
	}
}

func ageNow(b *Backlog) time.Duration { return b.Age(time.Since(b.origin)) }

// scriptedCarrier delivers a probe when the test says so.
type scriptedCarrier struct {
	sent    int
	sendErr error
	events  chan error // nil is an arrival
}

func (s *scriptedCarrier) send() error             { s.sent++; return s.sendErr }
func (s *scriptedCarrier) parkTime() time.Duration { return 0 }
func (s *scriptedCarrier) close() error            { close(s.events); return nil }

func (s *scriptedCarrier) receive(ready, arrived func()) error {
	ready()
	for err := range s.events {
		if err != nil {
			return err
		}
		arrived()
	}
	return io.EOF
}

func (s *scriptedCarrier) deliver(err error) {
	s.events <- err
	synctest.Wait()
}

func withScriptedBacklog(t *testing.T, test func(*testing.T, *Backlog, *scriptedCarrier)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scriptedCarrier{events: make(chan error)}
		b := startBacklog(time.Now(), s)
		defer b.Close()
		test(t, b, s)
	})
}

// wantAgeAfter sleeps, calls Age, and checks it and how many probes were ever sent.
func wantAgeAfter(t *testing.T, b *Backlog, sleep, age time.Duration, sent int) {
	t.Helper()
	time.Sleep(sleep)
	if got, gotSent := ageNow(b), b.carrier.(*scriptedCarrier).sent; got != age || gotSent != sent {
		t.Fatalf("age %v with %d probes sent, want %v with %d", got, gotSent, age, sent)
	}
}

func wantDrained(t *testing.T, b *Backlog, want BacklogReading) {
	t.Helper()
	got := b.Drain()
	if errors.Is(got.Err, want.Err) {
		got.Err = want.Err
	}
	if got != want {
		t.Fatalf("Drain = %+v, want %+v", got, want)
	}
}

func TestBacklogKeepsOneProbeOut(t *testing.T) {
	const ms = time.Millisecond
	withScriptedBacklog(t, func(t *testing.T, b *Backlog, s *scriptedCarrier) {
		wantAgeAfter(t, b, 0, 0, 1)
		wantAgeAfter(t, b, ms, ms, 1)
		s.deliver(nil)
		wantAgeAfter(t, b, ms-1, 0, 1)
		wantAgeAfter(t, b, 1, 0, 2)
		wantAgeAfter(t, b, 9*ms, 9*ms, 2)
		s.deliver(nil)
		wantAgeAfter(t, b, 0, 0, 3)
		wantAgeAfter(t, b, 3*ms, 3*ms, 3)
		wantDrained(t, b, BacklogReading{Probes: 2, Min: ms, Max: 9 * ms, Mean: 5 * ms, Outstanding: 3 * ms})
		wantDrained(t, b, BacklogReading{Outstanding: 3 * ms})

		if err := b.Close(); err != nil {
			t.Fatal(err)
		}
		wantAgeAfter(t, b, ms, 0, 3)
		wantDrained(t, b, BacklogReading{})
	})
}

func TestBacklogIgnoresACallersOldClockReading(t *testing.T) {
	withScriptedBacklog(t, func(t *testing.T, b *Backlog, _ *scriptedCarrier) {
		time.Sleep(time.Second)
		if starting, during := b.Age(0), b.Age(0); starting != 0 || during != 0 {
			t.Errorf("ages %v and %v", starting, during)
		}
		wantAgeAfter(t, b, time.Millisecond, time.Millisecond, 1)
	})
}

func TestBacklogFailsOpenWhileSendingFails(t *testing.T) {
	withScriptedBacklog(t, func(t *testing.T, b *Backlog, s *scriptedCarrier) {
		s.sendErr = io.ErrShortWrite
		wantAgeAfter(t, b, 0, 0, 1)
		wantAgeAfter(t, b, probeRetryAfter-1, 0, 1)
		wantDrained(t, b, BacklogReading{Err: io.ErrShortWrite})

		s.sendErr = nil
		wantAgeAfter(t, b, 1, 0, 2)
		s.deliver(nil)
		wantDrained(t, b, BacklogReading{Probes: 1})
	})
}

func TestBacklogFailsOpenWhenTheReaderBreaks(t *testing.T) {
	withScriptedBacklog(t, func(t *testing.T, b *Backlog, s *scriptedCarrier) {
		wantAgeAfter(t, b, 0, 0, 1)
		s.deliver(io.ErrUnexpectedEOF)
		for range 2 {
			wantAgeAfter(t, b, time.Second, 0, 1)
			wantDrained(t, b, BacklogReading{Err: io.ErrUnexpectedEOF})
		}
	})
}

func TestBacklogFailsOpenAndRecoversFromALostProbe(t *testing.T) {
	withScriptedBacklog(t, func(t *testing.T, b *Backlog, s *scriptedCarrier) {
		wantAgeAfter(t, b, 0, 0, 1)
		wantAgeAfter(t, b, probeSuspectAfter, probeSuspectAfter, 2)
		wantDrained(t, b, BacklogReading{Outstanding: probeSuspectAfter})
		wantAgeAfter(t, b, time.Second, 0, 2) // the witness met no queue
		wantDrained(t, b, BacklogReading{Err: errProbeLost})
		wantAgeAfter(t, b, 0, 0, 3)

		s.deliver(nil)
		s.deliver(nil) // the first was only slow
		const delay = probeSuspectAfter + time.Second
		wantDrained(t, b, BacklogReading{Probes: 1, Min: delay, Max: delay, Mean: delay})
		wantAgeAfter(t, b, 0, 0, 4)
	})
}

// The callers' clock runs an hour ahead, so every probe is suspect at once. The
// queue is longer than all of the witness's pauses together.
func TestBacklogBelievesALateProbe(t *testing.T) {
	setProcs(t, 1)
	forEachCarrier(t, func(t *testing.T, start func() *Backlog) {
		b := start()
		var work sync.WaitGroup
		var oldest time.Duration
		var mu sync.Mutex
		for range 200 {
			work.Go(func() {
				age := b.Age(time.Since(b.origin) + time.Hour)
				mu.Lock()
				oldest = max(oldest, age)
				mu.Unlock()
				spin(2 * witnessTurns * witnessPause / 200)
			})
		}
		work.Wait()
		if lost := b.lost.Load() != 0; lost || oldest < time.Hour {
			t.Errorf("the oldest age was %v; a probe was given up: %v", oldest, lost)
		}
	})
}

func TestBacklogNeedsTheRealClock(t *testing.T) {
	wantError := func(t *testing.T, origin time.Time) {
		if b, err := NewBacklog(origin); err == nil {
			t.Error("accepted the origin", origin, b.Close())
		}
	}
	wantError(t, time.Time{})
	wantError(t, time.Now().Add(time.Hour))
	synctest.Test(t, func(t *testing.T) { wantError(t, time.Now()) })
}

func forEachCarrier(t *testing.T, test func(*testing.T, func() *Backlog)) {
	for name, open := range map[string]func() (carrier, error){"native": newCarrier, "socket": newSocketCarrier} {
		t.Run(name, func(t *testing.T) {
			test(t, func() *Backlog {
				c, err := open()
				if err != nil {
					t.Fatal(err)
				}
				b := startBacklog(time.Now(), c)
				t.Cleanup(func() { b.Close() })
				return b
			})
		})
	}
}

// A busy machine can only lengthen the delay that this test waits to see.
func TestBacklogSeesTheRunQueue(t *testing.T) {
	setProcs(t, 1)
	forEachCarrier(t, func(t *testing.T, start func() *Backlog) {
		b := start()
		eventually(t, "a probe waits behind queued work", func() bool {
			var work sync.WaitGroup
			for range 30 {
				work.Go(func() { ageNow(b); spin(time.Millisecond) })
			}
			work.Wait()
			return b.Drain().Max >= 20*time.Millisecond
		})
	})
}

func TestBacklogCloseLeavesNothing(t *testing.T) {
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd") // elsewhere, only goroutines are checked
		return len(open)
	}
	forEachCarrier(t, func(t *testing.T, start func() *Backlog) {
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		start().Close() // the poller's own descriptors come with its first use
		before := descriptors()
		for range 20 {
			b := start()
			var users sync.WaitGroup
			for range 4 {
				users.Go(func() {
					for i := range 50 {
						b.Age(time.Hour) // a probe is always due
						b.Drain()
						runtime.Gosched()
						if i == 25 && b.Close() != nil {
							t.Error(b.Close())
						}
					}
				})
			}
			users.Wait()
			if age, r := ageNow(b), b.Drain(); age != 0 || r != (BacklogReading{}) {
				t.Fatalf("after Close: age %v, reading %+v", age, r)
			}
		}
		if after := descriptors(); after > before {
			t.Errorf("%d descriptors are open, up from %d", after, before)
		}
	})
}

func TestBacklogProbingDoesNotAllocate(t *testing.T) {
	forEachCarrier(t, func(t *testing.T, start func() *Backlog) {
		b := start()
		allocs := testing.AllocsPerRun(20, func() {
			for b.Drain().Probes == 0 {
				ageNow(b)
				time.Sleep(probeInterval)
			}
		})
		if allocs != 0 {
			t.Errorf("%v allocations for each probe", allocs)
		}
	})
}

// BenchmarkBacklogAge includes the caller's clock reading and the probes it starts.
func BenchmarkBacklogAge(b *testing.B) {
	backlog, err := NewBacklog(time.Now())
	if err != nil {
		b.Fatal(err)
	}
	defer backlog.Close()
	b.ReportAllocs()
	for b.Loop() {
		ageNow(backlog)
	}
}
