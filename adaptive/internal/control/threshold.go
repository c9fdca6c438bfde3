package control

import "math"

const (
	// stepEvery is the least time between two moves of the threshold, in
	// seconds: process CPU time moves in steps of 10 ms, which is 5% of this.
	stepEvery = 0.2

	// Calm raises the threshold by firstRise, and each further calm step by
	// twice as much up to fastestRise. It lingers near the level that last hurt
	// and still climbs twentyfold in four seconds.
	firstRise   = 0.02
	fastestRise = 0.2

	// spare is how far above throughput the threshold stands while a reflex is
	// shedding. Closer, it would starve the reflex's queue and cost goodput.
	spare = 2.5
	// Such a threshold passes trailingBurst calls together, and stays high enough
	// to do so ten times a second, or the queue would run dry between clumps.
	trailingBurst = 32

	// rampFrom is the share of demand let through when a breaker closes.
	rampFrom = 0.05
)

// threshold scales the sliding-window threshold: down at once by as much as a
// signal asks, up by no more than every signal allows.
type threshold struct {
	targets  Targets
	engaged  bool    // away from the base rate, or from open when there is none
	rate     float64 // meant only when engaged
	reason   Reason
	rise     float64
	trailing bool // it is down only because a reflex is shedding

	span      tally // since the last step
	cpu       float64
	wasBroken bool
	demand    float64 // calls offered a second
	peak      float64 // recent best throughput
	seed      float64 // admitted rate when the threshold engaged

	errors  errorSignal
	latency latencySignal
	excuses [3]excuse // of CPU, memory and latency
}

// advice is what one signal says of the admitted rate.
type advice struct {
	room   float64 // factor by which it may be scaled; below 1 is pressure
	reason Reason
}

var noAdvice = advice{room: math.Inf(1)}

func (h *threshold) base() float64 {
	if h.targets.Rate > 0 {
		return h.targets.Rate
	}
	return math.Inf(1)
}

func (h *threshold) value() float64 {
	if h.engaged {
		return h.rate
	}
	return h.base()
}

// burst returns how many calls may pass together under a lowered threshold. When
// demand is far above it, every window fills at once, so the window is small to
// spare the service the clumps. Otherwise it is big enough not to refuse calls
// just for arriving together. It never lasts under 10 ms, nor over a second.
func (h *threshold) burst() int {
	calls := 24.0
	if h.trailing {
		calls = trailingBurst // the reflex's queue is what takes up clumps
	} else if h.demand > 1.3*h.value() {
		calls = 4
	}
	return int(min(max(min(calls, h.value()), h.value()/100, 1), math.MaxInt32))
}

// pressed reports whether the threshold is down and has not begun to recover.
func (h *threshold) pressed() bool { return h.value() < h.base() && h.rise < fastestRise }

// retarget takes up a changed policy and keeps what was learned.
func (h *threshold) retarget(t Targets) {
	if t == h.targets {
		return
	}
	wasLow := h.value() < h.base()
	h.targets, h.engaged, h.reason = t, wasLow, Reason{Cause: CausePolicy}
	if h.engaged {
		h.rate = max(h.rate, h.floor())
		h.engaged = h.rate < h.base()
	}
}

func (h *threshold) floor() float64 {
	if h.targets.MinRate > 0 {
		return h.targets.MinRate
	}
	return min(1, h.base()/10)
}

func (h *threshold) set(rate float64, why Reason) {
	if rate = max(rate, h.floor()); rate != h.value() {
		h.rate, h.engaged, h.reason = rate, rate != h.base(), why
	}
}

func (h *threshold) step(t Targets, s Sample, now tally, reflex *concurrency) {
	h.retarget(t)
	h.span.add(&now, 1)
	h.cpu += s.CPU * now.seconds
	if t.Latency > 0 {
		h.latency.observe(s, now.seconds)
	}
	if s.BreakerOpen && !h.wasBroken {
		h.holdLow()
	}
	h.wasBroken = s.BreakerOpen
	if h.span.seconds < stepEvery-1e-9 {
		return
	}
	h.peak = max(h.span.throughput(), h.peak*math.Exp(-h.span.seconds))
	h.demand = h.span.offered() / h.span.seconds
	if s.BreakerOpen {
		h.holdLow()
	} else {
		h.follow(h.advise(s, reflex), reflex)
	}
	h.span, h.cpu = tally{}, 0
}

