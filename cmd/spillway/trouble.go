package main

import (
	"bytes"
	"log/slog"
	"sync"
	"time"
)

// troubleEvery is the least time between two lines about failed requests.
const troubleEvery = 10 * time.Second

// troubleLog logs a sample of the failures, since a line for each would be a
// storm of its own.
type troubleLog struct {
	logger *slog.Logger

	mu       sync.Mutex
	next     time.Time
	unlogged int
}

func (t *troubleLog) note(message string, cause error) {
	if unlogged, due := t.due(); due {
		t.logger.Warn(message, "error", cause, "unlogged_since_last", unlogged)
	}
}

// Write takes the lines that net/http logs.
func (t *troubleLog) Write(line []byte) (int, error) {
	if unlogged, due := t.due(); due {
		t.logger.Warn(string(bytes.TrimSpace(line)), "unlogged_since_last", unlogged)
	}
	return len(line), nil
}

func (t *troubleLog) due() (unlogged int, due bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Before(t.next) {
		t.unlogged++
		return 0, false
	}
	unlogged, t.unlogged, t.next = t.unlogged, 0, now.Add(troubleEvery)
	return unlogged, true
}
