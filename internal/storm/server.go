package storm

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

// specVariable holds the Spec, as JSON, in the server's environment.
const specVariable = "SPILLWAY_STORM_SERVER"

// cpuInterval is how often the server reports its CPU time.
const cpuInterval = 100 * ms

// Unguarded is the name of the guard that admits everything.
const Unguarded = "none"

// Spec is what a Rig asks of its server.
type Spec struct {
	Scenario Scenario
	Guard    string        // what to put in front of the work; the program gives names their meaning
	Speed    float64       // rounds of arithmetic in a second of CPU
	Capacity float64       // requests a second, as measured before the run, or 0
	Trace    time.Duration // if not zero, log the guard's decisions, and its state this often

	// EvenCosts spreads costs evenly over their distribution instead of drawing
	// them, so that a short measurement of capacity sees their true mean.
	EvenCosts bool
}

// ServerSpec reports whether a Rig started this process as its server, and for
// what. A program that uses a Rig asks first thing in main, and calls Serve.
func ServerSpec() (spec Spec, ok bool) {
	err := json.Unmarshal([]byte(os.Getenv(specVariable)), &spec)
	return spec, err == nil
}

// Serve runs serve on a loopback listener and reports to the Rig. It returns
// when serve does, or when the Rig's process has gone; main should then return.
func Serve(serve func(net.Listener) error) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println(listener.Addr())

	ended := make(chan error, 2)
	go func() { ended <- serve(listener) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	ticker := time.NewTicker(cpuInterval)
	defer ticker.Stop()
	for {
		used, err := cpuTime()
		if err != nil {
			return err
		}
		fmt.Println(time.Now().UnixNano(), int64(used))
		select {
		case err := <-ended:
			return err
		case <-ticker.C:
		}
	}
}

// ServeHTTP is Serve for a net/http server with its default settings. If the
// scenario needs TLS, it makes a certificate.
func ServeHTTP(h http.Handler) error {
	// An unguarded server in a storm may run out of descriptors, and says so at length.
	server := http.Server{Handler: h, ErrorLog: log.New(io.Discard, "", 0)}
	if spec, _ := ServerSpec(); spec.Scenario.Protocol == Plain {
		return Serve(server.Serve)
	}
	var err error
	if server.TLSConfig, err = serverTLS(); err != nil {
		return err
	}
	return Serve(func(l net.Listener) error { return server.ServeTLS(l, "", "") })
}
