package adaptive

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func TestFeaturesFollowTheLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := only(Policy{Rate: limiter.Rate{Count: 40, Per: 200 * ms}})
		config.Features = map[string]degrade.FeatureConfig{"search": {OffAt: degrade.Severe}}
		r := started(t, config)
		extra, search := r.Feature("extra"), r.Feature("search")
		drive(4*time.Second, &stream{guard: r.Inbound("g"), rate: 350, work: takes(ms)})
		equal(t, "level", r.Level(), degrade.Heavy)
		equal(t, "extra", extra.Enabled(), false)
		equal(t, "search", search.Share(), 1)
		for i := 0; i < 600 && extra.Share() == 0; i++ {
			time.Sleep(100 * ms)
		}
		between(t, "it comes back gradually", extra.Share(), 0.001, 0.5)
		time.Sleep(6 * time.Second)
		equal(t, "in the end", extra.Share(), 1)
		equal(t, "announced", r.announced(KindFeature, `"extra" is off`) && r.announced(KindFeature, `"extra" is back`), true)
	})
}

func TestOpenBreakerSwitchesItsFeaturesOff(t *testing.T) {
	for _, dry := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := started(t, Config{DryRun: dry, Features: map[string]degrade.FeatureConfig{"tips": {DependsOn: []string{"g"}}}})
			trip(t, r.Outbound("g"))
			time.Sleep(300 * ms)
			equal(t, "tips", r.Feature("tips").Enabled(), dry)
			equal(t, "another feature", r.Feature("other").Share(), 1)
			time.Sleep(10 * time.Second)
			equal(t, "with no call to probe the breaker", r.Feature("tips").Share(), 1)
		})
	}
}

func TestForcedLevelActsAtOnceAndExpires(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		extra := r.Feature("extra")
		refused := func(g *Guard) (n int) {
			for p := degrade.Background; p <= degrade.Critical; p++ {
				if err := run(degrade.WithPriority(bg, p), g, returns(nil)); err != nil {
					refusedFor(t, err, ReasonLevel)
					n++
				}
			}
			return n
		}
		for level, want := range []int{0, 0, 1, 2} {
			equal(t, "forcing", r.ForceLevel(degrade.Level(level), time.Minute), nil)
			equal(t, "level", r.Level(), degrade.Level(level))
			equal(t, "feature", extra.Enabled(), level == 0)
			equal(t, "priorities refused", refused(r.Inbound("g")), want)
			equal(t, "outbound", refused(r.Outbound("g")), 0)
		}
		time.Sleep(50 * time.Second)
		equal(t, "left", r.Stats().LevelForcedFor, 10*time.Second)
		time.Sleep(11 * time.Second)
		equal(t, "expired", r.Level() == degrade.None && refused(r.Inbound("g")) == 0, true)

		equal(t, "forcing", r.ForceLevel(degrade.Severe, time.Hour), nil)
		equal(t, "ending", r.ForceLevel(degrade.Severe, 0), nil)
		equal(t, "ended", r.Level() == degrade.None && refused(r.Inbound("g")) == 0, true)
	})
}

func TestForcedBreakerOutlivesAReloadAndExpires(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		g := r.Outbound("g").For("host")
		equal(t, "forcing", r.ForceBreaker("g/host", Outbound, breaker.Open, time.Hour), nil)
		r.reload(t, only(Policy{Timeout: time.Second}))
		time.Sleep(59 * time.Minute)
		refusedFor(t, run(bg, r.Outbound("g").For("host"), returns(nil)), ReasonBreaker)
		equal(t, "left", g.Stats().BreakerForcedFor, time.Minute)
		time.Sleep(61 * time.Second)
		equal(t, "expired", run(bg, g, returns(nil)), nil)

		equal(t, "forcing", r.ForceBreaker("g/host", Outbound, breaker.Closed, time.Hour), nil)
		drive(3*time.Second, &stream{guard: g, rate: 100, work: returns(errBroken)})
		synctest.Wait() // for the tick that is due now, which would rightly open a released breaker
		equal(t, "held closed", state(g), breaker.Closed)
		equal(t, "ending", r.ForceBreaker("g/host", Outbound, breaker.Closed, 0), nil)
		equal(t, "ended", *g.Stats().Breaker, breaker.Stats{})
	})
}

func TestBadOverridesChangeNothing(t *testing.T) {
	inBubble(t, Policy{}, func(t *testing.T, r *rig) {
		r.Inbound("in")
		g := r.Outbound("g")
		for name, err := range map[string]error{
			"no such level": r.ForceLevel(degrade.Never, time.Minute),
			"too long":      r.ForceLevel(degrade.Heavy, 25*time.Hour),
			"negative":      r.ForceBreaker("g", Outbound, breaker.Open, -1),
			"no such guard": r.ForceBreaker("g", Inbound, breaker.Open, time.Minute),
			"no breaker":    r.ForceBreaker("in", Inbound, breaker.Open, time.Minute),
			"half open":     r.ForceBreaker("g", Outbound, breaker.HalfOpen, time.Minute),
		} {
			equal(t, name, err != nil, true)
		}
		equal(t, "overrides", r.Stats().LevelForcedFor+g.Stats().BreakerForcedFor, 0)
	})
}
