package limiter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

func ExampleConcurrency() {
	exports, err := limiter.NewConcurrency(limiter.ConcurrencyConfig{Limit: 1, Queue: 10, MaxWait: time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()

	if err := exports.Wait(ctx); err == nil {
		defer exports.Release()
		fmt.Println("first export runs")
	}
	fmt.Println("second export:", exports.Wait(ctx))
	// Output:
	// first export runs
	// second export: limiter: timed out in the queue
}

func ExampleConcurrency_Configure() {
	pool, err := limiter.NewConcurrency(limiter.ConcurrencyConfig{Limit: 1})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pool.Allow(), pool.Allow())

	if err := pool.Configure(limiter.ConcurrencyConfig{Limit: 2}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(pool.Allow(), pool.Stats().InFlight)
	// Output:
	// true false
	// true 2
}
