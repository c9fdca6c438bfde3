package redislimit_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	orders, err := redislimit.New(client, redislimit.Config{
		Name: "orders",
		Rate: limiter.Rate{Count: 100, Per: time.Minute},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer orders.Close()

	// Act on the decision even if there is an error: it follows the failure policy.
	if d, _ := orders.Take(context.Background(), "user-17", 1); !d.Allowed {
		log.Print("try again in ", d.RetryAfter)
	}
}

func ExampleNewStore() {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{"127.0.0.1:7000"}})
	defer client.Close()

	store := redislimit.NewStore(client, redislimit.Options{Prefix: "shop:", Nodes: 12})
	search, err := store.Open(limiter.SharedConfig{
		Name:   "search",
		Rate:   limiter.Rate{Count: 50_000, Per: time.Second},
		Leased: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer search.Close()

	if health := search.Health(); !health.Healthy {
		log.Print("deciding alone: ", health.LastError)
	}
}
