package control

import "math"

const (
	// A queue is overload, not a burst, when it holds deepBacklog seconds of
	// work, or has held standingBacklog for standingFor seconds. Clumped
	// traffic at two thirds of capacity does neither in hours.
	deepBacklog     = 0.45
	standingBacklog = 0.15
	standingFor     = 1.5
	// From longBacklog on the newest go first, so that if this is a storm, those
	// who are served have not waited for those who will be refused.
	longBacklog = 0.2

	// patientQueue bounds the calls that wait while overload is unproven.
	patientQueue = 16384
)

// waiting is what the queue in front of the limit has shown.
type waiting struct {
	long, deep bool
	unrefused  float64 // seconds
	standing   float64 // seconds
	ease       tally   // since arrivals last kept up with capacity
}

func (w *waiting) overloaded() bool { return w.deep || w.standing > standingFor }

// judgeQueue starts refusing when a proven bottleneck has more than a burst in
// front of it, and stops when arrivals fall below its capacity.
func (c *concurrency) judgeQueue(s Sample, now *tally) {
	w := &c.wait
	if c.shedding {
		w.ease.add(now, 1)
		room := 0.9 * c.capacity * w.ease.seconds
		demand := w.ease.offered()
		if w.unrefused += now.seconds; now.shed > 0 || s.Queued > 0 {
			w.unrefused = 0
		}
		if w.unrefused > max(0.3, 20/c.capacity) || w.ease.seconds >= 0.2 && demand < room-2*math.Sqrt(room) {
			c.shedding, c.wait = false, waiting{}
		} else if demand >= room || w.ease.seconds >= 3 {
			w.ease = tally{}
		}
		return
	}
	// Slow services are slow to clear a burst too.
	scale := max(1, 1.5*c.latency/deepBacklog)
	backlog := float64(s.Queued) / max(c.capacity, 1e-3)
	w.long = backlog > longBacklog*scale
	w.deep = max(backlog, s.OldestWait.Seconds()/2) > deepBacklog*scale
	w.standing += now.seconds / scale
	if backlog < standingBacklog*scale {
		w.standing = 0
	}
	// Throughput far below the known capacity means that things have changed,
	// and cruise will look into it.
	c.shedding = !c.onTrial() && w.overloaded() && c.finished.rate > 0.6*c.capacity
}

func (c *concurrency) queue(t Targets) Queue {
	if !c.shedding {
		// First come, first served keeps a burst's worst wait short.
		wait := max(2, 4*c.latency)
		if c.onTrial() {
			wait = max(wait, c.trial.budget)
		}
		return Queue{Size: patientQueue, MaxWait: duration(math.Ceil(wait)), NewestFirst: c.wait.long}
	}
	// Forty departures are enough for a high priority that takes most of the
	// capacity to find a slot 99 times in 100. Newest first, few wait that long.
	wait := max(c.latency, min(40/c.capacity, longBacklog))
	if t.Latency > 0 {
		wait = min(wait, t.Latency.Seconds()/2)
	}
	return Queue{Size: max(32, c.limit/2), MaxWait: max(duration(wait), Tick), NewestFirst: true}
}
