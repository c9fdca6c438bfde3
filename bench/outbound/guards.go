package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/go-kratos/aegis/circuitbreaker/sre"
	"github.com/sony/gobreaker/v2"
	gozero "github.com/zeromicro/go-zero/core/breaker"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
)

// protected calls fetch if the guard allows. It reports whether the caller got
// an answer, real or not, and whether an open breaker refused the call.
type protected func(ctx context.Context, fetch func(context.Context) error) (answered, open bool)

// A guard is one way to protect calls to a dependency.
type guard struct {
	name    string
	protect func(*trial) (protected, error)
	link    func(t *trial, name string) (link, error) // for the chain
}

func guards() []guard {
	return []guard{
		{"spillway", spillway, spillwayLink},
		peer("gobreaker", func() peerBreaker {
			b := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
			return func(fn func() error) error {
				_, err := b.Execute(func() (struct{}, error) { return struct{}{}, fn() })
				return err
			}
		}),
		peer("failsafe-go", func() peerBreaker { return failsafe.With(circuitbreaker.NewWithDefaults[struct{}]()).Run }),
		peer("go-zero", func() peerBreaker { return gozero.NewBreaker().Do }),
		peer("aegis", func() peerBreaker {
			b := sre.NewBreaker()
			return func(fn func() error) error {
				err := b.Allow()
				if err == nil {
					err = fn()
				}
				// aegis wants its own refusals marked as failures too.
				if err == nil {
					b.MarkSuccess()
				} else {
					b.MarkFailed()
				}
				return err
			}
		}),
	}
}

func (t *trial) runtime(policies map[string]adaptive.Policy) (*adaptive.Runtime, error) {
	rt, err := adaptive.New(adaptive.Config{Guards: policies, Logger: t.logger()})
	if err == nil {
		t.cleanup(func() { rt.Close() })
	}
	return rt, err
}

func spillway(t *trial) (protected, error) {
	rt, err := t.runtime(nil)
	if err != nil {
		return nil, err
	}
	g := rt.Outbound("dependency")
	// The value says whether the breaker was open.
	fallback := degrade.Func(func(_ context.Context, cause error) (bool, error) { return errors.Is(cause, breaker.ErrOpen), nil })
	return func(ctx context.Context, fetch func(context.Context) error) (bool, bool) {
		open, err := adaptive.Do(ctx, g, func(ctx context.Context) (bool, error) {
			err := fetch(ctx)
			if errors.Is(err, statusError(http.StatusServiceUnavailable)) {
				err = adaptive.Overloaded(err, 0)
			}
			return false, err
		}, fallback)
		return err == nil, open
	}, nil
}

// A peerBreaker runs a function, or refuses with an error of its own.
type peerBreaker func(func() error) error

func peer(name string, newBreaker func() peerBreaker) guard {
	protect := func(*trial) (protected, error) {
		b := newBreaker()
		return func(ctx context.Context, fetch func(context.Context) error) (bool, bool) {
			err := b(func() error { return fetch(ctx) })
			return true, errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, circuitbreaker.ErrOpen)
		}, nil
	}
	return guard{name, protect, func(t *trial, _ string) (link, error) { return peerLink(t, newBreaker()), nil }}
}
