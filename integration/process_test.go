package integration

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing test ever uses it up.
const patience = 90 * time.Second

var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "brine-bin-")
	if err != nil {
		panic(err)
	}
	// The tests mostly wait for timers and elections, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	// Under nohup the commands would inherit that a hang-up is ignored. A handler is not inherited.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	m.Run()
	reportSkips()
	_ = os.RemoveAll(binDir)
}

// build compiles the commands, with the race detector if the tests have it.
var build = sync.OnceValue(func() error {
	// Listing the sources makes Go's test cache depend on them.
	for _, dir := range []string{"batch", "bus", "cmd", "minion", "orchestrator"} {
		err := filepath.WalkDir("../"+dir, func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	cmd := exec.Command("go", "build", "-o", binDir, "../cmd/...")
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		cmd.Args = slices.Insert(cmd.Args, 2, "-race")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for a condition.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// tempDir returns a folder for processes to work in. A command outlives its minion, and may write there
// while the folder is being removed, so the removal is repeated until it succeeds.
func tempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		eventually(t, dir+" is removed", func() bool { return os.RemoveAll(dir) == nil })
	})
	return dir
}

// A process is killed when its test ends.
type process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr buffer
	exited         chan struct{}
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// environment keeps a program from this machine's own settings. Stand-ins for its programs go in home's bin.
func environment(home string) []string {
	return []string{
		"PATH=" + home + "/bin:" + binDir + ":" + os.Getenv("PATH"),
		"HOME=" + home,
		"TMPDIR=" + home,
		"BRINE_CONFIG=" + os.DevNull,
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
		"TERM=xterm",
		"XDG_CONFIG_HOME=" + home + "/.config",
	}
}

func start(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
		cmd.Stderr = &p.stderr
	}
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Its exit code says it all.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		complained := strings.Contains(log, `"level":"error"`) || strings.Contains(log, `"level":"warn"`)
		worthShowing := complained || filepath.Base(cmd.Path) != "brine-minion"
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "\ngoroutine ") {
			t.Errorf("%v crashed:\n%s", cmd.Args, log)
		} else if t.Failed() && worthShowing {
			t.Logf("%.200v:\n%s", cmd.Args, log[max(len(log)-3000, 0):])
		}
	})
	return p
}

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

// freeze stops the process, and returns once it has stopped.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	eventually(p.t, "it is frozen", func() bool {
		state, _ := exec.Command("ps", "-o", "stat=", "-p", fmt.Sprint(p.cmd.Process.Pid)).Output()
		return bytes.Contains(state, []byte("T"))
	})
}

func (p *process) thaw() { p.signal(syscall.SIGCONT) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// stop ends a daemon as a service manager would.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.expect(0)
}

// expect waits for the process to exit with a code, and returns its stdout.
func (p *process) expect(code int) string {
	p.t.Helper()
	if got := p.wait(); got != code {
		p.t.Fatalf("%.200v: exit code %d, want %d\n%.2000s", p.cmd.Args, got, code, p.stdout.String())
	}
	return p.stdout.String()
}

func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(2 * patience):
		p.t.Fatalf("%.200v did not exit", p.cmd.Args)
	}
	return p.cmd.ProcessState.ExitCode()
}

// awaitLog waits for text on stderr.
func (p *process) awaitLog(text string) {
	p.t.Helper()
	what := fmt.Sprintf("%.80v logs %q", p.cmd.Args, text)
	eventually(p.t, what, func() bool { return strings.Contains(p.stderr.String(), text) })
}
