package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/spillway-go/spillway/degrade"
)

// The shop's hidden bottleneck: a database that answers 400 queries a second.
const (
	connections = 8
	queryTime   = 20 * time.Millisecond
)

// shop knows nothing of overload. Its two functions are where protect steps in.
type shop struct {
	database  chan struct{}
	recommend func() bool
	stock     func(ctx context.Context, item string) (int, error)
}

// page is the answer to a customer.
type page struct {
	Stock       int  `json:"stock"`
	StaleStock  bool `json:"staleStock"`
	Recommended bool `json:"recommended"`
}

func newShop(client *http.Client, warehouseURL string) *shop {
	return &shop{
		database:  make(chan struct{}, connections),
		recommend: func() bool { return true },
		stock: func(ctx context.Context, item string) (count int, err error) {
			err = fetchJSON(ctx, client, http.MethodGet, warehouseURL+"/stock/"+url.PathEscape(item), &count)
			return count, err
		},
	}
}

func (s *shop) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /browse/{item}", func(w http.ResponseWriter, r *http.Request) {
		ctx, fallbacks := degrade.Track(r.Context())
		stock, err := s.stock(ctx, r.PathValue("item"))
		if err != nil {
			http.Error(w, "the stock is unknown", http.StatusBadGateway)
			return
		}
		p := page{Stock: stock, StaleStock: fallbacks.Degraded(), Recommended: s.recommend()}
		if p.Recommended {
			s.query(ctx)
		}
		s.query(ctx)
		_ = json.NewEncoder(w).Encode(p)
	})
	mux.HandleFunc("POST /checkout/{item}", func(w http.ResponseWriter, r *http.Request) {
		s.query(r.Context())
		_ = json.NewEncoder(w).Encode(page{})
	})
	return mux
}

// query waits for a connection, unless the customer leaves first, and uses it.
func (s *shop) query(ctx context.Context) {
	select {
	case s.database <- struct{}{}:
		time.Sleep(queryTime)
		<-s.database
	case <-ctx.Done():
	}
}

// warehouse is the flaky dependency: it fails one call in twenty, and all of
// them while it is down.
type warehouse struct {
	down  atomic.Bool
	calls atomic.Int64
}

func (wh *warehouse) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if wh.calls.Add(1)%20 == 0 || wh.down.Load() {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	fmt.Fprintln(w, 42)
}

func fetchJSON[T any](ctx context.Context, client *http.Client, method, address string, into *T) error {
	r, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", method, address, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(into)
}
