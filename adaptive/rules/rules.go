package rules

import (
	_ "embed" // for the schema
	"io"
	"log/slog"
	"os"
	"reflect"
	"strconv"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/limiter"
)

// Version is the format that this package reads and writes.
const Version = 1

//go:embed rules.schema.json
var schema string

// Schema returns the JSON Schema of a rule file, for editors.
func Schema() string { return schema }

// Parse lays the rules in data over base, which it does not change, and
// validates the result. The name stands for the file in the error, an [*Error].
// Stores are left to [Check], [adaptive.New] or a reload.
func Parse(name string, data []byte, base adaptive.Config) (adaptive.Config, error) {
	return parse(name, data, base).result()
}

// Load is [Parse] for the file at path.
func Load(path string, base adaptive.Config) (adaptive.Config, error) {
	data, err := readFile(path)
	if err != nil {
		return adaptive.Config{}, err
	}
	return Parse(path, data, base)
}

// Check is [Load] that also reports each quota which base.Stores cannot serve.
// It finds out by opening the quota and closing it again, so give it stores
// whose clients are closed if nothing may be contacted.
func Check(path string, base adaptive.Config) (adaptive.Config, error) {
	data, err := readFile(path)
	if err != nil {
		return adaptive.Config{}, err
	}
	d := parse(path, data, base)
	if err := d.tryStores(base.Stores, func(string) bool { return true }); err != nil {
		return adaptive.Config{}, err
	}
	return d.result()
}

// tryStores reports the quotas that stores cannot serve, among those whose store
// is picked. It tries one at a time, so that no other mistake hides these.
func (d *document) tryStores(stores map[string]limiter.Store, picked func(store string) bool) error {
	var trial *adaptive.Runtime
	for name, policy := range d.config.Guards {
		for i, quota := range policy.Quotas {
			if quota.Store == "" || !picked(quota.Store) {
				continue
			}
			alone := adaptive.Config{Guards: map[string]adaptive.Policy{name: {Quotas: []adaptive.Quota{quota}}}}
			if alone.Validate() != nil {
				continue
			}
			if trial == nil {
				var err error
				if trial, err = adaptive.New(adaptive.Config{Stores: stores, Logger: slog.New(slog.DiscardHandler)}); err != nil {
					return err
				}
				defer trial.Close()
			}
			for _, fault := range fieldErrors(trial.Reload(alone, "")) {
				d.blame([]string{"Guards", entry(name), "Quotas", entry(strconv.Itoa(i)), "Store"}, fault.Err)
			}
		}
	}
	return nil
}

// readFile reads just enough of an oversized file for parse to refuse it.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxBytes+1))
}

// document is a rule file as far as it could be read.
type document struct {
	config  adaptive.Config
	root    *place
	err     Error
	layouts layouts

	rates, sections int // read so far
}

func parse(name string, data []byte, base adaptive.Config) *document {
	d := &document{root: &place{}, err: Error{File: name}, layouts: layouts{}}
	top := d.compose(data)
	if top == nil {
		return d
	}
	d.root.line, d.root.column = top.Line, top.Column
	settings, ok := d.header(top)
	if !ok {
		return d
	}
	config := base
	d.fields(settings, reflect.ValueOf(&config).Elem(), d.root)
	if limit := d.excess(); limit != "" {
		d.err = Error{File: name} // a thousand lesser problems must not crowd this one out
		d.report(&place{}, "with its aliases written out, the file is past the limit of "+limit)
		return d
	}
	d.config = config
	d.blameAll(config.Validate())
	return d
}

func (d *document) result() (adaptive.Config, error) {
	if len(d.err.Problems) > 0 {
		return adaptive.Config{}, d.err.sorted()
	}
	return d.config, nil
}
