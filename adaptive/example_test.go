package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

func Example() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	inventory := rt.Outbound("inventory")

	fetch := func(context.Context) (string, error) { return "", errors.New("connection refused") }
	stock, err := adaptive.Do(context.Background(), inventory, fetch, degrade.Value("unknown"))
	fmt.Println(stock, err)
	// Output: unknown <nil>
}

func ExampleGuard_Acquire() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	jobs := rt.Inbound("jobs")

	handle := func(ctx context.Context, work func(context.Context) error) error {
		p, err := jobs.Acquire(ctx)
		if err != nil {
			return err
		}
		defer p.Release()
		err = work(ctx)
		p.Done(err)
		return err
	}
	ctx := degrade.WithPriority(context.Background(), degrade.Critical)
	fmt.Println(handle(ctx, func(context.Context) error { return nil }))
	// Output: <nil>
}

func ExampleGuard_AcquireFor() {
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{
		"mail": {Quotas: []adaptive.Quota{{
			Name:  "per-user",
			Key:   "user",
			Rate:  limiter.Rate{Count: 2, Per: time.Hour},
			Tiers: map[string]limiter.Rate{"vip": {Count: 300, Per: time.Hour}},
		}}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	for range 3 {
		p, verdict, err := rt.Outbound("mail").AcquireFor(context.Background(), adaptive.Request{User: "ann"})
		if r, ok := errors.AsType[*adaptive.Rejection](err); ok {
			fmt.Println("refused:", r.Reason, r.Quota)
			continue
		}
		fmt.Println("left:", verdict.Quota.Remaining)
		p.Done(nil)
	}
	// Output:
	// left: 1
	// left: 0
	// refused: quota per-user
}

func ExampleOverloaded() {
	rt, err := adaptive.New(adaptive.Config{Guards: map[string]adaptive.Policy{
		"search": {Timeout: time.Second, Retry: adaptive.Retry{Attempts: 3}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	tries := 0
	hits, err := adaptive.Do(context.Background(), rt.Outbound("search"), func(context.Context) (int, error) {
		if tries++; tries == 1 {
			return 0, adaptive.Overloaded(errors.New("too many queries"), 10*time.Millisecond)
		}
		return 42, nil
	}, nil)
	fmt.Println(hits, err, tries)
	// Output: 42 <nil> 2
}

func ExampleClassify() {
	errNoRows := errors.New("no rows")
	policy := adaptive.Policy{Classify: func(err error) adaptive.Outcome {
		if errors.Is(err, errNoRows) {
			return adaptive.Success
		}
		return adaptive.Classify(err)
	}}
	fmt.Println(policy.Classify(errNoRows) == adaptive.Success, policy.Classify(context.DeadlineExceeded) == adaptive.Overload)
	// Output: true true
}

func ExampleRuntime_Feature() {
	rt, err := adaptive.New(adaptive.Config{Features: map[string]degrade.FeatureConfig{
		"recommendations": {OffAt: degrade.Heavy, DependsOn: []string{"recommender"}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	recommendations := rt.Feature("recommendations")

	fmt.Println(recommendations.Enabled())
	if err := rt.ForceLevel(degrade.Heavy, 10*time.Minute); err != nil {
		log.Fatal(err)
	}
	fmt.Println(recommendations.Enabled())
	// Output:
	// true
	// false
}

func ExampleRuntime_Reload() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	fmt.Println(rt.Reload(adaptive.Config{Guards: map[string]adaptive.Policy{"api": {MaxConcurrency: 200}}}, "v2"))
	fmt.Println(rt.Reload(adaptive.Config{Guards: map[string]adaptive.Policy{"api": {CPUCeiling: 80}}}, "v3"))
	fmt.Println(rt.Stats().Rules.Version)
	// Output:
	// <nil>
	// adaptive: Guards[api].CPUCeiling: must be a share from 0 to 1, such as 0.8 for 80%
	// v2
}
