package integration

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// An aptRoot is a root folder and a repository of the test's own, to which it confines the real apt and dpkg.
type aptRoot struct {
	*fleet
	index string
}

func newAptRoot(t *testing.T) *aptRoot {
	for _, tool := range []string{"apt-get", "dpkg-deb"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("%s is not installed, so apt is not tested", tool)
		}
	}
	a := &aptRoot{fleet: emptyFleet(t)}
	root := a.path("root")
	for _, dir := range []string{
		"../repo", "etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d", "var/log/apt",
		"var/lib/apt/lists/partial", "var/cache/apt/archives/partial", "var/lib/dpkg/updates", "var/lib/dpkg/info",
	} {
		must(t, os.MkdirAll(filepath.Join(root, dir), 0o750))
	}
	a.write("root/var/lib/dpkg/status", "")
	a.write("root/etc/apt/sources.list", "deb [trusted=yes] copy:"+a.path("repo")+" ./\n")
	config := a.write("apt.conf", fmt.Sprintf(`
Dir "%s"; Dir::State::status "%[1]s/var/lib/dpkg/status"; APT::Sandbox::User "root";
DPkg::Options { "--root=%[1]s"; "--log=%[1]s/var/log/dpkg.log"; "--force-not-root"; "--force-script-chrootless"; };`,
		root))
	a.env = []string{"DPKG_ROOT=" + root, "DPKG_ADMINDIR=" + root + "/var/lib/dpkg", "APT_CONFIG=" + config}
	a.startMaster("--auto-accept")
	a.start()
	return a
}

func (a *aptRoot) start() {
	a.startMinion("a", "--grains", a.write("grains", "os_family: Debian"))
	a.awaitUp("a")
}

// publish adds a package to the repository, with a script that runs as it is installed.
func (a *aptRoot) publish(name, version, postinst string) {
	dir := "build-" + name + version
	deb := name + "_" + version + ".deb"
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: Brine\nDescription: test\n",
		name, version)
	must(a.t, os.MkdirAll(a.path(dir, "DEBIAN"), 0o700))
	a.write(dir+"/DEBIAN/control", control)
	a.write(dir+"/"+name, version)
	for _, path := range []string{a.path(dir, "DEBIAN"), a.write(dir+"/DEBIAN/postinst", "#!/bin/sh\n"+postinst)} {
		must(a.t, os.Chmod(path, 0o755)) //nolint:gosec // dpkg-deb demands it.
	}
	start(a.t, exec.Command("dpkg-deb", "--root-owner-group", "--build", a.path(dir), a.path("repo", deb))).expect(0)
	data := a.read("repo/" + deb)
	a.index += fmt.Sprintf("%sFilename: %s\nSize: %d\nSHA256: %x\n\n", control, deb, len(data), sha256.Sum256(data))
	a.write("repo/Packages", a.index)
}

func (a *aptRoot) expect(run *process, code int, want string) {
	a.t.Helper()
	var got bytes.Buffer
	must(a.t, json.Compact(&got, run.record(code).Minions["a"].Return))
	if !strings.Contains(got.String(), want) {
		a.t.Fatalf("%v returned %s, want %s", run.cmd.Args[4:], &got, want)
	}
}

func TestApt(t *testing.T) {
	t.Parallel()
	a := newAptRoot(t)
	call := func(words string, code int, want string) {
		t.Helper()
		a.expect(a.run(append([]string{"a"}, strings.Fields(words)...)...), code, want)
	}
	a.publish("brine-one", "1.9", "")
	a.publish("brine-two", "1", "")
	a.publish("brine-broken", "1", "exit 1")
	call("pkg.refresh_db", 0, `Packages":true`)
	call("pkg.install brine-one brine-two", 0, `{"brine-one":{"old":"","new":"1.9"},"brine-two":{"old":"","new":"1"}}`)
	call("pkg.install brine-one", 0, `{}`)
	call("pkg.install brine.one", 1, `Unable to locate`)
	call("pkg.install brine-one-", 1, `not a package's name`)
	call("pkg.remove brine-two brine-absent", 0, `{"brine-two":{"old":"1","new":""}}`)
	call("pkg.remove brine-two", 0, `{}`)

	// The upgrade outlives the agent that began it, as one of Brine itself must.
	a.publish("brine-one", "1.10", fmt.Sprintf("echo start a >>%s; %s", a.path("marks"), a.held()))
	call("pkg.list_upgrades", 0, `{"brine-one":"1.10"}`)
	run := a.run("a", "pkg.upgrade")
	a.awaitMarks(1, 0)
	a.killMinion("a")
	a.release("all")
	a.start()
	a.expect(run, 0, `{"brine-one":{"old":"1.9","new":"1.10"}}`)
	if installed := string(a.read("root/brine-one")); installed != "1.10" {
		t.Errorf("the root folder has %s", installed)
	}

	call("pkg.install brine-one version=1.9", 0, `{"brine-one":{"old":"1.10","new":"1.9"}}`)
	call("pkg.version brine-one", 0, `"1.9"`)
	call("pkg.version brine-one brine-two", 0, `{"brine-one":"1.9","brine-two":""}`)
	call(`pkg.install pkgs=["brine-broken",{"brine-two":"1"}]`, 1,
		`{"changes":{"brine-two":{"old":"","new":"1"}},"errors":["dpkg: error`)
	call("pkg.remove brine-broken brine-two:all", 0,
		`{"brine-broken":{"old":"1","new":""},"brine-two":{"old":"1","new":""}}`)
	if _, err := os.Stat(a.path("root", "brine-broken")); err == nil {
		t.Error("the package whose install failed was not removed")
	}
	must(t, os.RemoveAll(a.path("repo")))
	call("pkg.upgrade", 1, `Failed to fetch`)
}
