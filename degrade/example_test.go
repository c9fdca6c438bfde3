package degrade_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway-go/spillway/degrade"
)

// adaptive.Do calls Remember and Answer; here they are called by hand.
func ExampleLastGood() {
	stock, err := degrade.NewLastGood[string, int](degrade.LastGoodConfig{MaxAge: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	stock.For("kettle").Remember(12)

	for _, item := range []string{"kettle", "toaster"} {
		fallback := degrade.Chain(stock.For(item), degrade.Value(0))
		n, err := fallback.Answer(context.Background(), errors.New("inventory is down"))
		fmt.Println(item, n, err)
	}
	// Output:
	// kettle 12 <nil>
	// toaster 0 <nil>
}

func ExampleFunc() {
	errDenied := errors.New("access denied")
	guest := degrade.Func(func(_ context.Context, cause error) (string, error) {
		if errors.Is(cause, errDenied) {
			return "", cause // not something to paper over
		}
		return "guest", nil
	})
	for _, cause := range []error{context.DeadlineExceeded, errDenied} {
		name, err := guest.Answer(context.Background(), cause)
		fmt.Printf("%q %v\n", name, err)
	}
	// Output:
	// "guest" <nil>
	// "" access denied
}

func ExampleTrack() {
	ctx, tracker := degrade.Track(context.Background())
	name, _ := degrade.Value("guest").Answer(ctx, errors.New("profiles are down"))
	fmt.Println(name, tracker.Degraded(), tracker.Cause())
	// Output: guest true profiles are down
}

func ExampleWithPriority() {
	ctx := degrade.WithPriority(context.Background(), degrade.Critical)
	fmt.Println(degrade.PriorityFrom(ctx))
	// Output: critical
}

// A runtime's loop does this stepping; a handler only asks Enabled.
func ExampleFeature() {
	var ladder degrade.Ladder
	recommendations := degrade.NewFeature()
	for _, pressure := range []degrade.Level{degrade.Light, degrade.None, degrade.None, degrade.None} {
		level := ladder.Step(time.Second, pressure)
		recommendations.Step(time.Second, degrade.FeatureConfig{}, level, false)
		fmt.Printf("%v: %.0f%% on\n", level, 100*recommendations.Share())
	}
	// Output:
	// light: 0% on
	// light: 0% on
	// none: 20% on
	// none: 40% on
}
