package sampler

import (
	"errors"
	"io/fs"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

const (
	unifiedMount = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	hybridMounts = `32 23 0:29 / /sys/fs/cgroup rw - tmpfs tmpfs rw,mode=755
33 32 0:30 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
34 32 0:31 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
35 32 0:32 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
36 32 0:33 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
`
	dockerMounts = `34 32 0:31 /docker/abc /sys/fs/cgroup/cpu ro master:9 - cgroup cgroup rw,cpu
35 32 0:32 /docker/abc /sys/fs/cgroup/memory ro master:10 - cgroup cgroup rw,memory
`
	hostCores = 64
)

// host returns a large machine's files. Names in groups are below /sys/fs/cgroup.
func host(membership, mounts string, groups map[string]string) fstest.MapFS {
	files := fstest.MapFS{
		"proc/self/cgroup":              {Data: []byte(membership + "\n")},
		"proc/self/mountinfo":           {Data: []byte(mounts)},
		"proc/self/status":              {Data: []byte("Name:\tshop\nCpus_allowed_list:\t0-127\n")},
		"sys/devices/system/cpu/online": {Data: []byte("0-63\n")},
	}
	for name, text := range groups {
		files["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return files
}

func container(cpuMax string) fstest.MapFS {
	return host("0::/", unifiedMount, map[string]string{"cpu.max": cpuMax})
}

func setProcs(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func setSoftLimit(t *testing.T, bytes int64) {
	before := debug.SetMemoryLimit(bytes)
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
}

func noTimeUsed() (time.Duration, error) { return 0, nil }

func wantCores(t *testing.T, cpu *CPU, want float64) {
	t.Helper()
	if r, err := cpu.Read(); err != nil || r.Cores != want {
		t.Errorf("Read = %+v, %v; want %v cores", r, err, want)
	}
}

func TestContainerLimits(t *testing.T) {
	setProcs(t, hostCores)
	setSoftLimit(t, math.MaxInt64)
	for _, c := range []struct {
		name, membership, mounts string
		groups                   map[string]string
		cores                    float64
		bytes                    uint64
	}{
		{"v2 in a namespace", "0::/", unifiedMount,
			map[string]string{"cpu.max": "50000 100000", "memory.max": "1000", "memory.high": "max"}, 0.5, 1000},
		{"v2 nested", "0::/pods/a:b/app", unifiedMount,
			map[string]string{"pods/a:b/app/cpu.max": "25000 20000", "pods/cpu.max": "800000 100000",
				"pods/a:b/app/memory.max": "1000", "pods/a:b/app/memory.high": "900"}, 1.25, 900},
		{"v2 with a tighter ancestor", "0::/pods/a/app", unifiedMount,
			map[string]string{"pods/a/app/cpu.max": "max 100000", "pods/a/cpu.max": "400000 100000", "pods/cpu.max": "125000 100000",
				"pods/a/app/memory.max": "2000", "pods/memory.max": "1000", "pods/b/memory.max": "10"}, 1.25, 1000},
		{"v2 unlimited", "0::/", unifiedMount,
			map[string]string{"cpu.max": "max 100000", "memory.max": "max"}, hostCores, 0},
		{"v2 outside its namespace", "0::/../other", unifiedMount,
			map[string]string{"cpu.max": "50000 100000", "other/memory.max": "1000"}, hostCores, 0},
		{"v2 mounted at a path with a space", "0::/a b", `30 23 0:26 /a\040b /sys/fs/cgroup/my\040own rw - cgroup2 none rw`,
			map[string]string{"my own/cpu.max": "50000 100000"}, 0.5, 0},
		{"v1 in Docker", "4:memory:/docker/abc\n1:cpu:/docker/abc", dockerMounts,
			map[string]string{"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000",
				"memory/memory.limit_in_bytes": "1000"}, 0.5, 1000},
		{"v1 with a hidden ancestor", "4:memory:/docker/abc", dockerMounts,
			map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712",
				"memory/memory.stat": "rss 5\nhierarchical_memory_limit 1000\nhierarchical_memsw_limit 2000"}, hostCores, 1000},
		{"v1 with another group mounted", "1:cpu:/docker/abcdef", dockerMounts,
			map[string]string{"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, hostCores, 0},
		{"v1 unlimited", "4:memory:/\n2:cpu,cpuacct:/", hybridMounts,
			map[string]string{"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000",
				"memory/memory.limit_in_bytes": "9223372036854771712"}, hostCores, 0},
		{"hybrid prefers v1", "0::/\n4:memory:/m\n3:cpuset:/x\n2:cpu,cpuacct:/a/b", hybridMounts,
			map[string]string{"cpu,cpuacct/a/b/cpu.cfs_quota_us": "-1", "unified/cpu.max": "10000 100000",
				"cpu,cpuacct/a/cpu.cfs_quota_us": "125000", "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
				"memory/m/memory.limit_in_bytes": "1000"}, 1.25, 1000},
		{"hybrid with CPU on v2", "4:memory:/\n3:cpuset:/\n0::/a", hybridMounts,
			map[string]string{"unified/a/cpu.max": "50000 100000", "memory/memory.limit_in_bytes": "1000"}, 0.5, 1000},
		{"no cgroups", "", "", nil, hostCores, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			files := host(c.membership, c.mounts, c.groups)
			var used time.Duration
			cpu := newCPU(files, func() (time.Duration, error) { return used, nil })
			wantCores(t, cpu, c.cores)
			used = time.Duration(c.cores * float64(time.Second))
			if r, err := cpu.Read(); err != nil || r.Since(CPUReading{}, time.Second) != 1 {
				t.Errorf("fully used, Read = %+v, %v", r, err)
			}
			if r, err := newMemory(files).Read(); err != nil || r.Limit != c.bytes {
				t.Errorf("memory = %+v, %v; want a limit of %d", r, err, c.bytes)
			}
		})
	}
}

func TestCoresIsTheLeastOfQuotaAffinityAndProcs(t *testing.T) {
	setProcs(t, 8)
	files := container("600000 100000")
	wantCores(t, newCPU(files, noTimeUsed), 6)

	files["proc/self/status"].Data = []byte("Cpus_allowed_list:\t0-1,4,8-9\n")
	cpu := newCPU(files, noTimeUsed)
	wantCores(t, cpu, 5)
	wantCores(t, newCPU(nil, noTimeUsed), float64(min(8, runtime.NumCPU())))

	setProcs(t, 3)
	wantCores(t, cpu, 3)
}

// flakyFiles fails every Open while err is set.
type flakyFiles struct {
	files fs.FS
	err   error
	opens int
}

func (f *flakyFiles) Open(name string) (fs.File, error) {
	f.opens++
	if f.err != nil {
		return nil, f.err
	}
	return f.files.Open(name)
}

func TestQuotaIsRereadNowAndThen(t *testing.T) {
	setProcs(t, 4)
	synctest.Test(t, func(t *testing.T) {
		machine := container("50000 100000")
		files := &flakyFiles{files: machine}
		cpu := newCPU(files, noTimeUsed)
		wantCores(t, cpu, 0.5)

		machine["sys/fs/cgroup/cpu.max"].Data = []byte("200000 100000")
		files.opens = 0
		time.Sleep(limitLifetime - 1)
		wantCores(t, cpu, 0.5)
		if files.opens != 0 {
			t.Errorf("opened %d files with the quota still fresh", files.opens)
		}
		time.Sleep(time.Nanosecond)
		wantCores(t, cpu, 2)

		files.err = errors.New("too many open files")
		time.Sleep(limitLifetime)
		wantCores(t, cpu, 2)

		files.err = nil
		machine["proc/self/cgroup"].Data = []byte("0::/moved")
		machine["sys/fs/cgroup/moved/cpu.max"] = &fstest.MapFile{Data: []byte("150000 100000")}
		time.Sleep(limitLifetime)
		wantCores(t, cpu, 1.5)
	})
}

func TestUnreadableLimitIsReported(t *testing.T) {
	for _, text := range []string{"lots", "0 100000", "50000 0", "50000", "-5 100000", "NaN 1"} {
		r, err := newCPU(container(text), noTimeUsed).Read()
		if err == nil || !strings.Contains(err.Error(), "/sys/fs/cgroup") || r.Cores != float64(runtime.GOMAXPROCS(0)) {
			t.Errorf("cpu.max of %q: Read = %+v, %v", text, r, err)
		}
	}
	setSoftLimit(t, 1<<40)
	r, err := newMemory(host("0::/", unifiedMount, map[string]string{"memory.max": "1G"})).Read()
	if err == nil || !strings.Contains(err.Error(), "memory.max") || r.Limit != 1<<40 {
		t.Errorf("memory = %+v, %v", r, err)
	}
}
