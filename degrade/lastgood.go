package degrade

import (
	"cmp"
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"
)

// LastGoodConfig bounds a [LastGood] store. A zero field means its default.
type LastGoodConfig struct {
	// MaxKeys is how many keys are kept. A full store drops the key whose value is
	// oldest. Default 10,000.
	MaxKeys int

	// MaxAge is the age at which a value is no longer served. Default 5 minutes.
	MaxAge time.Duration
}

// LastGood keeps the latest successful result for each key, to answer with when
// the source fails. Make one with [NewLastGood]. It is safe for concurrent use.
//
// Values are not copied deeply, so do not alter what they point to. Put everything
// that the result depends on, such as the user, in the key.
type LastGood[K comparable, T any] struct {
	maxKeys int
	maxAge  time.Duration
	origin  time.Time

	mu    sync.Mutex
	byKey map[K]*list.Element
	byAge list.List // of *entry[K, T], oldest first
}

type entry[K comparable, T any] struct {
	key    K
	value  T
	stored time.Duration // since origin
}

// NewLastGood returns an empty store, or an error that names the bad field.
func NewLastGood[K comparable, T any](c LastGoodConfig) (*LastGood[K, T], error) {
	if c.MaxKeys < 0 {
		return nil, fmt.Errorf("degrade: MaxKeys is %d: want a positive count, or 0 for the default", c.MaxKeys)
	}
	if err := checkDuration("MaxAge", c.MaxAge); err != nil {
		return nil, err
	}
	return &LastGood[K, T]{
		maxKeys: cmp.Or(c.MaxKeys, 10_000),
		maxAge:  cmp.Or(c.MaxAge, 5*time.Minute),
		origin:  time.Now(),
		byKey:   make(map[K]*list.Element),
	}, nil
}

func checkDuration(field string, d time.Duration) error {
	if d < 0 {
		return fmt.Errorf("degrade: %s is %v: want a positive duration, or 0 for the default", field, d)
	}
	return nil
}

// For returns the fallback for one key. It stores what [Fallback.Remember] is
// given, and answers with that until it is too old or pushed out.
func (s *LastGood[K, T]) For(key K) *Fallback[T] {
	return &Fallback[T]{
		answer:   func(_ context.Context, cause error) (T, error) { return s.get(key, cause) },
		remember: func(v T) { s.put(key, v) },
	}
}

// Forget drops key's value, as when the thing it describes has been deleted.
func (s *LastGood[K, T]) Forget(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.byKey[key]; e != nil {
		s.remove(e)
	}
}

// Len returns how many keys have a value that can be served.
func (s *LastGood[K, T]) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	return len(s.byKey)
}

func (s *LastGood[K, T]) get(key K, cause error) (none T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	if e := s.byKey[key]; e != nil {
		return e.Value.(*entry[K, T]).value, nil
	}
	return none, cause
}

func (s *LastGood[K, T]) put(key K, v T) {
	if same := key; key != same {
		return // a key that holds a NaN could be neither found nor deleted
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.expire()
	e := s.byKey[key]
	if e == nil {
		if len(s.byKey) == s.maxKeys {
			s.remove(s.byAge.Front())
		}
		e = s.byAge.PushBack(&entry[K, T]{key: key})
		s.byKey[key] = e
	}
	s.byAge.MoveToBack(e)
	kept := e.Value.(*entry[K, T])
	kept.value, kept.stored = v, now
}

// expire drops the values that are too old, and returns the time it went by.
func (s *LastGood[K, T]) expire() (now time.Duration) {
	now = time.Since(s.origin)
	for e := s.byAge.Front(); e != nil && now-e.Value.(*entry[K, T]).stored >= s.maxAge; e = s.byAge.Front() {
		s.remove(e)
	}
	return now
}

func (s *LastGood[K, T]) remove(e *list.Element) {
	delete(s.byKey, s.byAge.Remove(e).(*entry[K, T]).key)
}
