package admin_test

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/admin"
)

func ExampleHandler() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	mux := http.NewServeMux()
	mux.Handle("/debug/spillway", admin.Handler(rt, admin.Config{}))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/spillway?format=json", nil))
	fmt.Println(w.Code, w.Header().Get("Content-Type"))
	// Output: 200 application/json
}

// Operators who know a token may force a breaker or a level.
func ExampleConfig() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()

	token := os.Getenv("ADMIN_TOKEN")
	page := admin.Handler(rt, admin.Config{Authorize: func(r *http.Request) bool {
		got := r.Header.Get("Authorization")
		return token != "" && subtle.ConstantTimeCompare([]byte(got), []byte("Bearer "+token)) == 1
	}})

	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", nil))
	fmt.Print(w.Code, " ", w.Body)
	// Output: 403 not authorized to override
}
