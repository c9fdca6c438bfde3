// Package etcdrules keeps a fleet's runtimes in step with a rule file that is
// stored under one key in etcd:
//
//	spillway check rules.yaml && etcdctl put /checkout/rules < rules.yaml
//
// It only reads from etcd. The package rules describes the format.
package etcdrules

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules"
)

const (
	// retryPause is the most that a node waits before it asks etcd again.
	retryPause = time.Second
	// rereadEvery bounds how long a watch that has gone silent, as on a cut
	// network, can hide a change or an outage.
	rereadEvery = 30 * time.Second
)

// Config says where the rules are.
type Config struct {
	// Key holds the whole rule file. Required.
	Key string
	// Timeout bounds each reading of the key. Default 2 s.
	Timeout time.Duration
	// Adjust has the last word on each configuration; see [rules.NewReloader].
	Adjust func(*adaptive.Config)
}

// Watcher keeps a runtime in step with a key.
type Watcher struct {
	rt       *adaptive.Runtime
	client   *clientv3.Client
	config   Config
	reloader *rules.Reloader
	stop     context.CancelFunc
	done     chan struct{}

	// What was last handed to the runtime, so that nothing is logged twice.
	applied []byte
	trouble error
}

var (
	errMissing     = errors.New("the key does not exist")
	errUnreachable = errors.New("etcd cannot be read")
)

// Watch applies the rules under config.Key to rt, and then each change until
// [Watcher.Close]. The client stays the caller's to close.
//
// It waits for one reading. If etcd is down, or the key is missing or invalid,
// now or later, rt keeps the rules that it has and logs and counts why. So a
// service always starts, and the only error is a mistake in the arguments.
func Watch(rt *adaptive.Runtime, client *clientv3.Client, config Config) (*Watcher, error) {
	switch {
	case client == nil:
		return nil, errors.New("etcdrules: the client is nil")
	case config.Key == "":
		return nil, errors.New("etcdrules: Key is required")
	case config.Timeout < 0:
		return nil, fmt.Errorf("etcdrules: Timeout must not be negative, got %v", config.Timeout)
	}
	config.Timeout = cmp.Or(config.Timeout, 2*time.Second)
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{
		rt: rt, client: client, config: config,
		reloader: rules.NewReloader(rt, config.Adjust), stop: stop, done: make(chan struct{}),
	}
	go w.run(ctx, w.read(ctx))
	return w, nil
}

// Close stops watching, and leaves the rules in force as they are.
func (w *Watcher) Close() error {
	w.stop()
	<-w.done
	return nil
}

// run reads afresh whenever a watch ends, so compaction cannot hide a change.
func (w *Watcher) run(ctx context.Context, revision int64) {
	defer close(w.done)
	for {
		if revision > 0 {
			w.follow(ctx, revision)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause/2 + rand.N(retryPause/2)):
		}
		revision = w.read(ctx)
	}
}

// read applies the key's value and returns the store's revision, or 0 if it failed.
func (w *Watcher) read(ctx context.Context) int64 {
	bounded, cancel := context.WithTimeout(ctx, w.config.Timeout)
	defer cancel()
	reply, err := w.client.Get(clientv3.WithRequireLeader(bounded), w.config.Key)
	switch {
	case err != nil:
		if ctx.Err() == nil {
			w.fail(errUnreachable, fmt.Errorf("%w: %w", errUnreachable, err))
		}
		return 0
	case len(reply.Kvs) == 0:
		w.fail(errMissing, errMissing)
	default:
		w.apply(reply.Kvs[0].Value)
	}
	return reply.Header.Revision
}

// follow applies the changes after revision until the watch ends.
func (w *Watcher) follow(ctx context.Context, revision int64) {
	ctx, cancel := context.WithTimeout(ctx, rereadEvery)
	defer cancel()
	for reply := range w.client.Watch(clientv3.WithRequireLeader(ctx), w.config.Key, clientv3.WithRev(revision+1)) {
		for _, event := range reply.Events {
			if event.Type == clientv3.EventTypeDelete {
				w.fail(errMissing, errMissing)
			} else {
				w.apply(event.Kv.Value)
			}
		}
	}
}

func (w *Watcher) apply(value []byte) {
	if w.trouble != nil || w.applied == nil || !bytes.Equal(value, w.applied) {
		w.applied, w.trouble = append([]byte{}, value...), nil
		_ = w.reloader.Apply("etcd:"+w.config.Key, value) // the runtime logs and counts an error
	}
}

func (w *Watcher) fail(kind, err error) {
	if !errors.Is(w.trouble, kind) {
		w.trouble = kind
		w.rt.ReloadFailed(fmt.Errorf("etcd:%s: %w", w.config.Key, err))
	}
}
