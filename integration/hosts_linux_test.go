package integration

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

var hostsDir = flag.String("hosts", "",
	"the folder that testdata/hosts/prepare has filled, to run the tests on real hosts")

// A lan is containers that boot systemd, on a bridge that leads nowhere else. They share the folder /share.
type lan struct {
	t     testing.TB
	share string
	hosts map[string]*host
}

type host struct {
	*lan
	name, cgroup string
}

func needHosts(t *testing.T) {
	if *hostsDir == "" {
		skip(t, "the tests on real hosts, which need root; `task hosts` runs them")
	}
	t.Parallel()
}

func hostsFile(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", "hosts", name))
	must(t, err)
	return path
}

func cgroupRoot() string {
	var mounted unix.Statfs_t
	if unix.Statfs("/sys/fs/cgroup", &mounted) == nil && mounted.Type == unix.CGROUP2_SUPER_MAGIC {
		return "/sys/fs/cgroup"
	}
	return "/sys/fs/cgroup/unified"
}

// tethered starts a program that ends when its stdin closes, as it does with the test, however that ends.
func tethered(t testing.TB, argv ...string) *process {
	cmd := exec.Command(argv[0], argv[1:]...)
	stdin, err := cmd.StdinPipe()
	must(t, err)
	p := start(t, cmd)
	t.Cleanup(func() {
		must(t, stdin.Close())
		p.expect(0)
	})
	return p
}

// bootLAN returns once the hosts are up.
func bootLAN(t testing.TB, share string, names ...string) *lan {
	l := &lan{t: t, share: share, hosts: map[string]*host{}}
	address := func(i int) string { return fmt.Sprint("10.77.0.", 10+i) }
	known := "127.0.0.1 localhost\n"
	for i, name := range names {
		known += address(i) + " " + name + "\n"
	}
	l.write("hosts", known)
	must(t, os.Chmod(share, 0o755)) //nolint:gosec // The hosts have users of their own.
	must(t, os.CopyFS(filepath.Join(share, "tools"), os.DirFS(hostsFile(t, "tools"))))
	disks := t.TempDir()
	bridge := tethered(t, "unshare", "--net", "sh", "-ec", "ip link add br0 up type bridge; echo ready >&2; exec cat")
	bridge.awaitLog("ready")
	for i, name := range names {
		h := &host{l, name, filepath.Join(cgroupRoot(), fmt.Sprintf("brine-test-%d-%s", bridge.cmd.Process.Pid, name))}
		l.hosts[name] = h
		tethered(t, "unshare", "--mount", "--net", "--propagation", "private", hostsFile(t, "boot"),
			filepath.Join(*hostsDir, "image"), share, filepath.Join(disks, name), h.cgroup,
			fmt.Sprint(bridge.cmd.Process.Pid), name, address(i))
		t.Cleanup(h.logIfFailed)
	}
	for _, h := range l.hosts {
		h.await("systemctl is-system-running")
		h.expectContainer()
	}
	return l
}

func (l *lan) write(name, text string) {
	//nolint:gosec // The hosts have users of their own.
	must(l.t, os.WriteFile(filepath.Join(l.share, name), []byte(text), 0o644))
}

// offer puts the packages of a build, released or current, in the folder of that name.
func (l *lan) offer(build string) {
	must(l.t, os.CopyFS(filepath.Join(l.share, build), os.DirFS(filepath.Join(*hostsDir, build))))
}

func (h *host) command(script string) *exec.Cmd {
	cmd := exec.Command(hostsFile(h.t, "on"), script)
	cmd.Env = append(os.Environ(), "HOST_CGROUP="+h.cgroup)
	return cmd
}

// sh runs a script that must succeed, and returns its stdout.
func (h *host) sh(script string) string {
	h.t.Helper()
	var stderr strings.Builder
	cmd := h.command(script)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		h.t.Fatalf("on %s, %s: %v\n%s%s", h.name, script, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func (h *host) await(script string) {
	h.t.Helper()
	pause := time.Tick(200 * time.Millisecond)
	eventually(h.t, h.name+" passes "+script, func() bool {
		<-pause // Each try starts several processes.
		return h.command(script).Run() == nil
	})
}

// expectContainer stands between a mistake in the harness and a reboot of this machine.
func (h *host) expectContainer() {
	own, err := os.Readlink("/proc/self/ns/pid")
	must(h.t, err)
	got := h.sh("readlink /proc/self/ns/pid; systemd-detect-virt")
	if strings.Contains(got, own) || !strings.HasSuffix(got, "systemd-nspawn") {
		h.t.Fatalf("%s is no container: %s", h.name, got)
	}
}

func (h *host) logIfFailed() {
	if h.t.Failed() {
		log, _ := h.command("journalctl --no-pager --lines 25 --unit 'brine-*'").CombinedOutput() // It may be down.
		h.t.Logf("%s:\n%s", h.name, log)
	}
}

// manual returns the first shell lines under a heading of the operations manual, for this machine's architecture.
func manual(t testing.TB, heading string) string {
	text, err := os.ReadFile("../docs/operations.md")
	must(t, err)
	block := regexp.MustCompile("(?s)\n## " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(text)
	if block == nil {
		t.Fatalf("the manual has no lines under %q", heading)
	}
	return strings.ReplaceAll(string(block[1]), "amd64", runtime.GOARCH)
}

// enrol installs a build's minion by the manual's lines, and does not wait for it.
func (h *host) enrol(build, master, token, grains string) {
	h.t.Helper()
	lines := strings.NewReplacer("brine.example.com", master, "TOKEN", token).Replace(manual(h.t, "Enrol a fleet"))
	const enable = "systemctl enable"
	setGrains := "echo '" + grains + "' >/etc/brine/grains.yaml\n" +
		"echo 'grains: /etc/brine/grains.yaml' >>/etc/brine/minion.yaml\n"
	h.sh("cd " + build + "\n" + strings.Replace(lines, enable, setGrains+enable, 1))
}

type hostKey struct{}

// TestHostScripts gives each script a host of its own, h, with a master and a minion installed as the manual says.
// The script's folder is /share there, and the programs in testdata/hosts/tools are on its PATH. A script has:
//
//	exec on COMMAND      run a shell command on the host
//	exec brine ARG...    run the host's CLI
//	exits CODE CMD...    run one of those, which must exit with CODE
//	await COMMAND        repeat a shell command on the host until it succeeds, also across a reboot
func TestHostScripts(t *testing.T) {
	needHosts(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/hosts", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			l := bootLAN(t, env.WorkDir, "h")
			l.offer("current")
			h := l.hosts["h"]
			h.sh("cd current\n" + manual(t, "Install"))
			h.enrol("current", "localhost", h.sh("brine keys token"), "{}")
			h.await("brine run h test.ping")
			env.Values[hostKey{}] = h
			env.Setenv("HOST_CGROUP", h.cgroup)
			env.Setenv("PATH", hostsFile(t, "")+":"+os.Getenv("PATH"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits,
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(hostKey{}).(*host).await(args[0])
			},
		},
	})
}
