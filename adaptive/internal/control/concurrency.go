package control

import "math"

// phase is where the concurrency reflex stands. It moves down this list, and
// back to open whenever the bottleneck turns out not to be one or not to matter.
type phase uint8

const (
	open      phase = iota // no limit; watching for an onset
	draining               // suspicious: new calls wait while the pile goes down
	lowering               // did fewer calls inside finish any fewer?
	raising                // did more calls inside finish any more?
	cruising               // a limit just above the knee
	searching              // stepping the limit to find the knee
	shadowing              // a dry run's stand-in for all of the above
)

const (
	// headroom above the knee keeps the bottleneck busy between calls, at the
	// price of that much more latency.
	headroom = 1.15
	// stride is the step of a search. From the cruising limit it lands at three
	// quarters of the knee, which tells a fall in throughput from noise and costs little.
	stride = 1.5
	// longStride follows a step that showed the knee to be far.
	longStride = 2.0

	// Elasticity is the change in throughput over the change in concurrency,
	// both in logarithms: 1 below the knee, 0 or less above it.
	rewarded   = 0.7
	unrewarded = 0.2

	// rateMemory, in seconds, smooths arrivals and throughput over ten ticks.
	rateMemory = 0.2
)

// point is a measured concurrency and the throughput that it gave.
type point struct{ inFlight, throughput float64 }

func (p point) latency() float64 { return p.inFlight / p.throughput }

func elasticity(low, high point) float64 {
	const tiny = 1e-9
	return math.Log((high.throughput+tiny)/(low.throughput+tiny)) /
		math.Log(max(high.inFlight/low.inFlight, 1.05))
}

// knee estimates the least concurrency that gives the better throughput: that
// throughput times the latency with less queueing in it.
func knee(low, high point) float64 {
	return low.inFlight * max(high.throughput/max(low.throughput, 1e-9), 1)
}

// concurrency is the reflex against a full pool, a lock or any other
// bottleneck that calls queue behind. It sets no limit without evidence, and it
// gets the evidence by making calls wait, not by refusing them.
type concurrency struct {
	phase  phase
	limit  int
	reason Reason

	watch watch
	trial trial
	stage stage
	wait  waiting

	last     point   // the stage before this one
	capacity float64 // best recent throughput of the bottleneck
	latency  float64 // seconds, with little queueing
	heading  float64 // in a search: +1 up, -1 down, 0 before the first verdict
	steps    int     // taken in this search
	climbing bool    // the last search ended on the way up
	doubted  bool    // the last search found the limit too high, once
	rest     float64 // seconds of cruising left before the next search
	restFor  float64 // what rest started from
	slack    float64 // seconds for which the limit has not been reached

	arrivals, finished average

	shedding bool
	dryShare float64
}

func (c *concurrency) step(t Targets, s Sample, now tally) {
	c.arrivals.add(now.arrived, now.seconds, rateMemory)
	c.finished.add(now.done(), now.seconds, rateMemory)
	if c.phase != open && s.BreakerOpen {
		c.lift(CauseBreaker)
	} else if c.phase != open && t.DryRun != (c.phase == shadowing) {
		c.lift(CausePolicy)
	}
	switch c.phase {
	case open:
		c.begin(t, s, &now)
	case shadowing:
		c.shadow(s)
	case draining, lowering, raising:
		c.try(t, s, &now)
	default:
		c.steer(t, s, &now)
	}
	if c.limit > 0 {
		c.judgeQueue(s, &now)
	}
}

// forgetMeasurements drops what was being measured and keeps what was decided.
func (c *concurrency) forgetMeasurements() {
	c.watch.reset()
	c.stage = stage{}
	if c.onTrial() {
		c.lift(CauseCalm)
	}
}

func (c *concurrency) onTrial() bool { return c.phase >= draining && c.phase <= raising }

func (c *concurrency) lift(cause Cause) {
	c.phase, c.limit, c.reason = open, 0, Reason{Cause: cause}
	c.shedding, c.dryShare, c.wait, c.slack = false, 0, waiting{}, 0
	c.watch.reset()
}

// move sets the limit and starts to measure it.
func (c *concurrency) move(t Targets, s Sample, p phase, limit float64, why Reason) {
	c.phase = p
	next := max(int(math.Round(min(limit, math.MaxInt32/2))), t.MinConcurrency, 1)
	c.stage = stage{}
	if next != c.limit {
		c.limit, c.reason = next, why
		c.stage.unsettled = float64(max(s.InFlight, next))
	}
}

func (c *concurrency) saturation() Reason {
	return Reason{CauseSaturation, c.arrivals.rate, c.capacity}
}

