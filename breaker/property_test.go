package breaker_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/breaker"
)

// Whatever has happened, a breaker that is not forced closes within its longest
// back-off and probe timeout once the dependency works, and RetryAfter is zero
// exactly when a call passes.
func TestAlwaysRecovers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			config := func() breaker.Config {
				return breaker.Config{Streak: 2, Probes: rapid.IntRange(1, 4).Draw(t, "probes")}
			}
			b, _ := breaker.New(config())
			var tickets []breaker.Ticket
			start := time.Now()
			allow := func(t *rapid.T) {
				wait := b.RetryAfter()
				ticket, err := b.Allow()
				if (wait == 0) != (err == nil) {
					t.Fatalf("RetryAfter was %v, and Allow returned %v", wait, err)
				}
				tickets = append(tickets, ticket)
			}
			allow(t)
			t.Repeat(map[string]func(*rapid.T){
				"allow":      allow,
				"allow more": allow,
				"done": func(t *rapid.T) {
					i := len(tickets) - 1 - rapid.IntRange(0, len(tickets)-1).Draw(t, "age")
					tickets[i].Done(breaker.Outcome(rapid.IntRange(0, 2).Draw(t, "outcome")))
				},
				"sleep": func(t *rapid.T) {
					time.Sleep(time.Duration(rapid.IntRange(1, 8).Draw(t, "halves")) * time.Second / 2)
				},
				"trip":      func(*rapid.T) { b.Trip() },
				"configure": func(*rapid.T) { _ = b.Configure(config()) },
			})
			time.Sleep(max(3*time.Second, 2*time.Since(start))) // probes may have learned patience
			for range 4 {
				if err := b.Do(succeed); err != nil {
					t.Fatalf("still refused: %+v", b.Stats())
				}
			}
			if b.State() != breaker.Closed {
				t.Fatalf("not closed: %+v", b.Stats())
			}
		})
	})
}
