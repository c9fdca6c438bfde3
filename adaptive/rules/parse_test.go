package rules

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/spillway-go/spillway/adaptive"
)

func problems(t *testing.T, text string) *Error {
	t.Helper()
	_, err := Parse("rules.yaml", []byte(text), adaptive.Config{})
	list, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error", err)
	}
	return list
}

func TestEveryProblemAtOnce(t *testing.T) {
	got := problems(t, `version: 1
guards:
  api:
    rtae: 5/s
    cpu_ceiling: 80
    timeout: 30
    max_concurrency: 2
    min_concurrency: 3
    MaxConcurrency: 4
    breaker:
      probes: 2000
    quotas:
      - name: a
        rate: 5/fortnight
      - name: a
        key: cookie
      - {name: b, rat: 1/s}
features:
  my.feature:
    off_at: none
    depends_on: [a, " "]
    colour: red
`)
	want := `rules.yaml:4:5: guards.api.rtae: unknown key: did you mean "rate"?
rules.yaml:5:5: guards.api.cpu_ceiling: want a share such as 80% or 0.8, found "80"
rules.yaml:6:5: guards.api.timeout: want a duration with its unit, such as 250ms or 5s, or "off"; found "30"
rules.yaml:8:5: guards.api.min_concurrency: must be at most the maximum concurrency
rules.yaml:9:5: guards.api.MaxConcurrency: already set on line 7
rules.yaml:11:7: guards.api.breaker.probes: is 2000: want 1 to 1000, or 0 for the default
rules.yaml:14:9: guards.api.quotas[0].rate: rate "5/fortnight": unknown unit "fortnight": want ms, s, min, h, day or week
rules.yaml:15:9: guards.api.quotas[1].name: must be unique within the guard
rules.yaml:15:9: guards.api.quotas[1].rate: must be set, such as 100/min
rules.yaml:16:9: guards.api.quotas[1].key: "cookie" must be user, address, route, tenant or header:NAME, or several joined by "+"
rules.yaml:17:19: guards.api.quotas[2].rat: unknown key: did you mean "rate"?
rules.yaml:20:5: features."my.feature".off_at: "none" is ambiguous: write "never" to keep the feature on, or light, heavy or severe
rules.yaml:21:21: features."my.feature".depends_on[1]: is blank: want a guard's name
rules.yaml:22:5: features."my.feature".colour: unknown key: want one of off_at, depends_on, recovery`
	if got.Error() != want {
		t.Errorf("got\n%v\nwant\n%s", got, want)
	}
}

func guard(settings string) string { return "version: 1\nguards:\n  a: {" + settings + "}\n" }

