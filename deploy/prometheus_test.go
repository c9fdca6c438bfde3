package deploy_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need finds a program, or ends the test.
func need(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("SPILLWAY_TEST_MONITORING") != "real" {
		t.Skipf("needs %s on PATH; source .ci/monitoring to get it", name)
	}
	check(t, err)
	return path
}

// eventually waits, long enough for a busy machine, until try succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// prometheusServer is a real Prometheus on loopback that scrapes one target
// every second.
type prometheusServer struct {
	addr    string
	started time.Time
}

func startPrometheus(t *testing.T, program, target string) prometheusServer {
	dir := t.TempDir()
	config := fmt.Sprintf("global: {scrape_interval: 1s}\nscrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]\n", target)
	check(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, free.Close())
	p := prometheusServer{free.Addr().String(), time.Now()}

	cmd := exec.Command(program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+p.addr, "--log.level=warn")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited already
		_ = cmd.Wait()
	})
	eventually(t, func() error { return p.shows("up", 1) })
	return p
}

// values returns every finite value of a query since the server started.
func (p prometheusServer) values(query string) ([]float64, error) {
	response, err := http.PostForm("http://"+p.addr+"/api/v1/query_range", url.Values{
		"query": {query}, "step": {"1"},
		"start": {p.started.Format(time.RFC3339)}, "end": {time.Now().Format(time.RFC3339)},
	})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct {
			Result []struct{ Values [][2]json.RawMessage }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return nil, fmt.Errorf("%s: %s: %w", query, response.Status, err)
	}
	var values []float64
	for _, series := range reply.Data.Result {
		for _, sample := range series.Values {
			text, _ := strconv.Unquote(string(sample[1]))
			if v, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(v) && !math.IsInf(v, 0) {
				values = append(values, v)
			}
		}
	}
	if len(values) == 0 {
		return nil, fmt.Errorf("no data for %s %s", query, reply.Error)
	}
	return values, nil
}

// shows checks the latest value of a query for one series.
func (p prometheusServer) shows(query string, want int64) error {
	values, err := p.values(query)
	if err == nil && values[len(values)-1] != float64(want) {
		err = fmt.Errorf("%s = %v, want %d", query, values[len(values)-1], want)
	}
	return err
}

func TestAlertRulesPassPromtool(t *testing.T) {
	promtool := need(t, "promtool")
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
