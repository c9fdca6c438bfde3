package limiter

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

var writtenRates = map[string]Rate{
	"100/min": {100, time.Minute}, " 100 / Minute\r\n": {100, time.Minute}, "5000/s": {5000, time.Second},
	"10/30s": {10, 30 * time.Second}, "0.2/s": {1, 5 * time.Second}, "2.5/S": {5, 2 * time.Second},
	"100 per hour": {100, time.Hour}, "0/s": {0, time.Second}, "1,000/day": {1000, 24 * time.Hour},
	"80_000/sec": {80_000, time.Second}, "10r/m": {10, time.Minute}, "3 requests per 2 weeks": {3, 14 * 24 * time.Hour},
	"7/1h30m": {7, 90 * time.Minute}, "1/1.5 s": {1, 1500 * time.Millisecond}, "010/250µs": {10, 250 * time.Microsecond},
	"Unlimited": Unlimited(),
}

func TestParseRate(t *testing.T) {
	for text, want := range writtenRates {
		if got, err := ParseRate(text); got != want || err != nil {
			t.Errorf("ParseRate(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "a count and a period", "100": "a count and a period", "NaN/s": "a count", "inf/s": "a count",
		"1,5/s": "a count", "0,500/s": "a count", "-1/s": "negative", "1/0s": "positive", "1/-1s": "positive",
		"1/month": "unknown unit", "1/30": "want a unit", "1/0.5ns": "whole number", "1/99999 weeks": "292 years",
		"99999999999999999999/s": "too many digits", strings.Repeat("1", 1<<20): "longer than",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseRate(%.30q): error %v, want one with %q", text, err, want)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for text := range writtenRates {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := ParseRate(text)
		if err != nil {
			return
		}
		if again, err := ParseRate(r.String()); r.Validate() != nil || err != nil || again != r {
			t.Errorf("%q reads as %#v, and its text as %#v, %v", text, r, again, err)
		}
	})
}

func TestKeyedConfigAsText(t *testing.T) {
	var cfg KeyedConfig
	if err := json.Unmarshal([]byte(`{"Rate": "100 per 60s", "Algorithm": " Sliding_Window"}`), &cfg); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "JSON", string(built(json.Marshal(cfg))), `{"Rate":"100/min","Burst":0,"Algorithm":"sliding-window","MaxKeys":0}`)
	if err := json.Unmarshal(built(json.Marshal(KeyedConfig{})), &cfg); err != nil || cfg != (KeyedConfig{}) {
		t.Errorf("the zero config came back as %+v, %v", cfg, err)
	}
	if err := cfg.Algorithm.UnmarshalText([]byte("bucket")); err == nil || !strings.Contains(err.Error(), "token-bucket") {
		t.Errorf("unknown algorithm: error %v", err)
	}
}
