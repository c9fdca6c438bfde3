package rules

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/breaker"
	"github.com/spillway-go/spillway/degrade"
	"github.com/spillway-go/spillway/limiter"
)

const golden = "testdata/version1.yaml"

func per(count int, d time.Duration) limiter.Rate { return limiter.Rate{Count: count, Per: d} }

func goldenConfig() adaptive.Config {
	const s, ms = time.Second, time.Millisecond
	return adaptive.Config{
		DryRun: true,
		Guards: map[string]adaptive.Policy{
			"api": {
				Rate: per(5000, s), MinRate: per(10, 30*s), MaxRate: per(8000, s),
				CPUCeiling: 0.8, LatencyObjective: 250 * ms, MaxConcurrency: 200, MinConcurrency: 4,
				MaxWait: adaptive.Off, DryRun: true, TenantKey: "header:X-Tenant", TierKey: "header:X-Tier",
				Routes: []adaptive.Route{
					{Match: "GET /healthz", Exempt: true},
					{Match: "POST /checkout", Priority: degrade.Critical, Cost: 3},
				},
				Quotas: []adaptive.Quota{{
					Name: "per-user", Key: "header:X-User", Routes: []string{"/search", "GET /user/{id}"},
					Rate:      per(100, time.Minute),
					Tiers:     map[string]limiter.Rate{"gold": per(1000, time.Minute), "staff": limiter.Unlimited()},
					Overrides: map[string]limiter.Rate{"007": per(0, s)},
					Burst:     20, MaxKeys: 5000, DryRun: true,
				}, {
					Name: "fleet", Rate: per(1, 24*time.Hour), Algorithm: limiter.AlgSlidingWindow,
					Store: "redis", Leased: true, OnFailure: limiter.FailDeny,
				}},
			},
			"inventory": {
				Timeout: 1500 * ms,
				Breaker: &breaker.Config{
					FailureRatio: 0.25, MinCalls: 30, Window: 10 * s, Streak: breaker.Off, SlowCall: s,
					Backoff: 2 * s, MaxBackoff: time.Minute, Probes: 5, ProbeTimeout: 4 * s,
				},
				Retry: adaptive.Retry{Attempts: 3, Backoff: 20 * ms, MaxBackoff: s, Budget: 0.2},
			},
			"batch": {Static: true, NoBreaker: true},
		},
		Features: map[string]degrade.FeatureConfig{
			"recommendations": {OffAt: degrade.Heavy, DependsOn: []string{"inventory"}, Recovery: 30 * s},
		},
	}
}

