package storm

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxLogLines bounds what is kept of the server's standard error.
const maxLogLines = 10_000

// A process is a running server, as its parent sees it.
type process struct {
	addr string
	ctx  context.Context // ends, with the cause, if the server does
	stop func()          // kills the server and waits for it; may be called twice

	// These are complete, and safe to read, after stop.
	cpu []stamped[time.Duration]
	log []stamped[string]
}

type stamped[T any] struct {
	at    time.Time
	value T
}

func startServer(ctx context.Context, spec Spec, cores int) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	cmd := lowPriority(ctx, self)
	cmd.Env = append(os.Environ(), specVariable+"="+string(encoded), "GOMAXPROCS="+strconv.Itoa(cores))
	if limit := spec.Scenario.MemoryLimit; limit > 0 {
		cmd.Env = append(cmd.Env, "GOMEMLIMIT="+strconv.Itoa(limit))
	}
	stdout, stdoutEnd := io.Pipe()
	stderr, stderrEnd := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	// Nothing is written to this pipe. It closes when this process ends, however
	// that happens, and the server then ends too.
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel(err)
		return nil, fmt.Errorf("starting the server: %w", err)
	}

	p := &process{ctx: ctx}
	addr, exited := make(chan string, 1), make(chan struct{})
	p.stop = func() {
		cancel(nil)
		<-exited
	}
	var readers sync.WaitGroup
	readers.Go(func() { p.readReports(stdout, addr) })
	readers.Go(func() { p.readLog(stderr) })
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the state says as much
		stdoutEnd.Close()
		stderrEnd.Close()
		readers.Wait()
		cancel(fmt.Errorf("the server stopped (%v)%s", cmd.ProcessState, p.lastWords()))
	}()

	select {
	case p.addr = <-addr:
		return p, nil
	case <-exited:
		return nil, context.Cause(ctx)
	}
}

// readReports reads the server's address and then its CPU times.
func (p *process) readReports(stdout io.ReadCloser, addr chan<- string) {
	defer stdout.Close()
	lines := bufio.NewScanner(stdout)
	if lines.Scan() {
		addr <- lines.Text()
	}
	for lines.Scan() {
		var at, used int64
		if _, err := fmt.Sscan(lines.Text(), &at, &used); err == nil {
			p.cpu = append(p.cpu, stamped[time.Duration]{time.Unix(0, at), time.Duration(used)})
		}
	}
}

func (p *process) readLog(stderr io.ReadCloser) {
	defer stderr.Close()
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if len(p.log) < maxLogLines {
			p.log = append(p.log, stamped[string]{time.Now(), lines.Text()})
		}
	}
}

func (p *process) lastWords() string {
	var b strings.Builder
	for _, line := range p.log[max(len(p.log)-40, 0):] {
		b.WriteString("\n\t" + line.value)
	}
	return b.String()
}
