package limiter

import "time"

// paceEvidence is the fewest hand-overs from which a pace is believed.
const paceEvidence = 16

// slotPace is how fast a standing queue moves. It starts afresh with each queue,
// so a slow spell refuses nobody once its waiters have gone.
type slotPace struct {
	since  time.Duration // from the limiter's origin, as are all times here
	served int64         // slots handed over since then
}

// rulesOut reports whether a caller with so many waiters ahead of it would miss
// its deadline even if every slot came free now and the pace then doubled. The
// margin is wide because a wrong refusal costs a call, and a vain wait only time.
func (p *slotPace) rulesOut(now, deadline time.Duration, ahead, limit int) bool {
	if ahead <= limit {
		return false
	}
	enough := max(paceEvidence, 2*int64(limit)) // slots may come back all together
	if p.served < enough {
		return false
	}
	gap := float64(now-p.since) / float64(p.served)
	if p.served > 4*enough { // let the distant past fade
		p.since, p.served = now-time.Duration(gap*float64(2*enough)), 2*enough
	}
	return float64(now)+float64(ahead-limit)*gap/2 > float64(deadline)
}
