package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway-go/spillway/limiter"
)

func ExampleTokenBucket() {
	l, err := limiter.NewTokenBucket(limiter.Rate{Count: 1, Per: time.Hour}, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Allow(), l.Allow(), l.Allow())
	// Output: true true false
}

func ExampleLeakyBucket() {
	l, err := limiter.NewLeakyBucket(limiter.Rate{Count: 1, Per: time.Hour}, 10)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	fmt.Println(l.Wait(ctx))
	fmt.Println(errors.Is(l.Wait(ctx), limiter.ErrLimited)) // at once: its turn is an hour away
	// Output:
	// <nil>
	// true
}

func ExampleSlidingWindow() {
	l, err := limiter.NewSlidingWindow(limiter.Rate{Count: 100, Per: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	batch := l.Take(80)
	fmt.Println(batch.Allowed, batch.Remaining, l.Take(80).Allowed)
	l.Refund(batch) // the batch was never sent
	fmt.Println(l.Take(80).Allowed)
	// Output:
	// true 20 false
	// true
}

func ExampleFixedWindow() {
	l, err := limiter.NewFixedWindow(limiter.Rate{Count: 100, Per: 24 * time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Take(100).Allowed, l.Allow())
	if err := l.SetRate(limiter.Rate{Count: 150, Per: 24 * time.Hour}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(l.Take(0).Remaining) // what was spent stays spent
	// Output:
	// true false
	// 50
}

func ExampleSlidingLog() {
	l, err := limiter.NewSlidingLog(limiter.Rate{Count: 5, Per: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	l.Take(5)
	fmt.Println(l.Take(1).RetryAfter.Round(time.Hour))
	fmt.Println(l.Take(6).Never) // no wait would help
	// Output:
	// 1h0m0s
	// true
}

func ExampleKeyed() {
	users, err := limiter.NewKeyed(limiter.KeyedConfig{Rate: limiter.Rate{Count: 1, Per: time.Hour}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(users.Allow("ann"), users.Allow("ann"), users.Allow("bob"))
	fmt.Println(users.Take("ann", 1).RetryAfter.Round(time.Hour))
	// Output:
	// true false true
	// 1h0m0s
}

func ExampleParseRate() {
	for _, text := range []string{"100 per minute", "0.2/s", "1/month"} {
		fmt.Println(limiter.ParseRate(text))
	}
	// Output:
	// 100/min <nil>
	// 1/5s <nil>
	// unset rate "1/month": unknown unit "month": want ms, s, min, h, day or week
}
