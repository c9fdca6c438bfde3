package storm

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"
)

// MaxConnections returns how many calls the generator will have in flight:
// 10,000, or what the descriptor limit allows.
func MaxConnections() int {
	const most, spare = 10_000, 32
	return max(descriptorLimit(most+spare)-spare, 1)
}

// Rig runs scenarios against a server in a process of its own. Get one from
// NewRig, change what should differ, and use it for one run at a time.
type Rig struct {
	Calm, Storm time.Duration // a run is calm, storm and calm again
	Measure     time.Duration // how long capacity is measured for
	Cores       int           // the server's GOMAXPROCS
	Step        time.Duration // the length of a Tick
	Trace       bool          // have the server log its guard's decisions

	// NewClient returns a way to call the server at addr. It is not asked in
	// a scenario over HTTP/2, whose clients share their connections.
	NewClient func(addr string, s Scenario) Client

	// OnTick, if set, gets each Tick during the run, as soon as the last of its
	// callers must have given up. Its CPU is not filled in.
	OnTick func(Tick)

	speed float64
}

// NewRig times the arithmetic that stands for CPU work, and returns a Rig for
// 5 s of calm, 20 s of storm and 5 s of calm over HTTP, on up to two cores.
func NewRig() *Rig {
	return &Rig{
		Calm: 5 * time.Second, Storm: 20 * time.Second, Measure: time.Second, Step: time.Second,
		Cores: min(runtime.GOMAXPROCS(0), 2), NewClient: NewHTTPClient, speed: calibrate(),
	}
}

func (r *Rig) cores(s Scenario) int { return s.usableCores(r.Cores) }

// clients returns a maker of clients, and a function to call after the last is closed.
func (r *Rig) clients(addr string, s Scenario) (newClient func() Client, done func()) {
	if s.Protocol == HTTP2 {
		pool := newHTTP2Pool(addr)
		return pool.client, pool.close
	}
	return func() Client { return r.NewClient(addr, s) }, func() {}
}

// Capacity returns the requests a second that the unguarded server completes in
// a closed loop, at the cost they have in the storm. It is zero for a scenario
// whose load is absolute.
func (r *Rig) Capacity(ctx context.Context, s Scenario) (float64, error) {
	if s.Absolute {
		return 0, nil
	}
	server, err := startServer(ctx, Spec{Scenario: s, Guard: Unguarded, Speed: r.speed, EvenCosts: true}, r.cores(s))
	if err != nil {
		return 0, err
	}
	defer server.stop()
	newClient, done := r.clients(server.addr, s)
	defer done()
	capacity, err := closedLoop(server.ctx, s, s.saturating(r.cores(s)), r.Measure, newClient)
	if err != nil {
		return 0, fmt.Errorf("measuring the capacity of %s: %w", s.Name, err)
	}
	return capacity, nil
}

// Run plays s against a new server behind the named guard. The load follows
// from capacity, and the arrivals from seed. On Linux the calling process has
// GOMAXPROCS 1 meanwhile.
func (r *Rig) Run(ctx context.Context, s Scenario, guard string, capacity float64, seed uint64) (*Recording, error) {
	p := newPlan(s, r.Calm, r.Storm, capacity)
	g := &generator{calls: p.schedule(seed), maxClients: MaxConnections(), retries: s.Retries}
	spec := Spec{Scenario: s, Guard: guard, Speed: r.speed, Capacity: capacity}
	if r.Trace {
		spec.Trace = r.Step
	}
	runtime.GC() // now, rather than during the run
	server, err := startServer(ctx, spec, r.cores(s))
	if err != nil {
		return nil, err
	}
	defer server.stop()

	newClient, done := r.clients(server.addr, s)
	defer done()
	sleep, stopPacing, err := startPacing()
	if err != nil {
		return nil, err
	}
	defer stopPacing()
	g.newClient, g.start = newClient, time.Now()
	played := make(chan struct{})
	var watcher sync.WaitGroup
	if r.OnTick != nil {
		watcher.Go(func() { r.watch(server.ctx, g, p, played) })
	}
	err = g.play(server.ctx, sleep)
	close(played)
	watcher.Wait()
	server.stop()
	if err != nil {
		return nil, err
	}
	return &Recording{plan: p, calls: g.calls, start: g.start, step: r.Step, cores: r.cores(s), cpu: server.cpu, log: server.log}, nil
}

func (r *Rig) watch(ctx context.Context, g *generator, p plan, played <-chan struct{}) {
	for from := time.Duration(0); from < p.total; from += r.Step {
		to := min(from+r.Step, p.total)
		select {
		case <-time.After(to + GiveUp - time.Since(g.start)):
		case <-played:
		}
		if ctx.Err() != nil {
			return
		}
		r.OnTick(p.tick(g.snapshot(from, to), from, to))
	}
}
