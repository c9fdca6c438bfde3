package rules

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spillway-go/spillway/adaptive"
)

// WatchConfig holds the options of [Watch]. The zero value is ready to use.
type WatchConfig struct {
	// Interval is the time between two readings of the file. A change applies
	// once two readings in a row agree. Default 500 ms.
	Interval time.Duration
	// Adjust has the last word on each configuration; see [NewReloader].
	Adjust func(*adaptive.Config)
}

// Watcher keeps a runtime in step with a rule file.
type Watcher struct {
	stop context.CancelFunc
	done chan struct{}
}

// Watch applies the file at path to rt, or returns why it cannot, and then
// applies each change until [Watcher.Close]. It compares content, so it does not
// matter how the file is replaced. While the file is missing or invalid the last
// good rules stay, and the runtime logs and counts that once.
func Watch(rt *adaptive.Runtime, path string, config WatchConfig) (*Watcher, error) {
	if config.Interval < 0 {
		return nil, fmt.Errorf("rules: Interval must not be negative, got %v", config.Interval)
	}
	reloader, first := NewReloader(rt, config.Adjust), read(path)
	if first.err != nil {
		return nil, first.err
	}
	if err := reloader.Apply(path, first.data); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{stop, make(chan struct{})}
	go func() {
		defer close(w.done)
		poll(ctx, reloader, path, cmp.Or(config.Interval, 500*time.Millisecond), first)
	}()
	return w, nil
}

// Close stops watching, and leaves the rules in force as they are.
func (w *Watcher) Close() error {
	w.stop()
	<-w.done
	return nil
}

func poll(ctx context.Context, r *Reloader, path string, interval time.Duration, handled reading) {
	for previous := handled; ; {
		// Not a ticker: after a late reading it would bring the next one too soon.
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
		// The first half of a file can be valid rules, so wait until it holds still.
		now := read(path)
		if now.equal(previous) && !now.equal(handled) {
			if handled = now; now.err != nil {
				r.rt.ReloadFailed(now.err)
			} else {
				_ = r.Apply(path, now.data) // the runtime logs and counts an error
			}
		}
		previous = now
	}
}

type reading struct {
	data []byte
	err  error
}

func read(path string) reading {
	// A pipe can be read only once, and opening it again would block for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{err: fmt.Errorf("%s: want a regular file to watch", path)}
	}
	data, err := readFile(path)
	return reading{data, err}
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.data, other.data) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}
