package degrade_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/degrade"
)

const tick = 50 * time.Millisecond

// until returns how long a steady pressure takes to bring l to want.
func until(t *testing.T, l *degrade.Ladder, pressure, want degrade.Level) time.Duration {
	t.Helper()
	for took := tick; took < time.Hour; took += tick {
		if l.Step(tick, pressure) == want {
			return took
		}
	}
	t.Fatalf("pressure %v never led to %v", pressure, want)
	return 0
}

func TestLadderRisesFastAndFallsByLevels(t *testing.T) {
	var l degrade.Ladder
	if took := until(t, &l, degrade.Severe, degrade.Severe); took != 200*time.Millisecond {
		t.Errorf("rose after %v", took)
	}
	for _, level := range []degrade.Level{degrade.Heavy, degrade.Light, degrade.None} {
		if took := until(t, &l, degrade.None, level); took != 2*time.Second {
			t.Errorf("fell to %v after %v", level, took)
		}
	}
}

func TestLadderIgnoresSpikesButNotFlicker(t *testing.T) {
	for period, want := range map[int]degrade.Level{2: degrade.Heavy, 10: degrade.None} {
		for _, from := range []degrade.Level{degrade.None, degrade.Heavy} {
			var l degrade.Ladder
			until(t, &l, from, from)
			for i := range 1000 {
				pressure := degrade.None
				if i%period == 0 {
					pressure = degrade.Heavy
				}
				if got := l.Step(tick, pressure); i > 200 && got != want {
					t.Fatalf("from %v, pressure in one step of %d: level %v at step %d", from, period, got, i)
				}
			}
		}
	}
}

func TestLadderAndLongSteps(t *testing.T) {
	var l degrade.Ladder
	if got := l.Step(5*time.Second, degrade.Severe); got != degrade.None {
		t.Errorf("one reading after a pause raised the level to %v", got)
	}
	if got := l.Step(5*time.Second, degrade.Never); got != degrade.Severe {
		t.Errorf("two readings gave %v", got)
	}
	if got := l.Step(math.MaxInt64, degrade.Light); got != degrade.Light {
		t.Errorf("a long rest under light pressure gave %v", got)
	}
}

func TestLadderHoldsLongerAfterEachRelapse(t *testing.T) {
	var l degrade.Ladder
	var holds []float64
	for round := range 8 {
		if round == 7 {
			l.Step(time.Minute, degrade.None)
		}
		until(t, &l, degrade.Light, degrade.Light)
		holds = append(holds, until(t, &l, degrade.None, degrade.None).Seconds())
	}
	if want := []float64{2, 4, 8, 16, 32, 64, 64, 2}; !slices.Equal(holds, want) {
		t.Errorf("held for %v seconds, want %v", holds, want)
	}
}

// The feature is itself the cause of the pressure, once it is 80% on.
func TestFeatureThatCausesItsOwnPressureDoesNotFlap(t *testing.T) {
	var l degrade.Ladder
	feature, switchedOff := degrade.NewFeature(), 0
	for range 10 * time.Minute / tick {
		share, pressure := feature.Share(), degrade.None
		if share > 0.8 {
			pressure = degrade.Light
		}
		if feature.Step(tick, degrade.FeatureConfig{}, l.Step(tick, pressure), false); feature.Share() < share {
			switchedOff++
		}
	}
	if switchedOff < 2 || switchedOff > 14 { // a fixed hold would make it nearly 100
		t.Errorf("switched off %d times in ten minutes", switchedOff)
	}
}

func TestLadderMovesOnlyTowardsPressureAndSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l degrade.Ladder
		var level, pressure degrade.Level
		for range rapid.IntRange(1, 200).Draw(t, "steps") {
			pressure = degrade.Level(rapid.IntRange(0, 3).Draw(t, "pressure"))
			next := l.Step(time.Duration(rapid.IntRange(-1, 60).Draw(t, "ticks"))*tick, pressure)
			if next < min(level, pressure) || next > max(level, pressure) {
				t.Fatalf("went from %v to %v under pressure %v", level, next, pressure)
			}
			level = next
		}
		for range 3 * 64 {
			level = l.Step(time.Second, pressure)
		}
		if level != pressure {
			t.Fatalf("settled at %v under pressure %v", level, pressure)
		}
	})
}

func TestLevelText(t *testing.T) {
	var l degrade.Level
	for i, name := range []string{"none", "light", "heavy", "severe", "never"} {
		err := l.UnmarshalText([]byte(strings.ToUpper(name) + " "))
		if text, _ := l.MarshalText(); err != nil || int(l) != i || string(text) != name {
			t.Errorf("%s reads as %d (%s), %v", name, l, text, err)
		}
	}
	if err := l.UnmarshalText([]byte("medium")); err == nil || l != degrade.Never {
		t.Errorf("an unknown name gave %v, %v", l, err)
	}
	if _, err := degrade.Level(9).MarshalText(); err == nil || degrade.Level(9).String() != "Level(9)" {
		t.Errorf("an unknown level gave %v", err)
	}
}
