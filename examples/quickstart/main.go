// Quickstart is the smallest guarded server. It serves on loopback until it is
// interrupted, and refuses nothing unless it is overloaded.
//
//	go run ./examples/quickstart
//	curl http://127.0.0.1:8080/hello/world
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/spillway-go/spillway/adaptive/httpguard"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	flag.Parse()
	log.Printf("try: curl http://%s/hello/world", *address)
	log.Fatal(http.ListenAndServe(*address, httpguard.Protect(routes())))
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello/{name}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "Hello, %s\n", r.PathValue("name"))
	})
	return mux
}
