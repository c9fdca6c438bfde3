package degrade_test

import (
	"context"
	"strings"
	"testing"

	"github.com/spillway-go/spillway/degrade"
)

func TestPriorityText(t *testing.T) {
	for i, name := range []string{"background", "low", "normal", "high", "critical"} {
		var p degrade.Priority
		if err := p.UnmarshalText([]byte(" " + strings.ToUpper(name) + "\r\n")); err != nil {
			t.Fatal(err)
		}
		if text, _ := p.MarshalText(); string(text) != name || p.Index() != i {
			t.Errorf("%s reads as %s, index %d", name, text, p.Index())
		}
	}
	for _, bad := range []string{"", "urgent", strings.Repeat("x", 1<<20)} {
		p := degrade.High
		err := p.UnmarshalText([]byte(bad))
		if err == nil || p != degrade.High || len(err.Error()) > 200 || !strings.Contains(err.Error(), "critical") {
			t.Errorf("%.10q gave %v, %.300v", bad, p, err)
		}
	}
}

func TestPriorityOutOfRangeCountsAsTheNearest(t *testing.T) {
	if low, high := degrade.Priority(-128).Index(), degrade.Priority(127).Index(); low != 0 || high != degrade.Priorities-1 {
		t.Errorf("indexes are %d and %d", low, high)
	}
}

func TestPriorityInContext(t *testing.T) {
	ctx := t.Context()
	if got := degrade.PriorityFrom(ctx); got != degrade.Normal {
		t.Errorf("default is %v", got)
	}
	for _, p := range []degrade.Priority{degrade.Critical, degrade.Normal, degrade.Background, degrade.Background} {
		if ctx = degrade.WithPriority(ctx, p); degrade.PriorityFrom(ctx) != p {
			t.Errorf("set %v, got %v", p, degrade.PriorityFrom(ctx))
		}
	}
}

func TestPriorityAllocations(t *testing.T) {
	var ctx context.Context
	for p, want := range map[degrade.Priority]float64{degrade.Normal: 0, degrade.Background: 1, degrade.Critical: 1} {
		got := testing.AllocsPerRun(100, func() {
			ctx = degrade.WithPriority(context.Background(), p)
			degrade.PriorityFrom(ctx)
		})
		if got != want {
			t.Errorf("%v: %v allocations, want %v", p, got, want)
		}
	}
}
