package sampler

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// limitLifetime is how long a limit is trusted. Containers are resized in
// place, but rarely, and finding a limit opens several files.
const limitLifetime = 5 * time.Second

// cachedLimit remembers the least limit that the system puts on a resource.
type cachedLimit struct {
	find func() (float64, error) // +Inf when there is none

	value   float64 // 0 until find first succeeds
	err     error
	checked time.Time
}

// get returns the limit, or +Inf. Once a limit is known, a failure to read it
// again keeps it: a storm that uses up the descriptors has not lifted the quota.
func (l *cachedLimit) get() (float64, error) {
	if l.checked.IsZero() || time.Since(l.checked) >= limitLifetime {
		l.checked = time.Now()
		var value float64
		if value, l.err = l.find(); l.err == nil {
			l.value = value
		}
	}
	if l.value == 0 {
		return math.Inf(1), l.err
	}
	return l.value, nil
}

// systemFiles returns the tree that holds proc and sys, or nil outside Linux.
func systemFiles() fs.FS {
	if runtime.GOOS != "linux" {
		return nil
	}
	return os.DirFS("/")
}

// readOptional returns a file's trimmed text. Which files exist depends on the
// kernel and the sandbox, so one that is absent or hidden reads as empty.
func readOptional(files fs.FS, name string) (string, error) {
	if files == nil {
		return "", nil
	}
	text, err := fs.ReadFile(files, name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// valueAfter returns the rest of the line that starts with key, or "".
func valueAfter(text, key string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// parseLimit reads a positive number from the named cgroup file. Each of the
// kernel's ways to say "no limit" gives +Inf.
func parseLimit(name, text string) (float64, error) {
	if text == "" || text == "max" || text == "-1" {
		return math.Inf(1), nil
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("/%s: %q is not a limit", name, text)
	}
	if n >= 1<<62 { // version 1 writes the largest int64, rounded down to a page
		return math.Inf(1), nil
	}
	return float64(n), nil
}

func (g *cgroup) readLimit(dir, file string) (float64, error) {
	name := path.Join(dir, file)
	text, err := readOptional(g.files, name)
	if err != nil {
		return 0, err
	}
	return parseLimit(name, text)
}

// least returns the tightest limit of the process's group and its ancestors.
func (g *cgroup) least(limitIn func(dir string) (float64, error)) (float64, error) {
	if err := g.locate(); err != nil {
		return 0, err
	}
	least := math.Inf(1)
	for _, dir := range g.dirs {
		limit, err := limitIn(dir)
		if err != nil {
			return 0, err
		}
		least = min(least, limit)
	}
	return least, nil
}

// coresIn returns one group's CPU quota over its period.
func (g *cgroup) coresIn(dir string) (float64, error) {
	var quota, period float64
	var quotaErr, periodErr error
	if g.v1 {
		quota, quotaErr = g.readLimit(dir, "cpu.cfs_quota_us")
		period, periodErr = g.readLimit(dir, "cpu.cfs_period_us")
	} else {
		name := path.Join(dir, "cpu.max")
		text, err := readOptional(g.files, name)
		if err != nil {
			return 0, err
		}
		quotaText, periodText, _ := strings.Cut(text, " ")
		quota, quotaErr = parseLimit(name, quotaText)
		period, periodErr = parseLimit(name, periodText)
	}
	switch err := errors.Join(quotaErr, periodErr); {
	case err != nil || math.IsInf(quota, 1):
		return quota, err
	case math.IsInf(period, 1):
		return 0, fmt.Errorf("/%s: CPU quota has no period", dir)
	}
	return quota / period, nil
}

// bytesIn returns one group's memory limit.
func (g *cgroup) bytesIn(dir string) (float64, error) {
	if !g.v1 {
		// Above memory.high the kernel stalls the process instead of killing it.
		high, highErr := g.readLimit(dir, "memory.high")
		hard, hardErr := g.readLimit(dir, "memory.max")
		return min(high, hard), errors.Join(highErr, hardErr)
	}
	own, err := g.readLimit(dir, "memory.limit_in_bytes")
	if err != nil || dir != g.dirs[0] {
		return own, err
	}
	// Version 1 also tells the limit of ancestors that the container cannot see.
	name := path.Join(dir, "memory.stat")
	stat, err := readOptional(g.files, name)
	if err != nil {
		return 0, err
	}
	inherited, err := parseLimit(name, valueAfter(stat, "hierarchical_memory_limit "))
	return min(own, inherited), err
}

// affinity returns how many CPUs the process may run on. runtime.NumCPU is
// only the last resort, since it never changes after the process starts.
func affinity(files fs.FS) (float64, error) {
	status, statusErr := readOptional(files, "proc/self/status")
	online, onlineErr := readOptional(files, "sys/devices/system/cpu/online")
	cpus := countCPUs(valueAfter(status, "Cpus_allowed_list:"))
	if cpus == 0 {
		cpus = runtime.NumCPU()
	}
	if n := countCPUs(online); n > 0 { // the mask may name CPUs that are not plugged in
		cpus = min(cpus, n)
	}
	return float64(cpus), errors.Join(statusErr, onlineErr)
}

// countCPUs counts a list such as "0-3,8". Anything else gives 0.
func countCPUs(list string) int {
	count := 0
	for span := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || last < first {
			return 0
		}
		count += last - first + 1
	}
	return count
}
