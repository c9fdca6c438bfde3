// Checkout is a shop that gives up the right things: browsing is shed before
// checkout, recommendations switch off under pressure, and stock comes from a
// flaky warehouse with the last good count as its fallback. All of that is in
// protect.go.
//
// It sends itself customers on loopback for about ten seconds, prints what they
// got, and exits.
//
//	go run ./examples/checkout
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"
)

// phase is a stretch of the shop's day.
type phase struct {
	name          string
	length        time.Duration
	perSecond     int // one customer in ten checks out
	warehouseDown bool
}

func main() {
	err := run(os.Stdout, []phase{
		{name: "calm", length: 2 * time.Second, perSecond: 100},
		{name: "sale begins", length: 2 * time.Second, perSecond: 1000},
		{name: "sale", length: 3 * time.Second, perSecond: 1000},
		{name: "warehouse down", length: 3 * time.Second, perSecond: 100, warehouseDown: true},
	})
	if err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, phases []phase) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	defer client.CloseIdleConnections()
	var stock warehouse
	back := httptest.NewServer(&stock)
	defer back.Close()

	handler, rt, err := protect(newShop(client, back.URL))
	if err != nil {
		return err
	}
	defer rt.Close()
	front := httptest.NewServer(handler)
	defer front.Close()

	const row = "%-15s %10v %10v %14v %12v %16v\n"
	table := fmt.Sprintf(row, "", "checkouts", "pages", "recommending", "stale stock", "warehouse calls")
	for _, p := range phases {
		stock.down.Store(p.warehouseDown)
		before := stock.calls.Load()
		t := visit(client, front.URL, p)
		table += fmt.Sprintf(row, p.name, t.checkouts, t.pages, t.recommending, t.stale, stock.calls.Load()-before)
	}
	_, err = fmt.Fprint(out, "\nServed within a second, of those asked for:\n", table)
	return err
}

type ratio struct{ served, asked int }

func (r ratio) String() string { return fmt.Sprintf("%d/%d", r.served, r.asked) }

type tally struct {
	checkouts, pages    ratio
	recommending, stale int // of the pages served
}

// visit sends customers on schedule, however slow the shop is. Each waits a second.
func visit(client *http.Client, shopURL string, p phase) (t tally) {
	var mu sync.Mutex
	var customers sync.WaitGroup
	began, gap := time.Now(), time.Second/time.Duration(p.perSecond)
	for i := range int(p.length / gap) {
		time.Sleep(time.Until(began.Add(time.Duration(i) * gap)))
		method, path, count := http.MethodGet, "/browse/kettle", &t.pages
		if i%10 == 9 {
			method, path, count = http.MethodPost, "/checkout/kettle", &t.checkouts
		}
		customers.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			var got page
			err := fetchJSON(ctx, client, method, shopURL+path, &got)

			mu.Lock()
			defer mu.Unlock()
			if count.asked++; err == nil {
				count.served++
			}
			if got.Recommended {
				t.recommending++
			}
			if got.StaleStock {
				t.stale++
			}
		})
	}
	customers.Wait()
	return t
}