// steer holds the limit at the knee of a confirmed bottleneck.
func (c *concurrency) steer(t Targets, s Sample, now *tally) {
	c.slack += now.seconds
	if c.shedding || s.Queued > 0 && now.inFlight() > 0.9*float64(c.limit) && c.arrivals.rate > 0.9*c.capacity {
		c.slack = 0
	}
	// Twice the capacity, beyond the scatter of an average, means that it has recovered.
	widened := c.finished.rate > 2*c.capacity+3*math.Sqrt(c.capacity/(2*rateMemory))
	if (widened || c.slack > max(1, 6*c.latency)) && s.Queued == 0 {
		c.lift(CauseCalm)
		return
	}
	c.rest -= now.seconds
	want := fine
	if c.phase == searching && c.steps > 0 && c.stage.ended() > 0 && c.stage.throughput() < 0.7*c.last.throughput {
		want = coarse // the step has clearly overshot, and every moment of it costs
	}
	p, ok := c.stage.measure(c.limit, s, now, want)
	switch {
	case !ok:
	case p.inFlight < 0.85*float64(c.limit):
		// Demand set this throughput, so it says nothing about the bottleneck.
		c.move(t, s, cruising, float64(c.limit), c.reason)
	case c.phase == searching:
		c.search(t, s, p)
	default:
		c.cruise(t, s, p)
	}
}

func (c *concurrency) cruise(t Targets, s Sample, p point) {
	drift := p.throughput / c.capacity
	switch {
	case !c.shedding && drift < 0.6:
		// Slower answers or a smaller bottleneck? Nobody is refused on stale evidence.
		c.lift(CauseCalm)
	case drift > 1.15 || c.climbing && c.shedding:
		c.restFor, c.heading, c.steps, c.climbing = 0, 1, 0, false
		c.probe(t, s, p, stride)
	case c.shedding && (drift < 0.75 || c.rest <= 0):
		if drift < 0.75 {
			c.restFor = 0
		}
		c.heading, c.steps = 0, 0
		c.probe(t, s, p, 1/stride)
	default:
		c.move(t, s, cruising, float64(c.limit), c.reason)
	}
}

// probe multiplies the limit at which p was measured, moving it by at least one.
func (c *concurrency) probe(t Targets, s Sample, p point, factor float64) {
	c.last = p
	from := math.Round(p.inFlight)
	next := min(from*factor, from-1)
	if factor > 1 {
		next = max(from*factor, from+1)
	} else if from <= float64(max(t.MinConcurrency, 1)) {
		next = from + 1 // there is no way down, so look up
	}
	c.move(t, s, searching, next, Reason{CauseProbe, p.throughput, p.inFlight})
}

// search compares the last two stages and steps on, or settles between them.
func (c *concurrency) search(t Targets, s Sample, p point) {
	low, high := p, c.last
	if low.inFlight > high.inFlight {
		low, high = high, low
	}
	c.capacity = max(low.throughput, high.throughput, 1e-3)
	c.latency = low.inFlight / max(low.throughput, c.capacity/stride/2)
	doubted := c.doubted
	c.doubted = false
	switch e := elasticity(low, high); {
	case e < unrewarded && e > -1 && c.heading == 0 && !doubted:
		// A further step would cost half the throughput if this is noise, so come
		// down only a little and look again soon.
		before := high.inFlight
		c.restFor = 0
		c.settle(t, s, knee(low, high))
		if c.doubted = float64(c.limit) < before-0.5; c.doubted {
			c.rest = 0
		}
	case e > rewarded && c.heading >= 0:
		c.probe(t, s, high, c.nextStride())
		c.heading = 1
	case e < unrewarded && c.heading <= 0 && c.shedding && math.Round(low.inFlight) > float64(max(t.MinConcurrency, 1)):
		c.probe(t, s, low, 1/c.nextStride())
		c.heading = -1
	default:
		c.settle(t, s, min(knee(low, high), high.inFlight))
		if c.heading > 0 {
			// Look again soon: lower if the climb brought nothing, else higher still.
			c.rest, c.climbing = 0, e > unrewarded
		}
	}
}

func (c *concurrency) nextStride() float64 {
	if c.steps++; c.steps > 1 {
		return longStride
	}
	return stride
}

// settle cruises above the given knee. Every search that ends doubles the rest
// before the next, up to where searching costs about half a percent.
func (c *concurrency) settle(t Targets, s Sample, knee float64) {
	c.restFor = min(max(2*c.restFor, 10*c.stage.seconds), 60*c.stage.seconds)
	if c.rest = c.restFor; c.steps > 0 {
		c.rest = 0 // long strides place the knee only roughly
	}
	// Where latencies scatter, the knee is less certain and a queue is less felt.
	margin := headroom + 0.3*min(c.stage.spread(), 1)
	c.move(t, s, cruising, max(knee*margin, knee+0.75), c.saturation())
}
