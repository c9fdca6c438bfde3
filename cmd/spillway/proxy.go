package main

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/admin"
	"github.com/spillway-go/spillway/adaptive/httpguard"
	"github.com/spillway-go/spillway/adaptive/metrics"
	"github.com/spillway-go/spillway/adaptive/rules"
	"github.com/spillway-go/spillway/adaptive/rules/etcdrules"
)

// proxy serves until ctx ends.
func proxy(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stdout)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(heapFloor())
	logger := slog.New(slog.NewTextHandler(stderr, nil))
	clients, err := connect(o.redis, o.etcd)
	if err != nil {
		return err
	}
	defer clients.close()
	rt, err := adaptive.New(adaptive.Config{DryRun: o.dryRun, Stores: clients.stores(), Logger: logger})
	if err != nil {
		return err
	}
	defer rt.Close()
	if o.rules != "" {
		watcher, err := watchRules(rt, o, clients, logger)
		if err != nil {
			return err
		}
		defer watcher.Close()
	}

	trouble, guard := &troubleLog{logger: logger}, rt.Inbound(o.guard)
	forward := newForwarder(o, guard, trouble)
	defer forward.transport.CloseIdleConnections()
	front, err := listen(o.listen, o.clientTimeout, trouble, httpguard.Handler(guard, forward, httpguard.Config{
		TrustedProxies: o.trustedProxies, TrustedCallers: o.trustedCallers,
	}))
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer front.close()
	var adminFailed <-chan error
	if o.admin != "" {
		back, err := listen(o.admin, o.clientTimeout, trouble, adminHandler(ctx, rt, o.adminToken))
		if err != nil {
			return fmt.Errorf("--admin: %w", err)
		}
		defer back.close()
		adminFailed = back.failed
		logger.Info("status page", "admin", back.addr, "overrides", o.adminToken != "")
	}
	logger.Info("proxy ready", "listen", front.addr, "upstream", o.upstream, "dry_run", rt.Config().DryRun, "version", version())

	select {
	case err = <-front.failed:
	case err = <-adminFailed:
	case <-ctx.Done():
	}
	logger.Info("shutting down", "timeout", o.shutdownTimeout)
	if !front.drain(o.shutdownTimeout) {
		logger.Warn("closing the requests and streams that are still open")
	}
	return err
}

func watchRules(rt *adaptive.Runtime, o *options, c clients, logger *slog.Logger) (io.Closer, error) {
	adjust := func(config *adaptive.Config) {
		config.DryRun = config.DryRun || o.dryRun
		for _, text := range idleSettings(config, o.guard) {
			logger.Warn(text, "guard", o.guard)
		}
	}
	if key, ok := strings.CutPrefix(o.rules, etcdSource); ok {
		return etcdrules.Watch(rt, c.etcd, etcdrules.Config{Key: key, Adjust: adjust})
	}
	return rules.Watch(rt, o.rules, rules.WatchConfig{Adjust: adjust})
}

// adminHandler reports itself unhealthy once serving has ended.
func adminHandler(serving context.Context, rt *adaptive.Runtime, token string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(rt), collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	var config admin.Config
	if token != "" {
		want := sha256.Sum256([]byte("Bearer " + token))
		config.Authorize = func(r *http.Request) bool {
			got := sha256.Sum256([]byte(r.Header.Get("Authorization")))
			return subtle.ConstantTimeCompare(got[:], want[:]) == 1
		}
	}
	mux := http.NewServeMux()
	mux.Handle("/", admin.Handler(rt, config))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if serving.Err() != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return mux
}
