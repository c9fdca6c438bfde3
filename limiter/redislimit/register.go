package redislimit

import (
	"slices"
	"sync"
)

// register is the Limiters that a Store has open, by the state in Redis that
// they use. A reload opens a limit anew and then closes the old one, which
// finds its heir here. The zero value is ready.
type register struct {
	mu   sync.Mutex
	open map[string][]*Limiter // oldest first
}

func (r *register) add(l *Limiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil {
		r.open = map[string][]*Limiter{}
	}
	r.open[l.remote.keyPrefix] = append(r.open[l.remote.keyPrefix], l)
}

// remove takes l off the register, and returns the Limiter that carries on for
// it, if there is one.
func (r *register) remove(l *Limiter) (heir *Limiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rest := slices.DeleteFunc(r.open[l.remote.keyPrefix], func(other *Limiter) bool { return other == l })
	if len(rest) == 0 {
		delete(r.open, l.remote.keyPrefix)
		return nil
	}
	r.open[l.remote.keyPrefix] = rest
	return rest[0]
}
