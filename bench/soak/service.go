package main

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/admin"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/adaptive/metrics"
	"github.com/spillway-go/spillway/adaptive/rules"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/internal/storm"
	"github.com/spillway-go/spillway/internal/teststore"
	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

const (
	healthPath    = "/healthz"
	watchInterval = 40 * time.Millisecond
)

// A ledger counts calls on both sides of a guard, without the guard's help.
type ledger struct{ offered, passed atomic.Uint64 }

// A store is a real server behind a proxy that can be cut.
type store struct {
	server *teststore.Server
	proxy  *teststore.Proxy
}

// service is the program under test, and all that it depends on.
type service struct {
	rt          *adaptive.Runtime
	rulesPath   string
	front       *httptest.Server
	dependency  dependency
	outbound    *http.Client
	redis, etcd store

	poller  *http.Client
	polling sync.Mutex // held during a poll

	in, out                                    ledger
	connections                                atomic.Int64 // open, to any of the HTTP servers
	panics, hangUps, streams, polls, pollFails atomic.Uint64
	outages                                    map[string]uint64 // by store, the times that a quota was seen without it

	closers []func() error
}

// startService returns a service to close, even with an error.
func startService(dir string, logger *slog.Logger) (*service, error) {
	s := &service{rulesPath: filepath.Join(dir, "rules.yaml"), outages: map[string]uint64{}}
	stores, err := s.startStores(dir)
	if err != nil {
		return s, err
	}
	if s.rt, err = adaptive.New(adaptive.Config{Stores: stores, Logger: logger}); err != nil {
		return s, err
	}
	s.closers = append(s.closers, s.rt.Close)
	if err := saveRules(s.rulesPath, 0); err != nil {
		return s, err
	}
	watcher, err := rules.Watch(s.rt, s.rulesPath, rules.WatchConfig{Interval: watchInterval})
	if err != nil {
		return s, err
	}
	s.closers = append(s.closers, watcher.Close)

	base := countingTransport{&http.Transport{MaxIdleConnsPerHost: maxCalls}, &s.out.passed}
	s.outbound = &http.Client{Transport: httpguard.Transport(s.rt.Outbound("dependency"), base)}
	routes := s.routes(s.listen(&s.dependency).URL)
	s.front = s.listen(counted(&s.in.offered, httpguard.Handler(s.rt.Inbound("api"), counted(&s.in.passed, routes), httpguard.Config{
		User: httpguard.Header(userHeader), Tenant: httpguard.Header(userHeader),
		TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		Priority: func(r *http.Request) degrade.Priority {
			if r.Header[storm.CriticalHeader] != nil {
				return degrade.Critical
			}
			return degrade.Normal
		},
	})))
	s.startPolling()
	return s, nil
}

func (s *service) onClose(f func()) {
	s.closers = append(s.closers, func() error { f(); return nil })
}

func (s *service) close() (err error) {
	for _, f := range slices.Backward(s.closers) {
		err = errors.Join(err, f())
	}
	return err
}

func (s *service) startStore(dir string, start func(string) (*teststore.Server, error)) (st store, err error) {
	if st.server, err = start(dir); err != nil {
		return st, err
	}
	s.onClose(st.server.Stop)
	if st.proxy, err = teststore.NewProxy(st.server); err == nil {
		s.onClose(st.proxy.Close)
	}
	return st, err
}

func (s *service) startStores(dir string) (_ map[string]limiter.Store, err error) {
	if s.redis, err = s.startStore(dir, teststore.StartRedis); err != nil {
		return nil, err
	}
	if s.etcd, err = s.startStore(dir, teststore.StartEtcd); err != nil {
		return nil, err
	}
	etcd, err := teststore.DialEtcd(s.etcd.proxy.Addr)
	if err != nil {
		return nil, err
	}
	s.onClose(func() { _ = etcd.Close() }) // it reports its own cancellation
	logging.Disable()
	client := redis.NewClient(&redis.Options{Addr: s.redis.proxy.Addr, PoolSize: redisPool})
	s.closers = append(s.closers, client.Close)
	return map[string]limiter.Store{
		"redis": redislimit.NewStore(client, redislimit.Options{}),
		"etcd":  etcdlimit.NewStore(etcd, etcdlimit.Options{}),
	}, nil
}

func (s *service) listen(h http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the panics are on purpose
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.connections.Add(1)
		case http.StateClosed:
			s.connections.Add(-1)
		}
	}
	server.Start()
	s.onClose(server.Close)
	return server
}

// startPolling reads the metrics and the status each second.
func (s *service) startPolling() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(s.rt))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/status", admin.Handler(s.rt, admin.Config{}))
	url := s.listen(mux).URL
	s.poller = &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}

	stop := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(time.Second):
			}
			s.polling.Lock()
			for _, path := range []string{"/metrics", "/status?format=json"} {
				s.polls.Add(1)
				if status, err := get(context.Background(), s.poller, url+path); err != nil || status != http.StatusOK {
					s.pollFails.Add(1)
				}
			}
			s.polling.Unlock()
		}
	})
	s.onClose(func() {
		close(stop)
		running.Wait()
	})
}

// counted counts the requests that are not exempt.
func counted(n *atomic.Uint64, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != healthPath {
			n.Add(1)
		}
		next.ServeHTTP(w, r)
	})
}

type countingTransport struct {
	*http.Transport
	n *atomic.Uint64
}

func (t countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	t.n.Add(1)
	return t.Transport.RoundTrip(r)
}
