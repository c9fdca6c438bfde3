package degrade

import (
	"context"
	"errors"
	"testing"
)

// Fallbacks are timed as they are used, by BenchmarkDo in package adaptive.

func BenchmarkFeatureEnabled(b *testing.B) {
	for _, c := range []struct {
		name  string
		share float64
	}{{"on", 1}, {"returning", 0.5}, {"off", 0}} {
		b.Run(c.name, func(b *testing.B) {
			f, on := NewFeature(), 0
			f.withheld.Store(uint64((1 - c.share) * allOff))
			b.ReportAllocs()
			for b.Loop() {
				if f.Enabled() {
					on++
				}
			}
			if got := float64(on) / float64(b.N); b.N > 10_000 && (got < c.share-0.05 || got > c.share+0.05) {
				b.Errorf("on for %v of the calls, want %v", got, c.share)
			}
		})
	}
}

// BenchmarkPriority sets a priority and reads it back.
func BenchmarkPriority(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		if PriorityFrom(WithPriority(context.Background(), Critical)) != Critical {
			b.Fatal("the priority was lost")
		}
	}
}

// BenchmarkTrack makes a tracker, and has one fallback answer under it.
func BenchmarkTrack(b *testing.B) {
	cause := errors.New("down")
	b.ReportAllocs()
	for b.Loop() {
		ctx, tracker := Track(context.Background())
		if _, err := Value(1).Answer(ctx, cause); err != nil || !tracker.Degraded() {
			b.Fatal("the fallback was not noticed")
		}
	}
}
