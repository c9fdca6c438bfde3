package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-go/spillway/adaptive"
)

const interval = 500 * time.Millisecond

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func limit(n int) string { return fmt.Sprintf("version: 1\nguards:\n  a:\n    max_concurrency: %d", n) }

func inForce(rt *adaptive.Runtime) int { return rt.Config().Guards["a"].MaxConcurrency }

// watch returns half-way between two polls.
func watch(t *testing.T, path string) *adaptive.Runtime {
	rt := newRuntime(t, adaptive.Config{})
	w, err := Watch(rt, path, WatchConfig{})
	must(t, err)
	t.Cleanup(func() { w.Close() })
	time.Sleep(interval / 2)
	return rt
}

func TestEveryWayOfReplacingTheFile(t *testing.T) {
	for name, replace := range map[string]func(t *testing.T, path, text string){
		"overwrite with the same size and time": func(t *testing.T, path, text string) {
			write(t, path, text)
			must(t, os.Chtimes(path, time.Unix(1e9, 0), time.Unix(1e9, 0)))
		},
		"rename over": func(t *testing.T, path, text string) {
			write(t, path+".new", text)
			must(t, os.Rename(path+".new", path))
		},
		"delete and create": func(t *testing.T, path, text string) {
			must(t, os.RemoveAll(path))
			time.Sleep(3 * interval)
			write(t, path, text)
		},
		"swap a linked folder": func(t *testing.T, path, text string) {
			if runtime.GOOS == "windows" {
				t.Skip("links need a privilege")
			}
			dir, folder := filepath.Dir(path), t.TempDir()
			write(t, filepath.Join(folder, "rules.yaml"), text)
			must(t, os.Symlink(folder, filepath.Join(dir, "..new")))
			must(t, os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
			if _, err := os.Lstat(path); err != nil {
				must(t, os.Symlink("..data/rules.yaml", path))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "rules.yaml")
				replace(t, path, limit(1))
				rt := watch(t, path)
				for n := 2; n <= 5; n++ {
					replace(t, path, limit(n))
					time.Sleep(4 * interval)
					if got, reloads := inForce(rt), rt.Stats().Rules.Reloads; got != n || reloads != uint64(n) {
						t.Fatalf("limit %d after %d reloads, want %d of both", got, reloads, n)
					}
				}
			})
		})
	}
}

func TestBadFileLeavesTheLastGoodRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, limit(7))
		rt := watch(t, path)
		for i, text := range []string{"", strings.TrimSuffix(limit(8), "8"), limit(8) + "\n  b: {rate: fast}", "removed"} {
			if write(t, path, text); text == "removed" {
				must(t, os.Remove(path))
			}
			time.Sleep(10 * interval)
			if s := rt.Stats().Rules; inForce(rt) != 7 || s.Errors != uint64(i+1) || !strings.Contains(s.LastError, path) {
				t.Fatalf("%q: limit %d, %+v", text, inForce(rt), s)
			}
		}
		write(t, path, limit(7))
		time.Sleep(2 * interval)
		if s := rt.Stats().Rules; s.LastError != "" {
			t.Errorf("the file is back, and yet: %+v", s)
		}
	})
}

func TestValidHalfOfAFileIsNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, limit(7))
		rt := watch(t, path)
		for _, n := range []int{5, 50, 500, 5000} {
			write(t, path, limit(n))
			time.Sleep(interval)
			if got := inForce(rt); got != 7 {
				t.Fatalf("applied %d while the file was growing", got)
			}
		}
		time.Sleep(interval)
		if got := inForce(rt); got != 5000 {
			t.Errorf("limit %d, want 5000", got)
		}
	})
}

func TestWatchRefusesToStartWithoutRules(t *testing.T) {
	dir, rt := t.TempDir(), newRuntime(t, adaptive.Config{})
	write(t, filepath.Join(dir, "empty"), "")
	for _, name := range []string{"empty", "missing", "."} {
		if _, err := Watch(rt, filepath.Join(dir, name), WatchConfig{}); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}
