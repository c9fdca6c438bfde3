package control

// silentFor is how many seconds without a success mark a dependency as down.
// One that counts its limit in whole seconds and is offered three times as much
// refuses everything for two thirds of each second, and is not down.
const silentFor = 0.75

// silence tells a dependency that is down from one that is over its capacity.
type silence struct {
	seconds  float64 // since the first call after the last success
	failures float64
}

func (q *silence) step(s Sample, now tally) {
	switch {
	case now.succeeded > 0 || s.BreakerOpen:
		*q = silence{}
	case q.failures > 0 || s.InFlight > 0:
		q.seconds += now.seconds
		q.failures += now.failed + now.overloaded
	default:
		*q = silence{failures: now.failed + now.overloaded}
	}
}

func (q *silence) silent() bool { return q.seconds >= silentFor }

// dead asks for as many failures as a breaker's default ratio does.
func (q *silence) dead() bool { return q.silent() && q.failures >= 20 }
