package admin_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// patience is generous because test machines are often busy.
const patience = 90 * time.Second

// browser drives one tab of headless Chromium over the DevTools protocol, which
// it speaks on two pipes as JSON messages that end in a zero byte.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	session  string
	lastID   int
	// problems holds uncaught exceptions and breaches of the security policy.
	problems []string
}

type params map[string]any

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openBrowser(t *testing.T, url string) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if os.Getenv("SPILLWAY_TEST_MONITORING") != "real" && (err != nil || runtime.GOOS == "windows") {
		t.Skip("needs chromium on PATH, and Unix; source .ci/monitoring to get it")
	}
	check(t, err)
	// Not t.TempDir, which fails the test if a child of Chromium is still writing.
	profile, err := os.MkdirTemp("", "spillway-chromium")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+profile,
		"--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	defer theirReplies.Close()
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	check(t, cmd.Start())
	t.Cleanup(func() {
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		commands.Close() // which ends it
		replies.Close()
		_ = cmd.Wait()
	})

	b := &browser{t: t, commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", params{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.call(domain+".enable", params{})
	}
	b.call("Emulation.setDeviceMetricsOverride", params{"width": 1440, "height": 1120, "deviceScaleFactor": 1, "mobile": false})
	b.call("Page.navigate", params{"url": url})
	return b
}

// result has the fields of every reply that the tests read.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value json.RawMessage }
	ExceptionDetails    json.RawMessage
}

func (b *browser) send(method string, p params) int {
	b.lastID++
	message := params{"id": b.lastID, "method": method, "params": p}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	text, err := json.Marshal(message)
	check(b.t, err)
	_, err = b.commands.Write(append(text, 0))
	check(b.t, err)
	return b.lastID
}

func (b *browser) call(method string, p params) result {
	b.t.Helper()
	id := b.send(method, p)
	check(b.t, b.replies.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.reader.ReadBytes(0)
		check(b.t, err)
		var m struct {
			ID     int
			Method string
			Params struct{ Entry struct{ Source string } }
			Result result
			Error  json.RawMessage
		}
		check(b.t, json.Unmarshal(text[:len(text)-1], &m))
		switch {
		case m.Method == "Page.javascriptDialogOpening":
			b.send("Page.handleJavaScriptDialog", params{"accept": true})
		case m.Method == "Runtime.exceptionThrown" || m.Params.Entry.Source == "security":
			b.problems = append(b.problems, string(text))
		case m.ID == id && m.Error != nil:
			b.t.Fatalf("%s: %s", method, m.Error)
		case m.ID == id:
			return m.Result
		}
	}
}

func (b *browser) evaluate(script string) result {
	b.t.Helper()
	return b.call("Runtime.evaluate", params{"expression": script, "returnByValue": true})
}

func (b *browser) run(script string) {
	b.t.Helper()
	if r := b.evaluate(script); r.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", script, r.ExceptionDetails)
	}
}

// await waits until a JavaScript condition holds.
func (b *browser) await(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); string(b.evaluate(condition).Result.Value) != "true"; {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nproblems: %q\npage: %s", condition, b.problems, b.evaluate("document.body.innerText").Result.Value)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// awaitText waits until the element with that id shows text.
func (b *browser) awaitText(id, text string) {
	b.t.Helper()
	quoted, err := json.Marshal(text)
	check(b.t, err)
	b.await(`(e => e.checkVisibility() && e.innerText.includes(` + string(quoted) + `))(document.getElementById("` + id + `"))`)
}