// holdLow readies the ramp that starts when the breaker closes.
func (h *threshold) holdLow() {
	demand := min(h.span.offered()/h.span.seconds, h.base())
	h.errors, h.rise = errorSignal{}, fastestRise
	// A handful of calls a second is no stampede.
	start := min(max(rampFrom*demand, 5), h.base())
	if math.Abs(start-h.value()) > start/2 {
		h.set(start, Reason{Cause: CauseBreaker})
	}
}

// advise returns the most cautious signal's advice.
func (h *threshold) advise(s Sample, reflex *concurrency) advice {
	admitted := h.span.arrived / h.span.seconds
	low := h.value() < h.base()
	advices := [...]advice{noAdvice, noAdvice, noAdvice}
	if h.targets.Inbound {
		advices[0] = cpuAdvice(h.targets, h.cpu/h.span.seconds, h.bystander(s))
		advices[1] = memoryAdvice(s.Memory)
	}
	// Latency during a trial or a search is the reflex's own doing.
	advices[2] = h.latency.advise(h.targets.Latency, reflex.onTrial() || reflex.phase == searching)

	least := h.errors.advise(&h.span, low)
	for i, a := range advices {
		a = h.excuses[i].apply(a, h.span.seconds)
		if a.room < 1 {
			// These signals may have other causes, so they leave a tenth.
			lowest := min(h.base(), admitted)
			if low {
				lowest = h.seed
			}
			if h.bystander(s) && h.targets.Rate > 0 {
				lowest = h.base()
			}
			a.room = min(max(a.room, lowest/10/h.current()), 1)
		}
		if a.room < least.room {
			least = a
		}
	}
	return least
}

// bystander reports whether this guard's calls, even if they never waited,
// could not be using more than a twentieth of the CPU.
func (h *threshold) bystander(s Sample) bool {
	// Calls in flight are only sampled, so one of them may be chance.
	return max(h.span.latency/h.span.seconds, h.span.inFlight()-1) < 0.05*s.Cores
}

// current returns the rate that a cut starts from: the threshold if it binds,
// and otherwise what really came through.
func (h *threshold) current() float64 {
	if h.span.throttled > 0 && !math.IsInf(h.value(), 1) {
		return h.value()
	}
	return max(min(h.value(), h.span.arrived/h.span.seconds), h.floor())
}

func (h *threshold) follow(a advice, reflex *concurrency) {
	if h.value() >= h.base() {
		h.seed = min(h.base(), h.span.arrived/h.span.seconds)
	}
	if a.room < 1 {
		h.trailing, h.rise = false, firstRise/2
		if h.span.offered() > 0 {
			h.set(h.current()*a.room, a.reason)
		}
		return
	}

	throughput := max(h.peak, 1)
	if reflex.shedding {
		throughput = max(throughput, reflex.capacity)
	}
	level := max(spare*throughput, 10*trailingBurst)
	shedding := reflex.shedding && h.span.shed > 0 || h.span.backlogged > h.span.arrived
	switch value := h.value(); {
	case shedding && level < h.demand && level < 0.8*value:
		h.trailing, h.rise = true, fastestRise
		h.set(level, Reason{CauseSaturation, h.demand, throughput})
	case h.trailing && value < min(level, h.base())/1.1:
		// It was down only for the reflex's sake, and must not hold up a recovery.
		h.set(min(level, value*a.room, h.base()), Reason{Cause: CauseCalm})
	case !shedding || !h.trailing || level > h.demand:
		h.recover(a)
	}
	h.trailing = h.trailing && h.value() < h.base()
}

// recover moves a calm threshold back to the base rate, or above it as far as
// MaxRate while there is demand.
func (h *threshold) recover(a advice) {
	why := Reason{Cause: CauseCalm}
	if a.reason.Cause == CauseFutile {
		why, h.rise = a.reason, fastestRise
	}
	h.rise = min(max(2*h.rise, firstRise), fastestRise)
	if a.room < 1+h.rise {
		h.rise = a.room - 1
	}
	// A slow tick stands for several steps.
	growth := math.Pow(1+h.rise, min(h.span.seconds/stepEvery, 10))
	value, binding := h.value(), h.span.throttled > 0
	switch {
	case value < h.base() && h.targets.Rate == 0 && !binding && value > 2*h.demand && h.rise == fastestRise:
		h.set(h.base(), why)
	case value < h.base() && (binding || h.rise == fastestRise):
		h.set(min(value*growth, h.base()), why)
	case value >= h.base() && binding && h.targets.MaxRate > 0:
		h.set(min(value*growth, h.targets.MaxRate), why)
	case value > h.base() && h.demand < value/2:
		h.set(max(value/growth, h.base()), why)
	}
}
