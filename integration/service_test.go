package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// listenAsSystemd gives the fleet's next commands a NOTIFY_SOCKET. The function that it returns waits for READY=1.
func (f *fleet) listenAsSystemd() (awaitReady func()) {
	dir, err := os.MkdirTemp("", "notify") // A test's own folder may be too long for a socket.
	must(f.t, err)
	path := filepath.Join(dir, "socket")
	socket, err := net.ListenPacket("unixgram", path)
	must(f.t, err)
	f.t.Cleanup(func() {
		_ = socket.Close()
		_ = os.RemoveAll(dir)
	})
	f.env = append(f.env, "NOTIFY_SOCKET="+path)
	return func() {
		f.t.Helper()
		must(f.t, socket.SetReadDeadline(time.Now().Add(patience)))
		message := make([]byte, 100)
		n, _, err := socket.ReadFrom(message)
		if string(message[:n]) != "READY=1" {
			f.t.Fatalf("systemd heard %q, %v; want READY=1", message[:n], err)
		}
	}
}

func TestLoneMasterIsReadyOnceItServes(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	awaitReady := f.listenAsSystemd()
	flags := []string{"--data-dir", "master", "--listen", f.address}
	master := f.maintain(flags...)
	awaitReady()
	f.profile()
	f.brine("status").expect(0)

	// A fault that it keeps retrying does not hold up `systemctl start`.
	master.stop()
	must(t, os.RemoveAll(f.path("master", "store")))
	f.maintain(flags...)
	awaitReady()
	f.brine("status").expect(69)
}

func TestClusterMemberIsReadyWithoutItsPeers(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	awaitReady := f.listenAsSystemd()
	f.maintain("keygen", "cluster.pem").expect(0)
	f.maintain("--data-dir", "master", "--listen", f.address,
		"--cluster-key", "cluster.pem", "--cluster-listen", freeAddress(), "--peers", freeAddress()+","+freeAddress())
	awaitReady()
	f.profile()
}

func TestMinionIsReadyWhileItsMasterIsAwayOrItsKeyPending(t *testing.T) {
	t.Parallel()
	f := emptyFleet(t)
	awaitReady := f.listenAsSystemd()
	f.startMinion("a")
	awaitReady()

	f.startMaster()
	awaitReady()
	f.startMinion("b").awaitLog("key pending")
	awaitReady()
}

func TestDaemonsOutliveAHangupAndTheReaderOfTheirLog(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	for _, daemon := range []*process{f.master, f.minions["a"]} {
		daemon.signal(syscall.SIGPIPE)
		daemon.signal(syscall.SIGHUP)
		daemon.awaitLog("SIGHUP changes nothing")
	}
	expectCounts(t, f.run("a", "test.ping").record(0), "1 ok")
	f.master.stop()
	f.minions["a"].stop()

	reader, unread, err := os.Pipe()
	must(t, err)
	defer unread.Close()
	must(t, reader.Close())
	master := f.command("brine-master", "--data-dir", "master", "--listen", f.address)
	minion := f.command("brine-minion", "--data-dir", "a", "--master", f.address, "--id", "a")
	master.Stdout = unread
	master.Stderr = unread
	minion.Stdout = unread
	minion.Stderr = unread
	daemons := []*process{start(t, master), start(t, minion)}
	f.awaitUp("a")
	expectCounts(t, f.run("a", "test.ping").record(0), "1 ok")
	for _, daemon := range daemons {
		daemon.stop()
	}
}

