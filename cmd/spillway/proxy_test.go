package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

const onePerUser = "quotas: [{name: q, key: 'header:X-User', rate: 1/h}]"

func TestRequestAndResponsePassUnchanged(t *testing.T) {
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header()["Content-Type"] = nil
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintln(w, "<html>", r.Method, r.Host, r.RequestURI, len(body))
	}, static(""))
	got := send(t.Context(), http.MethodPut, p.url+"/a%2Fb//c?x=1;y=%zz", strings.Repeat("x", 1<<20))
	wantStatus(t, got, http.StatusTeapot)
	if want := "<html> PUT " + p.addr + " /a%2Fb//c?x=1;y=%zz 1048576\n"; got.body != want || got.header["Content-Type"] != nil {
		t.Errorf("got %+v, want %q and no type", got, want)
	}
}

func TestQuotaAndReload(t *testing.T) {
	t.Parallel()
	p := start(t, answer, static(onePerUser))
	wantStatus(t, get(p.url, "X-User: ann"), http.StatusOK)
	wantStatus(t, get(p.url, "X-User: ann"), http.StatusTooManyRequests)
	wantStatus(t, get(p.url, "X-User: bob"), http.StatusOK)
	must(t, os.WriteFile(p.rules, []byte(static(onePerUser+", routes: [{match: /free, exempt: true}]")), 0o600))
	eventually(t, "the reload", func() bool { return get(p.url+"/free", "X-User: ann").status == http.StatusOK })
	wantStatus(t, get(p.url, "X-User: ann"), http.StatusTooManyRequests)
}

func TestDryRunFlagOverrulesTheFile(t *testing.T) {
	p := start(t, answer, static(onePerUser)+"dry_run: false", "--dry-run")
	for range 3 {
		wantStatus(t, get(p.url), http.StatusOK)
	}
	p.awaitMetric(t, `\w*would\w*{.*reason="quota".*} 2`)
}

func TestOnlyTrustedPeersAreBelieved(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["X-Forwarded-For"], r.Header["X-Forwarded-Proto"], r.Header["Spillway-Priority"])
	}
	for flags, want := range map[string]struct {
		seen   string
		second int
	}{
		"":                              {"[127.0.0.1] [http] []", http.StatusTooManyRequests},
		"--trusted-proxies=10.0.0.0/8":  {"[127.0.0.1] [http] []", http.StatusTooManyRequests},
		"--trusted-callers=127.0.0.1":   {"[127.0.0.1] [http] [critical]", http.StatusTooManyRequests},
		"--trusted-proxies=127.0.0.0/8": {"[192.0.2.1, 127.0.0.1] [https] []", http.StatusOK},
	} {
		p := start(t, echo, static("quotas: [{name: q, key: address, rate: 1/h}]"), strings.Fields(flags)...)
		got := get(p.url, "X-Forwarded-For: 192.0.2.1", "X-Forwarded-Proto: https", "Spillway-Priority: critical")
		if second := get(p.url, "X-Forwarded-For: 192.0.2.2").status; got.body != want.seen || second != want.second {
			t.Errorf("%q: the upstream saw %s and another address got %d, want %v", flags, got.body, second, want)
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestUpstreamTimeoutIs504(t *testing.T) {
	wantStatus(t, get(start(t, hang, static(""), "--upstream-timeout=20ms").url), http.StatusGatewayTimeout)
	wantStatus(t, get(start(t, hang, static("timeout: 20ms")).url), http.StatusGatewayTimeout)
}

func TestDeadUpstreamIs502AndLoggedOnce(t *testing.T) {
	p := start(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, static(""))
	for range 20 {
		wantStatus(t, get(p.url), http.StatusBadGateway)
	}
	if lines := strings.Count(p.log.String(), "level=WARN"); lines < 1 || lines > 2 {
		t.Errorf("%d lines for 20 failures:\n%s", lines, &p.log)
	}
}

func TestClientThatLeftIsNoFailure(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	p := start(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			leave()
			hang(w, r)
		}
	}, static("breaker: {streak: 1}"))
	send(ctx, http.MethodGet, p.url+"/slow", "")
	p.awaitMetric(t, `in_flight{.*} 0`)
	wantStatus(t, get(p.url), http.StatusOK)
	if strings.Contains(p.log.String(), "level=WARN") {
		t.Errorf("it was logged:\n%s", &p.log)
	}
}

func TestAdminIsOffOrReadOnlyUnlessAsked(t *testing.T) {
	force := func(p *running, token string) reply {
		return send(t.Context(), http.MethodPost, p.admin, `{"level":"light","for":"1m"}`,
			"Content-Type: application/json", "Authorization: Bearer "+token)
	}
	if p := start(t, answer, static(""), "--admin="); strings.Contains(p.log.String(), "admin=") {
		t.Errorf("it listens: %s", &p.log)
	}
	p := start(t, answer, static(""))
	wantStatus(t, get(p.admin), http.StatusOK)
	wantStatus(t, get(p.admin+"/healthz"), http.StatusOK)
	wantStatus(t, force(p, ""), http.StatusForbidden)

	t.Setenv("SPILLWAY_ADMIN_TOKEN", "sesame")
	p = start(t, answer, static(""))
	wantStatus(t, force(p, "wrong"), http.StatusForbidden)
	wantStatus(t, force(p, "sesame"), http.StatusNoContent)
}

func TestRulesThatDoNothingAreNamed(t *testing.T) {
	for rules, want := range map[string]string{
		"version: 1\nguards: {api: {}}":                     "do not name the proxy's guard",
		static("retry: {attempts: 2}"):                      "retry has no effect",
		static("quotas: [{name: q, key: user, rate: 1/s}]"): "counts by address",
	} {
		if p := start(t, answer, rules); !strings.Contains(p.log.String(), want) {
			t.Errorf("no %q in\n%s", want, &p.log)
		}
	}
}