func TestRefused(t *testing.T) {
	bomb := "version: 1\nx-0: &a0 [x, x]\n"
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [*a%d, *a%[3]d]\n", i, i, i-1)
	}
	rates := "version: 1\nx-t: &t\n"
	for i := range 1000 {
		rates += fmt.Sprintf("  t%d: unlimited\n", i)
	}
	rates += "guards: {a: {quotas: [" + strings.Repeat("{tiers: *t}, ", 101) + "]}}"
	for _, c := range []struct{ text, want string }{
		{"", "is empty"},
		{"# nothing\n---\n", "is empty"},
		{"guards: {}", `version: missing`},
		{"version: 2\nnovelty: 1", "1:1: version: want 1"},
		{"[1]", "want a mapping"},
		{"version: 1\n---\nversion: 1", "2:1: a second YAML document"},
		{"version: 1\nguards:\n  a: [\n", "not valid YAML"},
		{"version:\u00a01\nguards: {}\n", "line 1 has a no-break space"},
		{"```yaml\nversion: 1\n", `the line is "` + "```yaml"},
		{"version: 1\nguards:\n  a:\n  a:\n", "4:3: guards.a: already set on line 3"},
		{"version: 1\nguards: {[a]: {}}", "want a name as the key"},
		{"version: 1\nstores: {}", "unknown key"},
		{"version: 1\nx-a: &a [*a]", "aliases written out"},
		{rates, "limit of 100000 rates"},
		{guard("routes: [" + strings.Repeat("a,", maxSections) + "]"), "limit of 100000 guards, quotas"},
		{bomb, "aliases written out"},
		{"version: 1\nx-a: &a " + strings.Repeat("x", 1<<16) + "\nx-b: [" + strings.Repeat("*a,", 600) + "]", "aliases written out"},
		{"version: 1\n" + strings.Repeat("#", maxBytes), "limit of 8 MiB"},
		{"version: 1\nx-a: " + strings.Repeat("[", 1000), "depth"},
		{guard("rate: "), "want a rate such as 100/min, found nothing"},
		{guard(`rate: ""`), "want a rate"},
		{guard("rate: 100"), "want a count and a period"},
		{guard("rate: !env RATE"), "tag"},
		{guard("rate:5/s"), "space after the colon"},
		{guard("cpu: 1"), `did you mean "cpu_ceiling"`},
		{guard("cpu_ceiling: .nan"), "want a share"},
		{guard("cpu_ceiling: NaN"), "want a share"},
		{guard("cpu_ceiling: 101%"), "want a share"},
		{guard("timeout: -1ns"), "want a duration"},
		{guard("timeout: s"), "want a duration"},
		{guard("latency_objective: off"), "want a duration"},
		{guard("max_wait: 0"), `write "off"`},
		{guard("max_concurrency: 1.000"), "want a whole number"},
		{guard("max_concurrency: 010"), "want a whole number"},
		{guard("max_concurrency: 99999999999999999999"), "want a whole number"},
		{guard("static: maybe"), "want true or false"},
		{guard("breaker: off"), "no_breaker"},
		{guard("breaker: {}, no_breaker: true"), "no_breaker: must be false"},
		{guard("routes: [{match: /, cost: 0}]"), "exempt"},
		{guard("routes: [/a]"), "routes[0]: want a mapping"},
		{guard("quotas: {name: a}"), "want a list"},
		{guard("quotas: [{name: a, rate: 1/s, burst: 0}]"), "write 1 for no burst"},
		{"version: 1\nguards:\n  a:\n    quotas:\n    - name: a\n      rate: 1/s\n      routes:\n      # - /login\n", "routes: want a list, found nothing"},
		{guard("<<: 3"), "want a mapping"},
	} {
		got := problems(t, c.text)
		if len(got.Problems) != 1 || !strings.Contains(got.Error(), c.want) {
			t.Errorf("%.80q: got %v, want one problem with %q", c.text, got, c.want)
		}
	}
}

func TestDenseFilesAreRefusedBeforeParsing(t *testing.T) {
	for _, c := range [][2]string{{"[", "a,"}, {"{", "a,"}, {"\n", "-\n"}, {"\n", "?\n"}, {"\n", " a:\n"}, {"\n", "#\n\n"}, {"\n", "---\n"}} {
		text := []byte("version: 1\nx-a: " + c[0] + strings.Repeat(c[1], maxEntries))
		var err error
		allocations := testing.AllocsPerRun(1, func() { _, err = Parse("", text, adaptive.Config{}) })
		if err == nil || !strings.Contains(err.Error(), "limit of 500000 keys") || allocations > 1000 {
			t.Errorf("%q: %.0f allocations, %v", c, allocations, err)
		}
	}
}

