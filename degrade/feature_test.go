package degrade_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/degrade"
)

func TestFeatureSwitchesOffAtOnce(t *testing.T) {
	for _, tc := range []struct {
		offAt, level degrade.Level
		down, on     bool
	}{
		{level: degrade.None, on: true},
		{level: degrade.Light},
		{offAt: degrade.Heavy, level: degrade.Light, on: true},
		{offAt: degrade.Heavy, level: degrade.Heavy},
		{offAt: degrade.Heavy, level: degrade.Severe},
		{offAt: degrade.Never, level: degrade.Severe, on: true},
		{offAt: degrade.Never, level: degrade.Never, on: true},
		{offAt: degrade.Never, down: true},
	} {
		f := degrade.NewFeature()
		f.Step(0, degrade.FeatureConfig{OffAt: tc.offAt}, tc.level, tc.down)
		if f.Enabled() != tc.on || (f.Share() == 0) == tc.on {
			t.Errorf("%+v: enabled %v, share %v", tc, f.Enabled(), f.Share())
		}
	}
}

func TestFeatureComesBackGradually(t *testing.T) {
	for recovery, steps := range map[time.Duration]int{0: 100, 150 * time.Millisecond: 3, time.Hour: 72_000, 1: 1} {
		f, c := degrade.NewFeature(), degrade.FeatureConfig{Recovery: recovery}
		f.Step(tick, c, degrade.None, true)
		for i := range steps {
			if want := float64(i) / float64(steps); math.Abs(f.Share()-want) > 1e-9 {
				t.Fatalf("recovery %v: share is %v after %d steps, want %v", recovery, f.Share(), i, want)
			}
			f.Step(tick, c, degrade.None, false)
		}
		if f.Share() != 1 {
			t.Errorf("recovery %v: ended at %v", recovery, f.Share())
		}
	}
}

func TestEnabledFollowsTheShare(t *testing.T) {
	f := degrade.NewFeature()
	f.Step(0, degrade.FeatureConfig{}, degrade.Light, false)
	f.Step(time.Second, degrade.FeatureConfig{}, degrade.None, false)
	enabled := 0
	allocs := testing.AllocsPerRun(100_000, func() {
		if f.Enabled() {
			enabled++
		}
	})
	if enabled < 18_500 || enabled > 21_500 || allocs != 0 { // nearly twelve standard deviations
		t.Errorf("enabled %d times in 100,000 at a share of %v, with %v allocations", enabled, f.Share(), allocs)
	}
}

func TestFeatureConfigValidate(t *testing.T) {
	if err := (degrade.FeatureConfig{OffAt: degrade.Never, DependsOn: []string{"stock"}}).Validate(); err != nil {
		t.Error(err)
	}
	err := degrade.FeatureConfig{OffAt: 9, DependsOn: []string{"stock", " "}, Recovery: -1}.Validate()
	for _, field := range []string{"OffAt", "DependsOn[1]", "Recovery"} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an error about %s", err, field)
		}
	}
}
