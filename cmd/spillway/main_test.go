package main

import (
	"strings"
	"testing"
)

func TestCommandLine(t *testing.T) {
	const up = "--upstream=127.0.0.1:1 --listen=127.0.0.1:0 "
	for _, c := range []struct {
		args   string
		status int
		want   string
	}{
		{"", 2, "Usage"},
		{"--help", 0, "spillway check FILE"},
		{"help proxy", 0, "--trusted-proxies NETWORKS"},
		{"check -h", 0, "Nothing is contacted"},
		{"version", 0, "rule format 1"},
		{"schema", 0, `"cpu_ceiling"`},
		{"porxy", 2, "must be proxy"},
		{"check", 2, "one file"},
		{"check missing.yaml", 1, "missing.yaml"},
		{"proxy", 2, "--upstream"},
		{"proxy --upstream=ftp://127.0.0.1:1", 2, "--upstream"},
		{"proxy " + up + "--dry-run false", 2, "argument 4"},
		{"proxy " + up + "--trusted-proxies=10.0.0.0/33", 2, "no network"},
		{"proxy " + up + "--upstream-timeout=0", 2, "positive"},
		{"proxy " + up + "--rules=etcd:/rules", 2, "--etcd"},
		{"proxy " + up + "--rules=missing.yaml", 1, "missing.yaml"},
		{"proxy " + up + "--admin=127.0.0.1", 1, "--admin"},
	} {
		status, stdout, stderr := command(t, strings.Fields(c.args)...)
		text, other := stdout, stderr
		if c.status != 0 {
			text, other = stderr, stdout
		}
		if status != c.status || !strings.Contains(text, c.want) || other != "" {
			t.Errorf("%q: status %d, output %q, errors %q; want %d and %q", c.args, status, stdout, stderr, c.status, c.want)
		}
	}
}

func TestCheckPrintsRulesThatReadTheSameAgain(t *testing.T) {
	for _, path := range []string{"../../examples/rules.yaml", "../../adaptive/rules/testdata/version1.yaml"} {
		status, first, stderr := command(t, "check", path)
		if status != 0 || !strings.Contains(first, "rate: 100/min") {
			t.Fatalf("%s: status %d\n%s%s", path, status, first, stderr)
		}
		if _, second, stderr := command(t, "check", ruleFile(t, first)); second != first {
			t.Errorf("%s\nreads as\n%s%s", first, second, stderr)
		}
	}
}

func TestCheckSaysWhatWillApply(t *testing.T) {
	_, got, stderr := command(t, "check", ruleFile(t, `version: 1
guards:
  closed: {rate: 0/s, static: true, max_concurrency: 8, dry_run: true}
  proxy:
    quotas:
      - {name: a, key: user, rate: 100/min}
      - {name: b, rate: 5/s, burst: 2, routes: /login, store: redis, dry_run: true}
`))
	const want = `# These rules are valid.
#
# guard "closed" (dry run: refuses nothing)
#   threshold: 0/s (refuses everything), fixed
#   concurrency: 8, fixed
#
# guard "proxy"
#   threshold: open until an overload
#   concurrency: no limit until a bottleneck shows
#   quota "a": 100/min for each "user" (or address, if a call lacks it)
#     on all calls; token-bucket with a burst of 100; counted by each process alone
#   quota "b" (dry run: refuses nothing): 5/s for all callers together
#     on ["/login"]; token-bucket with a burst of 2; counted across the cluster in redis, and fair-share while that is down
#
# If this file is for spillway proxy: quota "a" counts by address, since the proxy knows no user: use header:NAME.
`
	if !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s%s\nwant it to begin\n%s", got, stderr, want)
	}
}

func TestCheckKnowsWhatStoresCanServe(t *testing.T) {
	path := ruleFile(t, `version: 1
guards:
  proxy:
    rate: fast
    quotas:
      - {name: a, rate: 1/s, store: etcd}
      - {name: b, rate: 1/s, store: redis, key: address, algorithm: sliding-log}
      - {name: c, rate: 1/s, store: etcd, key: address}
      - {name: d, rate: 1/s, store: etcd, algorithm: fixed-window}
      - {name: e, rate: 1/s, store: redis, algorithm: leaky-bucket}
      - {name: f, rate: 1/s, store: reddis}
`)
	status, _, stderr := command(t, "check", path)
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(stderr, path, "")), "\n")
	want := [][2]string{{":4:", "rate"}, {":8:", "use Redis"}, {":9:", "token-bucket only"}, {":10:", "leaky"}, {":11:", `"redis"`}}
	if status != 1 || len(lines) != len(want) {
		t.Fatalf("status %d\n%s", status, stderr)
	}
	for i, line := range lines {
		if !strings.HasPrefix(line, want[i][0]) || !strings.Contains(line, want[i][1]) {
			t.Errorf("got %s, want %q", line, want[i])
		}
	}
}
