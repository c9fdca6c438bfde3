package main

import (
	"strings"
	"testing"
)

func TestShowsAQuotaAPriorityAndAnOutage(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"at normal priority", "ResourceExhausted", "at critical priority", "Unavailable", "(breaker)"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}
