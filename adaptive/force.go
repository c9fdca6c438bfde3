package adaptive

import (
	"fmt"
	"math"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// longestForce bounds an override, so that none is forgotten for good.
const longestForce = 24 * time.Hour

func checkForce(d time.Duration) error {
	if d < 0 || d > longestForce {
		return fmt.Errorf("adaptive: an override lasts from 0 to %v, not %v", longestForce, d)
	}
	return nil
}

// ForceLevel holds the degradation level for d, at most a day; 0 ends an
// override. While [degrade.Heavy] is forced, inbound guards also refuse
// [degrade.Background] calls, and under [degrade.Severe] [degrade.Low] ones too.
func (rt *Runtime) ForceLevel(level degrade.Level, d time.Duration) error {
	if level > degrade.Severe {
		return fmt.Errorf("adaptive: cannot force the level %v", level)
	}
	if err := checkForce(d); err != nil {
		return err
	}
	if !rt.levels.force(rt, level, d) {
		return errClosed
	}
	return nil
}

// force starts or ends an override. After Close nothing would end one, so it
// then refuses to start any.
func (l *levels) force(rt *Runtime, level degrade.Level, d time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if d > 0 && rt.closed.Load() {
		return false
	}
	l.forced, l.forcedUntil = level, 0
	if d > 0 {
		l.forcedUntil = rt.now() + d
	}
	l.publish(rt, 0, pressure{}, nil)
	return true
}

// ForceBreaker holds the named guard's breaker [breaker.Open] or
// [breaker.Closed] for d, at most a day; 0 ends an override. The breaker then
// starts afresh, closed.
func (rt *Runtime) ForceBreaker(name string, direction Direction, state breaker.State, d time.Duration) error {
	g := rt.find(name, direction)
	if g == nil {
		return fmt.Errorf("adaptive: there is no %.20s guard %.80q", direction, name)
	}
	b := g.plan.Load().breaker
	if b == nil {
		return fmt.Errorf("adaptive: guard %q has no breaker", name)
	}
	if err := checkForce(d); err != nil {
		return err
	}
	switch {
	case d == 0:
		g.expireForcedBreaker(math.MaxInt64)
		return nil
	case rt.closed.Load():
		return errClosed
	case state != breaker.Open && state != breaker.Closed:
		return fmt.Errorf("adaptive: a breaker can be forced open or closed, not %v", state)
	}
	// The deadline goes first, or that of an earlier override could end this one.
	g.forcedUntil.Store(int64(rt.now() + d))
	if state == breaker.Open {
		b.ForceOpen()
	} else {
		b.ForceClose()
	}
	rt.wake(g)
	return nil
}

func (g *Guard) expireForcedBreaker(now time.Duration) {
	until := g.forcedUntil.Load()
	if until != 0 && now >= time.Duration(until) && g.forcedUntil.CompareAndSwap(until, 0) {
		if b := g.plan.Load().breaker; b != nil {
			b.Reset()
		}
	}
}
