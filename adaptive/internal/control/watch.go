package control

import "math"

const (
	// A false alarm counts for about alarmMemory seconds. Each one doubles the
	// quiet after the next, up to longestQuiet, which is as long as a real storm
	// may go unseen.
	alarmMemory  = 30
	longestQuiet = 10
	// Timeouts that a limit did not mend are no reason for another trial for
	// timeoutsExcused seconds, since a trial holds up the calls that still work.
	timeoutsExcused = 20
	// usualMemory, in seconds, is long beside an onset, so the pile hardly counts.
	usualMemory = 10
)

// watch is what the reflex remembers from one trial to the next.
type watch struct {
	onset

	usual, watched float64 // calls in flight without a pile, and the seconds behind that
	backlog        float64 // seconds; the recent peak of waits in the scheduler
	alarms         float64 // recent trials that found nothing
	quiet          float64 // seconds until another may begin
	excused        float64 // seconds until timeouts alone may begin one
}

// suspect reports whether a trial is called for.
func (w *watch) suspect(s Sample, now *tally) (suspicion, bool) {
	inFlight := float64(s.InFlight)
	w.backlog = max(s.Backlog.Seconds(), w.backlog*math.Exp(-now.seconds/rateMemory))
	w.quiet -= now.seconds
	w.excused -= now.seconds
	w.alarms *= math.Exp(-now.seconds / alarmMemory)
	w.watched = min(w.watched+now.seconds, max(usualMemory, now.seconds))
	w.usual += (min(now.inFlight(), 1.5*w.usual+2) - w.usual) * now.seconds / w.watched

	found, ok := w.step(now, inFlight)
	// What the service carried without a pile is no limit to go under.
	found.limit = max(found.limit, w.usual)
	if pileShare*inFlight < 1.2*w.usual && inFlight < longBacklog*found.throughput {
		ok = false // a short pile does less harm than a limit that would go under
	}
	if inFlight < 3*w.backlog*found.throughput {
		ok = false // the pile is in the run queue, and the backlog reflex's to clear
	}
	return found, ok && w.quiet <= 0 && (!found.timingOut || w.excused <= 0)
}

// backoff returns 1, doubled for each of up to three recent false alarms.
func (w *watch) backoff() float64 { return math.Exp2(min(w.alarms, 3)) }

// falseAlarm keeps the next trial off for as long as the released calls take.
func (w *watch) falseAlarm(latency float64, timingOut bool) {
	w.quiet = min(latency*math.Exp2(w.alarms), longestQuiet)
	if timingOut {
		w.excused = timeoutsExcused * w.backoff()
	}
	w.alarms++
}
