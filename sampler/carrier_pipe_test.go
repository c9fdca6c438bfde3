//go:build unix

package sampler

import (
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func openPipe(t *testing.T) *pipeCarrier {
	t.Helper()
	c, err := newCarrier()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.close() })
	return c.(*pipeCarrier)
}

// Each probe here is in the pipe before the reader has parked again. It must
// still wait its turn behind a goroutine that was runnable before it.
func TestPipeProbeCannotSkipThePoller(t *testing.T) {
	const probes = 200
	setProcs(t, 1)
	p := openPipe(t)
	var earlierWork atomic.Int32
	arrivals, skipped := 0, 0
	next := func() {
		earlierWork.Add(1)
		go earlierWork.Add(-1)
		if err := p.send(); err != nil {
			t.Fatal(err)
		}
	}
	err := p.receive(next, func() {
		if earlierWork.Load() > 0 {
			skipped++
		}
		if arrivals++; arrivals < probes {
			next()
		} else {
			p.writer.Close()
		}
	})
	// The runtime's background poll may let the odd probe through early.
	if !errors.Is(err, io.EOF) || arrivals != probes || skipped > probes/4 {
		t.Errorf("%d of %d probes jumped the queue; receive returned %v", skipped, arrivals, err)
	}
}

func TestPipeSendNeverBlocks(t *testing.T) {
	p := openPipe(t)
	var err error
	for err == nil {
		err = p.send()
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Errorf("sending into a full pipe: %v", err)
	}
}

func TestBacklogSurvivesLosingEitherEndOfItsPipe(t *testing.T) {
	for _, end := range []func(*pipeCarrier) io.Closer{
		func(p *pipeCarrier) io.Closer { return p.reader },
		func(p *pipeCarrier) io.Closer { return p.writer },
	} {
		p := openPipe(t)
		b := startBacklog(time.Now(), p)
		end(p).Close()
		ageNow(b)
		<-b.finished
		if age, r := ageNow(b), b.Drain(); age != 0 || r.Err == nil || p.send() == nil {
			t.Errorf("age %v, reading %+v", age, r)
		}
	}
}
