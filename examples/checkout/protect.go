package main

import (
	"context"
	"net/http"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/degrade"
)

// protect is all of the shop's protection. It says what matters, and nothing
// about how much the shop can take. The caller closes the runtime.
func protect(s *shop) (http.Handler, *adaptive.Runtime, error) {
	lastGood, err := degrade.NewLastGood[string, int](degrade.LastGoodConfig{})
	if err != nil {
		return nil, nil, err
	}
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{
		"shop": {Routes: []adaptive.Route{
			{Match: "GET /browse/", Priority: degrade.Low},
			{Match: "POST /checkout/", Priority: degrade.Critical},
		}},
	}})
	if err != nil {
		return nil, nil, err
	}
	s.recommend = rt.Feature("recommendations").Enabled // off under pressure
	warehouse, askWarehouse := rt.Outbound("warehouse"), s.stock
	s.stock = func(ctx context.Context, item string) (int, error) {
		fetch := func(ctx context.Context) (int, error) { return askWarehouse(ctx, item) }
		return adaptive.Do(ctx, warehouse, fetch, lastGood.For(item))
	}
	return httpguard.Handler(rt.Inbound("shop"), s.routes(), httpguard.Config{}), rt, nil
}
