package adaptive

import (
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/spillway-go/spillway/sampler"
)

// process samples the signals that all inbound guards share.
type process struct {
	due chan struct{} // asks for a reading of the CPU and memory

	// The reading goroutine's own.
	readCPU    func() (sampler.CPUReading, error)
	readMemory func() (sampler.MemoryReading, error)
	lastCPU    sampler.CPUReading
	lastCPUAt  time.Duration // negative if there is no reading to compare with
	shownCPU   float64

	mu      sync.Mutex
	backlog *sampler.Backlog
	opened  bool
	latest  readings
	signals Signals
}

// readings is the signals as the control law wants them.
type readings struct {
	cpu, cores, memory float64
	backlog            sampler.BacklogReading
}

func (p *process) init() {
	p.readCPU, p.readMemory = sampler.NewCPU().Read, sampler.NewMemory().Read
	p.due, p.lastCPUAt, p.latest.cpu = make(chan struct{}, 1), -1, math.NaN()
	p.signals = Signals{CPU: Signal{Healthy: true}, Memory: Signal{Healthy: true}, Backlog: Signal{Healthy: true}}
}

// openBacklog starts the probe for the first guard that needs it. It returns
// nil if there can be none.
func (p *process) openBacklog(rt *Runtime) *sampler.Backlog {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.opened {
		var err error
		p.opened = true
		p.backlog, err = sampler.NewBacklog(rt.origin)
		p.signals.Backlog.update(rt, "backlog", 0, err)
	}
	return p.backlog
}

func (p *process) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.backlog == nil {
		return nil
	}
	return p.backlog.Close()
}

// read drains the probe, and returns that with the last CPU and memory readings.
// If all is set it asks for new ones, which a later call will return.
func (p *process) read(rt *Runtime, all bool) readings {
	p.mu.Lock()
	defer p.mu.Unlock()
	if all {
		select {
		case p.due <- struct{}{}:
		default:
		}
	}
	if p.backlog != nil {
		b := p.backlog.Drain()
		p.latest.backlog = b
		// The figure that is shown is smoothed over a few ticks.
		delay := max(b.Mean, b.Outstanding).Seconds()
		if b.Probes > 0 || b.Outstanding > 0 {
			delay = p.signals.Backlog.Value + (delay-p.signals.Backlog.Value)/5
		} else if !all {
			delay = p.signals.Backlog.Value
		}
		p.signals.Backlog.update(rt, "backlog", delay, b.Err)
	}
	return p.latest
}

// run reads the CPU and memory when asked, until quit is closed. That opens files
// and allocates, and either can send a goroutine to the back of a storm's run
// queue, just when the loop must not be late.
func (p *process) run(rt *Runtime, quit <-chan struct{}) {
	for {
		select {
		case <-quit:
			return
		case <-p.due:
			// A request may have waited behind a late reading, and a share of
			// next to no time is noise.
			if rt.now()-p.lastCPUAt >= signalTick/2 {
				p.readSlowSignals(rt)
			}
		}
	}
}

func (p *process) readSlowSignals(rt *Runtime) {
	cpu, cpuErr := p.readCPU()
	now, share, used := rt.now(), math.NaN(), 0.0
	if cpuErr == nil && p.lastCPUAt >= 0 && now > p.lastCPUAt {
		share = cpu.Since(p.lastCPU, now-p.lastCPUAt)
		// One reading moves in coarse steps, so the figure that is shown is smoothed.
		p.shownCPU += (share - p.shownCPU) * min(2*(now-p.lastCPUAt).Seconds(), 1)
		used = p.shownCPU
	}
	if p.lastCPU, p.lastCPUAt = cpu, now; cpuErr != nil {
		p.lastCPUAt = -1
	}
	memory, memoryErr := p.readMemory()

	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest.cores, p.latest.cpu, p.latest.memory = cpu.Cores, share, memory.Pressure()
	if memory.Stale {
		p.latest.memory = 0
	}
	p.signals.Cores = cpu.Cores
	p.signals.CPU.update(rt, "CPU", used, cpuErr)
	p.signals.Memory.update(rt, "memory", memory.Pressure(), memoryErr)
}

func (p *process) backlogDelay() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Duration(p.signals.Backlog.Value * float64(time.Second))
}

// update takes a reading, and announces when its source fails or returns.
func (s *Signal) update(rt *Runtime, name string, value float64, err error) {
	switch {
	case err != nil && s.Healthy:
		s.Error = err.Error()
		rt.events.add(slog.LevelWarn, Event{Kind: KindSignal, Cause: "unavailable",
			Text: "the " + name + " signal is unavailable, and the others carry on: " + s.Error})
	case err == nil && !s.Healthy:
		s.Error = ""
		rt.events.add(slog.LevelInfo, Event{Kind: KindSignal, Cause: "available", Text: "the " + name + " signal is back"})
	}
	s.Value, s.Healthy = value, err == nil
}
