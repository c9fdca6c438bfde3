package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spillway-go/spillway/internal/teststore"
)

func TestRunAdmitsCalls(t *testing.T) {
	for name, addrs := range map[string][2]string{"redis": {teststore.Redis(t).Addr, ""}, "etcd": {"", teststore.Etcd(t).Addr}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			if err := run(&out, addrs[0], addrs[1], 2); err != nil || !regexp.MustCompile(`total +[1-9]`).MatchString(out.String()) {
				t.Errorf("got %q, %v", &out, err)
			}
			t.Log("\n", &out)
		})
	}
}
