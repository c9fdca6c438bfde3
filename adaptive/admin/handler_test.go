package admin_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/admin"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

var withToken = admin.Config{Authorize: func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer sesame" }}

func newRuntime(t testing.TB, config adaptive.Config) *adaptive.Runtime {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	rt, err := adaptive.New(config)
	check(t, err)
	t.Cleanup(func() { check(t, rt.Close()) })
	return rt
}

// send makes a request as an authorized operator's would be, but for headers,
// which are pairs of name and value.
func send(h http.Handler, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json; charset=utf-8")
	r.Header.Set("Authorization", "Bearer sesame")
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

type status struct {
	Totals struct{ Guards int }
	Guards []struct {
		Name      string
		Admitted  int
		Refused   map[string]int
		Threshold *float64
	}
	Events []struct{ Text string }
}

func readStatus(t *testing.T, h http.Handler, query string) (s status) {
	t.Helper()
	w := send(h, http.MethodGet, "/?format=json"+query, "")
	if err := json.Unmarshal(w.Body.Bytes(), &s); err != nil {
		t.Fatalf("%d %s: %v", w.Code, w.Body, err)
	}
	return s
}

func TestStatusAgreesWithTheCaller(t *testing.T) {
	rt := newRuntime(t, adaptive.Config{Guards: map[string]adaptive.Policy{
		"a-three":   {Rate: limiter.Rate{Count: 3, Per: time.Hour}, Static: true},
		"b-nothing": {Rate: limiter.Rate{Per: time.Second}},
		"d-huge":    {Rate: limiter.Unlimited()},
	}})
	for range 10 {
		p, _ := rt.Outbound("a-three").Acquire(t.Context())
		p.Release()
	}
	rt.Outbound("b-nothing")
	rt.Outbound("c-open\xff")
	rt.Outbound("d-huge")
	check(t, rt.Reload(rt.Config(), "first"))
	check(t, rt.Reload(rt.Config(), "second"))

	s := readStatus(t, admin.Handler(rt, admin.Config{}), "")
	if g := s.Guards[0]; g.Admitted != 3 || g.Refused["threshold"] != 7 {
		t.Errorf("got %+v, want 3 admitted and 7 refused", g)
	}
	if shut, open := s.Guards[1].Threshold, s.Guards[2].Threshold; shut == nil || *shut != 0 || open != nil {
		t.Errorf("thresholds = %v and %v, want 0 and none", shut, open)
	}
	if !strings.Contains(s.Events[0].Text, "second") {
		t.Errorf("events = %v, want the newest first", s.Events)
	}
}

func manyGuards(t testing.TB, n int) *adaptive.Runtime {
	rt := newRuntime(t, adaptive.Config{})
	for i := range n {
		rt.Outbound(fmt.Sprintf("Host-%05d", i))
	}
	return rt
}

func TestStatusOfManyGuardsIsShortAndPutsTroubleFirst(t *testing.T) {
	rt := manyGuards(t, 10_000)
	check(t, rt.ForceBreaker("Host-09000", adaptive.Outbound, breaker.Open, time.Hour))
	h := admin.Handler(rt, admin.Config{})
	for _, c := range []struct {
		query, first string
		listed       int
	}{
		{"", "Host-09000", 50},
		{"&limit=1000", "Host-09000", 1000},
		{"&match=+hOST-0777", "Host-07770", 10},
		{"&match=host-0777&guard=Host-00042", "Host-00042", 11},
	} {
		s := readStatus(t, h, c.query)
		if len(s.Guards) != c.listed || s.Guards[0].Name != c.first || s.Totals.Guards != 10_000 {
			t.Errorf("%q lists %d of %d from %s, want %d from %s", c.query, len(s.Guards), s.Totals.Guards, s.Guards[0].Name, c.listed, c.first)
		}
	}
}

func TestReading(t *testing.T) {
	h := admin.Handler(newRuntime(t, adaptive.Config{}), admin.Config{})
	for _, c := range []struct {
		method, target string
		headers        []string
		code           int
		want           string
	}{
		{"GET", "/", nil, 200, "<!doctype html>"},
		{"GET", "/any/prefix?format=json", nil, 200, `"guards":[]`},
		{"GET", "/?format=xml", nil, 400, "format:"},
		{"GET", "/?format=json&limit=1001", nil, 400, "limit:"},
		{"GET", "/?format=json&limit=few", nil, 400, "limit:"},
		{"DELETE", "/", nil, 405, "GET, HEAD or POST"},
		{"POST", "/", nil, 403, "read-only"},
		{"GET", "/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, 200, "<!doctype html>"},
		{"GET", "/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"}, 403, "cross-site"},
		{"GET", "/?format=json", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "empty"}, 403, "cross-site"},
	} {
		w := send(h, c.method, c.target, "", c.headers...)
		if w.Code != c.code || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s %s %q = %d %.80q, want %d %q", c.method, c.target, c.headers, w.Code, w.Body, c.code, c.want)
		}
		if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s has the policy %q", c.method, c.target, policy)
		}
	}
}