func TestTenThousandFullGuardsAreWithinTheLimits(t *testing.T) {
	text, err := os.ReadFile("../../examples/rules.yaml")
	if err != nil {
		t.Fatal(err)
	}
	_, one, _ := strings.Cut(string(text), "guards:")
	if n := countEntries([]byte(one)); n < 20 || 10_000*n > maxEntries || 10_000*len(one) > maxBytes {
		t.Errorf("the sample guard has %d entries in %d bytes", n, len(one))
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	for _, text := range []string{
		guard(`quotas: [{name: a, rate: 1/s, store: "redis://:hunter2@host:6379"}]`),
		guard(`quotas: [{name: a, rate: 1/s, store: "user:hunter2@host:6379"}]`),
		guard(`quotas: "redis://:hunter2@host"`),
		"version: 1\nredis: url: redis://:hunter2@host\n",
		"version: 1\nredis://:hunter2@host: true\n",
	} {
		if got := problems(t, text).Error(); strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestProblemsAreCapped(t *testing.T) {
	got := problems(t, guard("routes: ["+strings.Repeat("{match: a, b: c}, ", 600)+"]"))
	if len(got.Problems) != maxProblems || got.Omitted != 200 || !strings.HasSuffix(got.Error(), "and 200 more") {
		t.Errorf("%d problems and %d omitted", len(got.Problems), got.Omitted)
	}
}

func TestSpellingsReadAlike(t *testing.T) {
	const clean = "version: 1\nguards:\n  a:\n    rate: 6000/min\n    cpu_ceiling: 0.57\n    max_concurrency: 1000\n    timeout: 90s\n    dry_run: true\n"
	want := mustParse(t, clean)
	swap := func(oldnew ...string) string { return strings.NewReplacer(oldnew...).Replace(clean) }
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + swap("\n", "\r\n"),
		"UTF-16":       "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"tabs":         swap("  ", "\t"),
		"markers":      "---\n" + clean + "---\n",
		"keys":         swap("version", "Version", "cpu_ceiling", "cpuCeiling", "max_concurrency", "max-concurrency", "dry_run", "DRY RUN"),
		"values":       swap("6000/min", "6,000 / Minute", "0.57", "57 %", "1000", "1,000", "90s", "1.5 Minutes", "true", "Yes"),
		"quotes":       swap(": 1\n", ": '1.0'\n", "1000", `"1000"`, "true", `"true"`),
		"merges": "version: 1\nx-a: &a {rate: 6000/min, timeout: 1s}\nx-b: &b {rate: 1/s, cpu_ceiling: 57%}\n" +
			"guards: {a: {timeout: 1m30s, <<: [*a, *b], max_concurrency: 1_000, dry_run: on}}",
		"JSON": "{\n\t\"$schema\": \"s.json\",\n\t\"version\": 1,\n\t\"guards\": {\"a\": {\"rate\": \"6000\\/min\", \"cpu_ceiling\": 0.57," +
			"\"max_concurrency\": 1000.0, \"timeout\": \"90s\", \"dry_run\": true}}\n}",
	} {
		if got, err := Parse(name, []byte(text), adaptive.Config{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestJSONEscapesAndSpaceAroundNames(t *testing.T) {
	got := mustParse(t, `{"version": 1, "guards": {" \ud83c\udf0a ": {"quotas": [{"name": " \\ud83c\\udf0a ", "rate": "1/s"}]}}}`)
	if quotas := got.Guards["\U0001F30A"].Quotas; len(quotas) != 1 || quotas[0].Name != `\ud83c\udf0a` {
		t.Errorf("got %+v", got.Guards)
	}
}

func manyGuards(n int) []byte {
	text := []byte("version: 1\nguards:\n")
	for i := range n {
		text = fmt.Appendf(text, "  guard-%d:\n    rate: %d/s\n    quotas:\n      - {name: q, key: user, rate: 100/min}\n", i, i+1)
	}
	return text
}

func TestTenThousandGuardsAllocateInProportion(t *testing.T) {
	perGuard := func(n int) (allocations, bytes float64) {
		text := manyGuards(n)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		config, err := Parse("", text, adaptive.Config{})
		runtime.ReadMemStats(&after)
		if err != nil || len(config.Guards) != n {
			t.Fatalf("%d guards, %v", len(config.Guards), err)
		}
		return float64(after.Mallocs-before.Mallocs) / float64(n), float64(after.TotalAlloc-before.TotalAlloc) / float64(n)
	}
	fewAllocations, fewBytes := perGuard(500)
	allocations, bytes := perGuard(10_000)
	t.Logf("%.0f allocations and %.0f bytes a guard", allocations, bytes)
	if allocations > 1.25*fewAllocations || bytes > 1.25*fewBytes {
		t.Errorf("a small file takes only %.0f and %.0f", fewAllocations, fewBytes)
	}
}

// BenchmarkApply reloads a file in which one rate has changed, with every guard in use.
func BenchmarkApply(b *testing.B) {
	for _, n := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint("guards=", n), func(b *testing.B) {
			rt := newRuntime(b, adaptive.Config{})
			reloader, text := NewReloader(rt, nil), manyGuards(n)
			texts := [2][]byte{text, bytes.Replace(text, []byte("rate: 1/s"), []byte("rate: 2/s"), 1)}
			if err := reloader.Apply("", texts[1]); err != nil {
				b.Fatal(err)
			}
			for i := range n {
				rt.Inbound(fmt.Sprint("guard-", i))
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				err := reloader.Apply("", texts[i%2])
				if rate := rt.Inbound("guard-0").Stats().BaseRate; err != nil || rate != float64(1+i%2) {
					b.Fatalf("the rate is %v: %v", rate, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/guard")
		})
	}
}
