package main

import (
	"strings"
	"testing"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

func TestTickIsDrawnToScaleWithoutEscapes(t *testing.T) {
	var out strings.Builder
	screen{out: &out, peak: 1500}.tick(storm.Tick{To: 3 * time.Second, Storm: true, Offered: 1500, Served: 500, Refused: 750, Late: 250, P99: 21.4})
	const want = " 3s storm    1500     500     750    21 ms  ██████████░░░░░░░░░░░░░░░xxxxx\n"
	if out.String() != want {
		t.Errorf("got  %q\nwant %q", out.String(), want)
	}
}

func TestStormFitsTheDescriptorLimit(t *testing.T) {
	for _, connections := range []int{96, 224, 992, 10_000} {
		s := scenario(2, connections)
		if waiting := s.Storm * 2 / s.Work.CPU.Seconds() * storm.GiveUp.Seconds(); waiting > float64(connections) {
			t.Errorf("%.0f callers wait at once, with %d connections", waiting, connections)
		}
	}
}
