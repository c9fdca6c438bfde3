package httpguard_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/httpguard"
)

func retrying() adaptive.Policy {
	return adaptive.Policy{Retry: adaptive.Retry{Attempts: 3, MaxBackoff: 10 * time.Second}, NoBreaker: true}
}

// firstThenOK answers its first call with first, and notes each call's body.
func firstThenOK(first base, sent *[]string) base {
	return func(r *http.Request) (*http.Response, error) {
		var content []byte
		if r.Body != nil {
			content = must(io.ReadAll(r.Body))
		}
		if *sent = append(*sent, string(content)); len(*sent) == 1 {
			return first(r)
		}
		return short(200)(r)
	}
}

func TestOnlySafeRequestsAreReplayed(t *testing.T) {
	failing := func(op string) base {
		return func(*http.Request) (*http.Response, error) { return nil, &net.OpError{Op: op, Err: io.EOF} }
	}
	stream := func() io.Reader { return io.MultiReader(strings.NewReader("order")) }
	for name, c := range map[string]struct {
		method, key string
		content     io.Reader
		first       base
		want        string
	}{
		"GET":                 {"GET", "", nil, short(503), "order,order"},
		"GET, broken":         {"GET", "", nil, failing("read"), "order,order"},
		"GET, not found":      {"GET", "", nil, short(404), "order"},
		"GET, fine":           {"GET", "", nil, short(200), "order"},
		"POST":                {"POST", "", nil, short(503), "order"},
		"DELETE":              {"DELETE", "", nil, short(503), "order"},
		"POST, broken":        {"POST", "", nil, failing("read"), "order"},
		"POST, never sent":    {"POST", "", nil, failing("dial"), "order,order"},
		"POST with a key":     {"POST", "k", nil, short(500), "order,order"},
		"a key but a stream":  {"POST", "k", stream(), short(500), "order"},
		"unsent but a stream": {"POST", "", stream(), failing("dial"), "order"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var sent []string
			g, r := outbound(t, retrying()), post(t.Context(), mock, c.content)
			r.Method = c.method
			r.Header.Set("Idempotency-Key", c.key)
			call(t, httpguard.Transport(g, firstThenOK(c.first, &sent)), r)
			equal(t, name, strings.Join(sent, ","), c.want)
			equal(t, "in flight", g.Stats().InFlight, 0)
		})
	}
}

func TestNoRetriesByDefault(t *testing.T) {
	var sent []string
	got := call(t, httpguard.Transport(outbound(t, adaptive.Policy{}), firstThenOK(short(503), &sent)), get(t.Context(), mock))
	equal(t, "status", got.status, 503)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	// A synctest bubble starts at midnight on 1 January 2000.
	for _, c := range []struct {
		header []string
		status int
		wait   time.Duration
	}{
		{[]string{"Retry-After", "3"}, 200, 3 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 00:00:04 GMT"}, 200, 4 * time.Second},
		{[]string{"Retry-After", "Sat, 01 Jan 2000 05:00:02 GMT", "Date", "Sat, 01 Jan 2000 05:00:00 GMT"}, 200, 2 * time.Second},
		{[]string{"Retry-After", "Fri, 31 Dec 1999 00:00:00 GMT"}, 200, 0},
		{[]string{"Retry-After", "-5"}, 200, 0},
		{[]string{"Retry-After", "soon"}, 200, 0},
		{[]string{"Retry-After", "7"}, 429, 0},  // beyond the deadline
		{[]string{"Retry-After", "60"}, 429, 0}, // beyond MaxBackoff
		{[]string{"Retry-After", strings.Repeat("9", 30)}, 429, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
			defer cancel()
			began := time.Now()
			got := call(t, httpguard.Transport(outbound(t, retrying()), firstThenOK(short(429, c.header...), new([]string))), get(ctx, mock))
			equal(t, c.header[1], got, result{c.status, "xx", nil})
			equal(t, c.header[1]+": wait", time.Since(began).Truncate(100*time.Millisecond), c.wait)
		})
	}
}

func TestEachAttemptHasItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := retrying()
		policy.Timeout = time.Second
		g := outbound(t, policy)
		equal(t, "result", call(t, httpguard.Transport(g, firstThenOK(hang, new([]string))), get(t.Context(), mock)), result{200, "xx", nil})
		ended(t, g, adaptive.Overload, adaptive.Success)
	})
}

func TestRefusedRetryReturnsTheLastAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := retrying()
		policy.Rate, policy.Timeout = perHour(1), time.Second
		first := reply(503, 2, dripping(700*time.Millisecond, 2), "Retry-After", "5")
		got := call(t, httpguard.Transport(outbound(t, policy), first), get(t.Context(), mock))
		equal(t, "the timeout resumes after the pause", got, result{503, "x", context.DeadlineExceeded})
	})
}

func TestDroppedAnswersAreClosed(t *testing.T) {
	first := &body{Reader: endless{}}
	answerFirst := base(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusBadGateway, Body: first}, nil
	})
	synctest.Test(t, func(t *testing.T) {
		equal(t, "status", call(t, httpguard.Transport(outbound(t, retrying()), firstThenOK(answerFirst, new([]string))), get(t.Context(), mock)).status, 200)
		equal(t, "closed", first.closed, true)
	})
}

func TestRetriesDoNotMultiplyAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		transport := httpguard.Transport(outbound(t, retrying()), base(func(r *http.Request) (*http.Response, error) {
			calls++
			return short(500)(r)
		}))
		for range 100 {
			call(t, transport, get(t.Context(), mock))
		}
		if calls <= 100 || calls > 110 {
			t.Errorf("100 requests made %d calls, want 101 to 110", calls)
		}
	})
}
