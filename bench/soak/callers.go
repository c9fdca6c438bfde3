package main

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/spillway-go/spillway/internal/storm"
)

const (
	// maxCalls bounds the calls under way; an arrival beyond it is not sent.
	maxCalls = 500
	regulars = 50 // users who keep coming back

	userHeader = "X-User"
)

// What a caller got.
const (
	served = iota
	refused
	failed
)

type replies [3]int

func (r replies) share(kind int) float64 {
	return float64(r[kind]) / float64(max(r[served]+r[refused]+r[failed], 1))
}

type callers struct {
	url    string
	client *http.Client
	sent   int
}

func newCallers(url string) *callers {
	return &callers{url: url, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxCalls}}}
}

// play sends a phase's requests as Poisson arrivals, and waits for the replies.
func (c *callers) play(ctx context.Context, p phase, length time.Duration) (got replies) {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
	)
	began, slots := time.Now(), make(chan struct{}, maxCalls)
	for at := time.Duration(0); at < length && ctx.Err() == nil; at += time.Duration(rand.ExpFloat64() * float64(time.Second) / float64(p.rate)) {
		time.Sleep(at - time.Since(began))
		select {
		case slots <- struct{}{}:
		default:
			continue
		}
		c.sent++
		user := rand.IntN(regulars)
		if p.strangers {
			user = regulars + c.sent
		}
		running.Go(func() {
			kind := c.call(ctx, p, user)
			<-slots
			mu.Lock()
			defer mu.Unlock()
			got[kind]++
		})
	}
	running.Wait()
	return got
}

func (c *callers) call(ctx context.Context, p phase, user int) int {
	patience := storm.GiveUp
	if p.fickle {
		patience = rand.N(30 * time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// net/http would send a GET again after a panic had broken its connection.
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+p.paths[rand.IntN(len(p.paths))], http.NoBody)
	if err != nil {
		return failed
	}
	r.Header.Set(userHeader, strconv.Itoa(user))
	r.Header.Set("X-Forwarded-For", netip.AddrFrom4([4]byte{10, byte(user >> 16), byte(user >> 8), byte(user)}).String())
	if user%10 == 0 {
		r.Header.Set(storm.CriticalHeader, "1")
	}
	switch status, err := fetch(c.client, r); {
	case err != nil:
		return failed
	case status == http.StatusOK:
		return served
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return refused
	}
	return failed
}

// fetch reads the whole response and returns its status.
func fetch(client *http.Client, r *http.Request) (int, error) {
	response, err := client.Do(r)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return response.StatusCode, err
}

func get(ctx context.Context, client *http.Client, url string) (int, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return 0, err
	}
	return fetch(client, r)
}