func TestRefusedOverridesChangeNothing(t *testing.T) {
	rt := newRuntime(t, adaptive.Config{})
	db := rt.Outbound("db")
	rt.Inbound("api")
	h := admin.Handler(rt, withToken)
	const good = `{"level":"heavy","for":"10m"}`
	for _, c := range []struct {
		body    string
		headers []string
		code    int
		want    string
	}{
		{good, []string{"Authorization", ""}, 403, "not authorized"},
		{good, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, 403, "cross-site"},
		{good, []string{"Sec-Fetch-Site", "same-site"}, 403, "cross-site"},
		{good, []string{"Origin", "http://other.test"}, 403, "cross-site"},
		{good, []string{"Content-Type", "text/plain"}, 415, "application/json"},
		{good + good, nil, 400, "nothing after it"},
		{strings.Repeat(" ", 5000) + good, nil, 400, "4096 bytes"},
		{``, nil, 400, "JSON object"},
		{`{}`, nil, 400, "either"},
		{`{"level":"heavy","breaker":"open","for":"1m"}`, nil, 400, "either"},
		{`{"level":"heavy","duration":"1m"}`, nil, 400, "duration"},
		{`{"level":"heavy"}`, nil, 400, "for:"},
		{`{"level":"heavy","for":"0s"}`, nil, 400, "for:"},
		{`{"level":"heavy","for":"25h"}`, nil, 400, "24h"},
		{`{"level":"never","for":"1m"}`, nil, 400, "level:"},
		{`{"level":"heavy","guard":"api","for":"1m"}`, nil, 400, "whole runtime"},
		{`{"breaker":"half-open","guard":"db","for":"1m"}`, nil, 400, "breaker:"},
		{`{"breaker":"open","guard":"bd","for":"1m"}`, nil, 400, `no outbound guard "bd"`},
		{`{"breaker":"open","guard":"api","direction":"inbound","for":"1m"}`, nil, 400, "no breaker"},
	} {
		if w := send(h, http.MethodPost, "/", c.body, c.headers...); w.Code != c.code || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%.60s %q = %d %q, want %d %q", c.body, c.headers, w.Code, w.Body, c.code, c.want)
		}
	}
	if rt.Level() != degrade.None || db.Stats().Breaker.Forced {
		t.Error("a refused override took effect")
	}
}

func TestOverridesEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		rt := newRuntime(t, adaptive.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		db, h := rt.Outbound("db"), admin.Handler(rt, withToken)
		post := func(bodies ...string) {
			for _, body := range bodies {
				if w := send(h, http.MethodPost, "/", body, "Sec-Fetch-Site", "same-origin"); w.Code != http.StatusNoContent {
					t.Fatalf("%s = %d %s", body, w.Code, w.Body)
				}
			}
		}
		after := func(d time.Duration, level degrade.Level, state breaker.State) {
			t.Helper()
			if time.Sleep(d); rt.Level() != level || db.Stats().Breaker.State != state {
				t.Errorf("level %v and breaker %v, want %v and %v", rt.Level(), db.Stats().Breaker.State, level, state)
			}
		}
		force := []string{`{"level":" Heavy","for":"1m"}`, `{"guard":"db","breaker":"OPEN","for":"1m"}` + "\r\n"}
		post(force...)
		after(58*time.Second, degrade.Heavy, breaker.Open)
		after(4*time.Second, degrade.None, breaker.Closed)
		post(force...)
		post(`{"level":"auto"}`, `{"guard":"db","breaker":"auto"}`)
		after(2*time.Second, degrade.None, breaker.Closed)

		check(t, rt.Close())
		if n := strings.Count(log.String(), "spillway override"); n != 6 || strings.Contains(log.String(), "sesame") {
			t.Errorf("want 6 overrides and no token in the log:\n%s", &log)
		}
	})
}

// BenchmarkStatus reads what an open page polls. The page itself is fixed text.
func BenchmarkStatus(b *testing.B) {
	for _, n := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint("guards=", n), func(b *testing.B) {
			h := admin.Handler(manyGuards(b, n), admin.Config{})
			b.ReportAllocs()
			var body []byte
			for b.Loop() {
				body = send(h, http.MethodGet, "/?format=json", "").Body.Bytes()
			}
			var s status
			if err := json.Unmarshal(body, &s); err != nil || s.Totals.Guards != n {
				b.Fatalf("a status of %d guards: %v", s.Totals.Guards, err)
			}
			b.ReportMetric(float64(len(body)), "body-bytes")
		})
	}
}
