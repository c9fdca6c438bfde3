package teststore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// startTimeout is generous because test machines are often busy.
const startTimeout = 30 * time.Second

// Server is a store that runs on loopback. Its methods are not safe for
// concurrent use.
type Server struct {
	Addr string // host:port, the same after a restart
	Real bool   // false for an in-process stand-in

	start   func() error
	stop    func()
	process *os.Process
}

// Stop kills the server. It does nothing to one that is stopped.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart kills the server if it runs, starts it again and waits until it
// answers. Redis comes back empty; etcd keeps its data.
func (s *Server) Restart() error {
	s.Stop()
	return s.start()
}

// run starts a program and waits until ready succeeds.
func (s *Server) run(dir string, ready func(context.Context) error, program string, args ...string) error {
	log, err := os.Create(filepath.Join(dir, program+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	// The caller's ETCD_* variables must not steer the server. This one lets
	// etcd 3.4 run on Arm.
	cmd.Env = []string{"ETCD_UNSUPPORTED_ARCH=arm64"}
	if err := cmd.Start(); err != nil {
		return err
	}
	ctx, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait() // it ends by being killed
		exited()
	}()
	s.process = cmd.Process
	s.stop = func() {
		_ = cmd.Process.Kill() // it may have exited already
		<-ctx.Done()
	}
	if err := await(ctx, ready); err != nil {
		s.Stop()
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("%s did not start: %w\n%s", program, err, output)
	}
	return nil
}

// await calls ready until it succeeds, ctx ends or startTimeout passes.
func await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// listen opens a free port on loopback.
func listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// freeAddrs returns two different addresses that nothing listens on.
func freeAddrs() (first, second string, err error) {
	a, err := listen()
	if err != nil {
		return "", "", err
	}
	defer a.Close()
	b, err := listen()
	if err != nil {
		return "", "", err
	}
	defer b.Close()
	return a.Addr().String(), b.Addr().String(), nil
}

// useReal reports whether t should run program rather than a stand-in.
func useReal(t testing.TB, program string) bool {
	t.Helper()
	_, err := exec.LookPath(program)
	switch mode := os.Getenv("SPILLWAY_TEST_STORES"); mode {
	case "":
		return err == nil
	case "real":
		if err != nil {
			t.Fatalf("SPILLWAY_TEST_STORES=real: %v", err)
		}
		return true
	case "fake":
		return false
	default:
		t.Fatalf("SPILLWAY_TEST_STORES=%q: want real, fake or nothing", mode)
		return false
	}
}

// own ties a server's life to t and says which kind it is.
func own(t testing.TB, kind string, s *Server, err error) *Server {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	t.Logf("store: %s on %s", kind, s.Addr)
	return s
}
