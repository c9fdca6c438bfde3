package sampler

import (
	"errors"
	"testing"
	"time"
)

func TestCPUWithNoSourceStillKnowsItsCores(t *testing.T) {
	cause := errors.New("no proc")
	r, err := newCPU(container("50000 100000"), func() (time.Duration, error) { return 0, cause }).Read()
	if !errors.Is(err, cause) || r.Cores != 0.5 {
		t.Errorf("Read = %+v, %v", r, err)
	}
}

func TestCPUShare(t *testing.T) {
	earlier := CPUReading{Used: time.Second, Cores: 2}
	for _, c := range []struct {
		later   CPUReading
		elapsed time.Duration
		want    float64
	}{
		{CPUReading{2 * time.Second, 2}, time.Second, 0.5},
		{CPUReading{2 * time.Second, 0.5}, time.Second, 1}, // a burst over the quota
		{CPUReading{2 * time.Second, 2}, 0, 0},
		{CPUReading{2 * time.Second, 0}, time.Second, 0},
		{CPUReading{0, 2}, time.Second, 0},
	} {
		if got := c.later.Since(earlier, c.elapsed); got != c.want {
			t.Errorf("%+v over %v: got %v, want %v", c.later, c.elapsed, got, c.want)
		}
	}
}

func TestCPUCountsThisProcess(t *testing.T) {
	t.Setenv("HOST_PROC", t.TempDir()) // gopsutil would look there
	cpu := NewCPU()
	first, err := cpu.Read()
	if err != nil || first.Cores <= 0 {
		t.Fatalf("Read = %+v, %v", first, err)
	}
	eventually(t, "CPU time grows", func() bool {
		spin(time.Millisecond)
		r, err := cpu.Read()
		return err == nil && r.Used >= first.Used+20*time.Millisecond
	})
}

func BenchmarkCPURead(b *testing.B) {
	cpu := NewCPU()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := cpu.Read(); err != nil {
			b.Fatal(err)
		}
	}
}
