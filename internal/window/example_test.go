package window_test

import (
	"fmt"
	"time"

	"github.com/spillway-go/spillway/internal/window"
)

func Example() {
	w := window.New(10, time.Second)
	fmt.Println(w.Take(0, 8, 0), w.Take(0, 1, 2), w.Take(0, 2, 0))
	fmt.Println(w.RetryAfter(int64(300*time.Millisecond), 1))
	// Output:
	// true false true
	// 700ms
}
