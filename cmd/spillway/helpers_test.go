package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

func TestMain(m *testing.M) {
	logging.Disable()
	for _, name := range []string{"SPILLWAY_REDIS", "SPILLWAY_ETCD", "SPILLWAY_ADMIN_TOKEN"} {
		os.Unsetenv(name)
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// static gives rules under which a busy machine sheds nothing.
func static(settings string) string {
	return "version: 1\nguards:\n  proxy: {static: true, " + settings + "}\n"
}

func ruleFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func command(t *testing.T, args ...string) (status int, stdout, stderr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var out, errs output
	status = run(ctx, args, &out, &errs)
	return status, out.String(), errs.String()
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// running is a proxy and the upstream behind it.
type running struct {
	addr, url, admin, rules string
	upstream                *httptest.Server
	log                     output
	signal                  context.CancelFunc
	exited                  chan struct{}
}

func start(t testing.TB, upstream http.HandlerFunc, rules string, flags ...string) *running {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	p := &running{upstream: httptest.NewServer(upstream), rules: ruleFile(t, rules), signal: cancel, exited: make(chan struct{})}
	args := append([]string{
		"proxy", "--listen=127.0.0.1:0", "--admin=127.0.0.1:0", "--shutdown-timeout=200ms",
		"--upstream", p.upstream.URL, "--rules", p.rules,
	}, flags...)
	go func() {
		defer close(p.exited)
		if status := run(ctx, args, io.Discard, &p.log); status != 0 {
			t.Errorf("exit status %d: %s", status, &p.log)
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-p.exited
		p.upstream.Close()
	})
	eventually(t, "the proxy to start", func() bool { return strings.Contains(p.log.String(), "proxy ready") })
	address := func(key string) string {
		_, rest, _ := strings.Cut(p.log.String(), " "+key+"=")
		return regexp.MustCompile(`^\S*`).FindString(rest)
	}
	p.addr, p.url, p.admin = address("listen"), "http://"+address("listen"), "http://"+address("admin")
	return p
}

func answer(http.ResponseWriter, *http.Request) {}

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes headers as "Name: value". A failure is a reply with status 0.
func send(ctx context.Context, method, url, body string, headers ...string) reply {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{response.StatusCode, response.Header, string(text)}
}

func get(url string, headers ...string) reply {
	return send(context.Background(), http.MethodGet, url, "", headers...)
}

func wantStatus(t *testing.T, got reply, want int) {
	t.Helper()
	if got.status != want {
		t.Fatalf("got %+v, want status %d", got, want)
	}
}

// awaitMetric waits for a line of /metrics that matches pattern.
func (p *running) awaitMetric(t *testing.T, pattern string) {
	t.Helper()
	line := regexp.MustCompile("(?m)^spillway_" + pattern + "$")
	eventually(t, pattern, func() bool { return line.MatchString(get(p.admin + "/metrics").body) })
}