func TestCheckConfigJudgesBesideARunningDaemonAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.maintain("keygen", "other.pem").expect(0)
	f.write("grains.yaml", "role: [web")
	cluster := "cluster_listen: ':1'\npeers: ['127.0.0.1:2', '127.0.0.1:3']\ncluster_key: "
	for _, c := range []struct {
		program, folder, config string
		code                    int
		says                    string
	}{
		{"brine-master", "master", "listen: " + f.address, 0, "The config in checked.yaml is valid."},
		{"brine-master", "new", cluster + "other.pem", 0, "is valid"},
		{"brine-master", "new", "lisen: ':1'", 64, `checked.yaml:1: unknown key "lisen"`},
		{"brine-master", "new", "listen: here", 64, "not an address to listen on"},
		{"brine-master", "new", "log_level: loud", 64, "log_level"},
		{"brine-master", "new", "{http: ':1', http_cert: no.pem, http_key: no.pem}", 64, "http_cert and http_key"},
		{"brine-master", "new", cluster + "no.pem", 64, "no.pem"},
		{"brine-master", "master", cluster + "other.pem", 64, "other.pem is not the secret in master"},
		{"brine-master", "master", cluster + "master/secret.pem", 64, "is that of a lone master"},
		{"brine-minion", "a", "master: " + f.address, 0, "The config in checked.yaml is valid."},
		{"brine-minion", "new", "master: " + f.address, 0, "is valid"},
		{"brine-minion", "a", "mastr: " + f.address, 64, `checked.yaml:1: unknown key "mastr"`},
		{"brine-master", "grains.yaml", "", 64, "data_dir: grains.yaml can be neither used nor made"},
		{
			"brine-minion",
			"grains.yaml/new",
			"master: " + f.address,
			64,
			"data_dir: grains.yaml/new can be neither used nor made",
		},
		{"brine-minion", "a", "id: a", 64, "no master is named"},
		{"brine-minion", "a", "grains: grains.yaml\nmaster: " + f.address, 64, "grains.yaml"},
	} {
		f.write("checked.yaml", c.config)
		before := snapshot(t, f.path("a"))
		p := start(t, f.command(c.program, "--check-config", "--config", "checked.yaml", "--data-dir", c.folder))
		if said := p.expect(c.code) + p.stderr.String(); !strings.Contains(said, c.says) {
			t.Errorf("of %q, %s says %q; want %q", c.config, c.program, said, c.says)
		}
		if _, err := os.Stat(f.path("new")); err == nil || snapshot(t, f.path("a")) != before {
			t.Fatalf("checking %q wrote to a data folder", c.config)
		}
	}
	f.maintain("--check-config", "backup", "backup.gz", "--data-dir", "master").expect(64)
	expectCounts(t, f.run("a", "test.ping").record(0), "1 ok")
}

// callsLogged returns what a minion has logged of a job.
func callsLogged(minion *process, jid string) (lines []string) {
	for line := range strings.Lines(minion.stderr.String()) {
		entry := parse[struct {
			JID, Message, Fun, User, Outcome string
			Retcode                          int
		}](minion.t, line)
		if entry.JID == jid {
			lines = append(lines, fmt.Sprintf("%s: %s by %s [%s %d]",
				entry.Message, entry.Fun, entry.User, entry.Outcome, entry.Retcode))
		}
	}
	return lines
}

func TestMinionLogsWhoAskedForEachCallAndHowItEnded(t *testing.T) {
	t.Parallel()
	f, boot := newRebooter(t)
	first := f.minions["a"]
	ping := f.run("a", "test.ping").record(0)
	failed := f.run("a", "cmd.run", "exit 7").record(1)
	rebooting := f.run("a", "system.reboot")
	f.awaitMarks(1, 0)
	f.killMinion("a")
	f.write("boot", "second")
	boot()
	reboot := rebooting.record(0)
	second := f.minions["a"]
	second.stop()

	for _, c := range []struct {
		minion *process
		jid    string
		want   []string
	}{
		{first, ping.JID, []string{"call started: test.ping by admin [ 0]", "call ended: test.ping by admin [ok 0]"}},
		{first, failed.JID, []string{"call started: cmd.run by admin [ 0]", "call ended: cmd.run by admin [failed 7]"}},
		{first, reboot.JID, []string{
			"call started: system.reboot by admin [ 0]",
			"starting the reboot command: system.reboot by admin [ 0]",
		}},
		{second, reboot.JID, []string{
			"call resumed: system.reboot by admin [ 0]",
			"call ended: system.reboot by admin [ok 0]",
		}},
	} {
		if got := callsLogged(c.minion, c.jid); !slices.Equal(got, c.want) {
			t.Errorf("it logged %q, want %q", got, c.want)
		}
	}
}

func TestMinionLogsNoRebootThatItDoesNotStart(t *testing.T) {
	t.Parallel()
	f, _ := newRebooter(t)
	f.standIn("dpkg-query", "") // No package is newer than the boot.
	asked := f.run("a", "system.reboot_required")
	if code := asked.wait(); code != 0 || string(asked.record(0).Minions["a"].Return) != "false" {
		t.Skipf("this machine requires a reboot, or cannot tell: %s", asked.record(code).Minions["a"].Return)
	}
	jid := f.run("a", "system.reboot", "if_required=true").record(0).JID
	f.minions["a"].stop()
	want := []string{"call started: system.reboot by admin [ 0]", "call ended: system.reboot by admin [ok 0]"}
	if got := callsLogged(f.minions["a"], jid); !slices.Equal(got, want) {
		t.Errorf("it logged %q, want %q", got, want)
	}
}
