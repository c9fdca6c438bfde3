package storm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Outcome is what a caller got.
type Outcome uint8

// The outcomes of a call.
const (
	Late    Outcome = iota // no reply before the caller gave up
	Served                 // a timely success
	Refused                // turned away by a guard
	Failed                 // any other reply, or a broken connection
	Unsent                 // the generator's own failure: it could not get a connection
)

// A Client makes one call at a time. The generator keeps one for each call in
// flight, and prefers those whose last call was answered.
type Client interface {
	// Do returns by the deadline, connecting first if it must.
	Do(r Request, deadline time.Time) Outcome
	Close()
}

// retryPause is the wait before the first retry. It doubles with each one.
const retryPause = 20 * ms

// A generator plays a schedule, with a goroutine for each client.
type generator struct {
	newClient  func() Client
	maxClients int
	retries    int
	start      time.Time

	mu         sync.Mutex
	calls      []call       // outcomes are written under mu
	warm, cold []chan *call // idle clients, with and without a connection
}

// play sends each call when it is due and returns once all have an outcome.
func (g *generator) play(ctx context.Context, sleep func(time.Duration)) error {
	var clients []chan *call
	var running sync.WaitGroup
	defer func() {
		for _, inbox := range clients {
			close(inbox)
		}
		running.Wait()
	}()
	for i := range g.calls {
		c := &g.calls[i]
		sleep(c.at - time.Since(g.start))
		if err := context.Cause(ctx); err != nil {
			return err
		}
		inbox := g.takeIdle()
		if inbox == nil && len(clients) < g.maxClients {
			inbox = make(chan *call, 1)
			clients = append(clients, inbox)
			running.Go(func() { g.serve(inbox) })
		}
		if inbox != nil {
			inbox <- c
			continue
		}
		g.mu.Lock()
		c.outcome = Unsent
		g.mu.Unlock()
	}
	return nil
}

func (g *generator) takeIdle() (inbox chan *call) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n := len(g.warm); n > 0 {
		inbox, g.warm = g.warm[n-1], g.warm[:n-1]
	} else if n := len(g.cold); n > 0 {
		inbox, g.cold = g.cold[n-1], g.cold[:n-1]
	}
	return inbox
}

func (g *generator) serve(inbox chan *call) {
	client := g.newClient()
	defer client.Close()
	for c := range inbox {
		lag := time.Since(g.start) - c.at
		outcome := g.attempt(client, c.Request, g.start.Add(c.at+GiveUp))
		latency := time.Since(g.start) - c.at

		g.mu.Lock()
		if outcome == Served || outcome == Refused {
			g.warm = append(g.warm, inbox)
		} else {
			g.cold = append(g.cold, inbox)
		}
		if latency > GiveUp && outcome != Unsent {
			outcome = Late
		}
		c.outcome, c.lag, c.latency = outcome, lag, latency
		g.mu.Unlock()
	}
}

func (g *generator) attempt(client Client, r Request, deadline time.Time) Outcome {
	for try := 0; ; try++ {
		outcome := client.Do(r, deadline)
		if outcome != Refused || try == g.retries || time.Until(deadline) <= retryPause<<try {
			return outcome
		}
		time.Sleep(retryPause << try)
	}
}

// snapshot copies the calls due in a span while the run goes on.
func (g *generator) snapshot(from, to time.Duration) []call {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(between(g.calls, from, to))
}

// saturating returns how many callers keep the server busy and no more.
func (s Scenario) saturating(cores int) int {
	w := s.Work
	switch {
	case w.Thrash > 0:
		return w.Thrash
	case w.Pool > 0:
		return 2*w.Pool + 2
	}
	// Enough to cover the wait twice over, and a few in each run queue.
	return cores * (4 + int(2*w.Wait/w.CPU))
}

// closedLoop returns the requests a second that callers complete, over span,
// when each sends its next as soon as the last is answered.
func closedLoop(ctx context.Context, s Scenario, callers int, span time.Duration, newClient func() Client) (float64, error) {
	// Callers start in step, and take a few rounds to spread out.
	warmUp := max(span/5, 3*max(s.Work.Wait, s.Work.StormWait, s.Work.SlowWait))
	from := time.Now().Add(warmUp)
	to := from.Add(span)

	var (
		sent    atomic.Int64
		running sync.WaitGroup
		mu      sync.Mutex
		done    float64
		errs    int
	)
	for range callers {
		running.Go(func() {
			client := newClient()
			defer client.Close()
			for began := time.Now(); began.Before(to) && ctx.Err() == nil; {
				r := Request{Storm: true}
				if _, u := math.Modf(float64(sent.Add(1)) * math.Sqrt2); u < s.middleMix() {
					r.Route = Slow
				}
				outcome := client.Do(r, began.Add(5*GiveUp))
				ended := time.Now()
				mu.Lock()
				if outcome != Served {
					errs++
					mu.Unlock()
					return
				}
				done += overlap(began, ended, from, to)
				mu.Unlock()
				began = ended
			}
		})
	}
	running.Wait()
	switch {
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case errs > 0:
		return 0, fmt.Errorf("%d of %d callers were not served", errs, callers)
	case done == 0:
		return 0, errors.New("no request completed")
	}
	return done / span.Seconds(), nil
}

// overlap is the share of a call that falls within a window. Counting shares
// instead of replies keeps a short window from gaining or losing whole calls at
// its edges.
func overlap(began, ended, from, to time.Time) float64 {
	length := ended.Sub(began)
	inside := min(ended.Sub(from), to.Sub(began), length, to.Sub(from))
	switch {
	case inside < 0:
		return 0
	case length == 0: // a coarse clock
		return 1
	}
	return float64(inside) / float64(length)
}
