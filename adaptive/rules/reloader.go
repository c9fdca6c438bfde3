package rules

import (
	"crypto/sha256"
	"fmt"
	"sync"

	"github.com/spillway-go/spillway/adaptive"
)

// Reloader lays one text of rules after another over the configuration that a
// runtime had when the Reloader was made, so a setting that leaves the file goes
// back to what the code gave it. Use one for each runtime. It is safe for
// concurrent use.
type Reloader struct {
	rt     *adaptive.Runtime
	base   adaptive.Config
	adjust func(*adaptive.Config)
	mu     sync.Mutex
}

// NewReloader returns a Reloader for rt. If adjust is not nil, it has the last
// word on each configuration, as a command-line flag should. It may set fields,
// but must copy a map or slice before it changes one.
func NewReloader(rt *adaptive.Runtime, adjust func(*adaptive.Config)) *Reloader {
	return &Reloader{rt: rt, base: rt.Config(), adjust: adjust}
}

// Apply puts the rules in data in force, all or nothing; name stands for their
// source in errors. An error is also logged and counted by the runtime, which
// keeps its last good rules. The version in [adaptive.RulesStats] is the first
// twelve digits of data's SHA-256.
func (r *Reloader) Apply(name string, data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := parse(name, data, r.base)
	if len(d.err.Problems) == 0 {
		if r.adjust != nil {
			r.adjust(&d.config)
		}
		// Reload would find a missing store too, but log it without its line.
		if err := d.tryStores(r.base.Stores, func(store string) bool { return r.base.Stores[store] == nil }); err != nil {
			return err
		}
	}
	config, err := d.result()
	if err != nil {
		r.rt.ReloadFailed(err)
		return err
	}
	sum := sha256.Sum256(data)
	err = r.rt.Reload(config, fmt.Sprintf("%x", sum[:6]))
	if d.blameAll(err); len(d.err.Problems) > 0 {
		return d.err.sorted()
	}
	return err
}