func mustParse(t testing.TB, text string) adaptive.Config {
	t.Helper()
	config, err := Parse("rules.yaml", []byte(text), adaptive.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func same(t testing.TB, got, want adaptive.Config) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func mustFormat(t testing.TB, config adaptive.Config) string {
	t.Helper()
	text, err := Format(config)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestVersion1StillReads(t *testing.T) {
	got, err := Load(golden, adaptive.Config{})
	if err != nil {
		t.Fatal(err)
	}
	same(t, got, goldenConfig())
	same(t, mustParse(t, mustFormat(t, got)), got)
}

// eachField visits every field of every struct in v, with its value.
func eachField(v reflect.Value, visit func(owner reflect.Type, f reflect.StructField, v reflect.Value)) {
	switch {
	case isScalar(v):
	case v.Kind() == reflect.Pointer:
		if !v.IsNil() {
			eachField(v.Elem(), visit)
		}
	case v.Kind() == reflect.Struct:
		for f, value := range v.Fields() {
			visit(v.Type(), f, value)
			eachField(value, visit)
		}
	default:
		for _, item := range v.Seq2() {
			eachField(item, visit)
		}
	}
}

// A new Go field fails this test until a sample file sets it, or it is listed here.
func TestEveryFieldIsInTheSampleOrOnlyInCode(t *testing.T) {
	set := map[string]bool{}
	eachField(reflect.ValueOf(goldenConfig()), func(owner reflect.Type, f reflect.StructField, v reflect.Value) {
		name := owner.String() + "." + f.Name
		set[name] = set[name] || !v.IsZero()
	})
	maps.DeleteFunc(set, func(_ string, isSet bool) bool { return isSet })
	want := []string{
		"adaptive.Config.Logger", "adaptive.Config.Stores", "adaptive.Policy.Classify",
		"adaptive.Quota.KeyFunc", "breaker.Config.OnChange",
	}
	if got := slices.Sorted(maps.Keys(set)); !slices.Equal(got, want) {
		t.Errorf("fields that no file sets: %q, want %q", got, want)
	}
}

func TestSchemaHasEveryKeyAndNoOther(t *testing.T) {
	type object struct {
		Properties map[string]struct {
			Description string
			Enum        []string
		}
	}
	var root struct {
		object
		Definitions map[string]object
	}
	if err := json.Unmarshal([]byte(Schema()), &root); err != nil {
		t.Fatal(err)
	}
	delete(root.Properties, "version")
	delete(root.Properties, "$schema")
	root.Definitions[""] = root.object
	names := map[string]string{
		"adaptive.Policy": "guard", "adaptive.Route": "route", "adaptive.Quota": "quota",
		"adaptive.Retry": "retry", "breaker.Config": "breaker", "degrade.FeatureConfig": "feature",
	}
	owners := map[reflect.Type]bool{}
	eachField(reflect.ValueOf(goldenConfig()), func(owner reflect.Type, _ reflect.StructField, _ reflect.Value) { owners[owner] = true })
	for owner := range owners {
		properties := root.Definitions[names[owner.String()]].Properties
		for _, s := range settingsOf(owner) {
			if properties[s.key].Description == "" {
				t.Errorf("the schema does not describe %v.%s", owner, s.Name)
			}
			for _, word := range properties[s.key].Enum {
				if err := setScalar(reflect.New(s.Type).Elem(), s.Name, word); err != nil {
					t.Errorf("the schema offers %s: %s: %v", s.key, word, err)
				}
			}
			delete(properties, s.key)
		}
		if len(properties) > 0 {
			t.Errorf("the schema has keys that %v lacks: %v", owner, properties)
		}
	}
}

func TestFormatKeepsAnyName(t *testing.T) {
	awkward := rapid.SampledFrom([]string{"<<", "null", "~", "007", "true", "a: b", "#", "*a", "1e3", "a\nb", "---", "a,b", "\ufeff"})
	rapid.Check(t, func(rt *rapid.T) {
		name := rapid.OneOf(awkward, rapid.StringN(1, 50, 200)).Filter(func(s string) bool { return s == strings.TrimSpace(s) }).Draw(rt, "name")
		rate := per(rapid.IntRange(0, 1e6).Draw(rt, "count"), time.Duration(rapid.Int64Range(1e6, 1e15).Draw(rt, "per")))
		want := adaptive.Config{Guards: map[string]adaptive.Policy{name: {
			CPUCeiling: rapid.Float64Range(0, 1).Draw(rt, "ceiling"), Timeout: rate.Per, Breaker: &breaker.Config{},
			Quotas: []adaptive.Quota{{Name: name, Key: "user", Rate: rate, Overrides: map[string]limiter.Rate{name: rate}}},
		}}}
		text := mustFormat(t, want)
		if got, err := Parse("", []byte(text), adaptive.Config{}); err != nil || !reflect.DeepEqual(got, want) {
			rt.Fatalf("%s\nreads as %+v, %v", text, got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	sample, err := readFile(golden)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample)
	f.Add([]byte(`{"version": 1, "guards": {"a": {"rate": "1/s", "breaker": {}}}}`))
	f.Add([]byte("version: 1\nx-a: &a {rate: 1/s}\nguards: {a: {<<: [*a]}, b: *a}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := Parse("f", data, adaptive.Config{})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f:") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		text := mustFormat(t, config)
		same(t, mustParse(t, text), config)
	})
}
