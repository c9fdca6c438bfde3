package breaker_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/spillway-go/spillway/breaker"
)

func Example() {
	b, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	reached, refused := 0, 0
	for range 100 {
		err := b.Do(func() error {
			reached++
			return errors.New("connection refused")
		})
		if errors.Is(err, breaker.ErrOpen) {
			refused++
		}
	}
	fmt.Println(reached, "reached the dependency,", refused, "were refused")
	// Output: 10 reached the dependency, 90 were refused
}

// A 404 is a healthy answer, so only the caller can judge an HTTP call.
func ExampleBreaker_Allow() {
	b, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	call := func(send func() (status int)) error {
		ticket, err := b.Allow()
		if err != nil {
			return err
		}
		defer ticket.Done(breaker.NoVerdict) // does nothing after another Done
		if status := send(); status >= 500 {
			ticket.Done(breaker.Failure)
			return fmt.Errorf("status %d", status)
		}
		ticket.Done(breaker.Success)
		return nil
	}
	fmt.Println(call(func() int { return http.StatusNotFound }))
	fmt.Println(call(func() int { return http.StatusBadGateway }))
	fmt.Println(b.Stats().Failures, "of", b.Stats().Calls, "failed")
	// Output:
	// <nil>
	// status 502
	// 1 of 2 failed
}

func ExampleBreaker_ForceOpen() {
	b, err := breaker.New(breaker.Config{OnChange: func(e breaker.Event) {
		fmt.Printf("%v to %v: %s\n", e.From, e.To, e.Cause)
	}})
	if err != nil {
		log.Fatal(err)
	}
	b.ForceOpen()
	fmt.Println(b.Do(func() error { return nil }))
	b.Reset()
	// Output:
	// closed to open: forced
	// circuit breaker is open
	// open to closed: reset
}
