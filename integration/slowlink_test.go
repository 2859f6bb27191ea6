package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/bus"
)

const (
	kbit = 1e3
	mbit = 1e6
)

// behind starts minions that share one link to the master.
func (f *fleet) behind(ids ...string) *proxy {
	link := f.newProxy()
	for _, id := range ids {
		f.startMinion(id, "--master", link.address)
	}
	f.awaitUp(ids...)
	return link
}

// profileBehind returns the flag of a CLI that has a link of its own to the master.
func (f *fleet) profileBehind() (*proxy, string) {
	link := f.newProxy()
	profile := f.profile()
	profile.Masters = []string{link.address}
	return link, "--profile=" + f.writeProfile("far.json", profile)
}

// expectCarried checks that a wire has carried some bulk about once, with little beside it.
func expectCarried(t *testing.T, w *wire, before, bulk int) {
	t.Helper()
	const beside = 24 << 10 // A handshake, and a job's events.
	if got := w.bytes() - before; got < bulk || got > bulk*115/100+beside {
		t.Errorf("the link has carried %d bytes for %d", got, bulk)
	}
}

func (f *fleet) expectFile(name, want string) {
	f.t.Helper()
	if got := f.read(name); string(got) != want {
		f.t.Errorf("%s has %d bytes, and not the %d that were sent", name, len(got), len(want))
	}
}

// printing returns a command that prints so many bytes.
func printing(size int) string { return fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x`, size) }

func TestMinionsThatShareASlowLinkGetAFileAndNoneIsWrittenOff(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	ids := names(4)
	link := f.behind(ids...)
	link.slow(1*mbit, 20*time.Millisecond)
	content := randomText(400 << 10)
	before := link.fromMaster.bytes()
	// The transfer takes four times as long as these let a minion be silent.
	run := f.run("-t", "0.5", "--gather-job-timeout", "3", "--file", f.write("f", content),
		"*", "cp.get_file", "f", f.path("copy"))
	run.awaitLog("Transfers with 4 minions: ")
	expectCounts(t, f.run("*", "test.ping").record(0), "4 ok")
	expectCounts(t, run.record(0), "4 ok")
	f.expectFile("copy", content)
	expectCarried(t, &link.fromMaster, before, len(ids)*len(content))
}

func TestReturnsComeOverASlowLinkAboutOnce(t *testing.T) {
	t.Parallel()
	for size, minions := range map[int]int{300 << 10: 1, 15 << 10: 12} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			link := f.behind(names(minions)...)
			link.slow(256*kbit, 50*time.Millisecond)
			before := link.toMaster.bytes()
			record := f.run("-t", "1", "*", "cmd.run", printing(size)).record(0)
			for id, m := range record.Minions {
				if parse[string](t, string(m.Return)) != strings.Repeat("x", size) {
					t.Errorf("%s returned %d bytes", id, len(m.Return))
				}
			}
			expectCarried(t, &link.toMaster, before, minions*size)
		})
	}
}

func TestCLIOnASlowLinkUploadsAndDownloads(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	link, far := f.profileBehind()
	link.slow(512*kbit, 50*time.Millisecond)
	content := randomText(400 << 10)
	upload := f.run(far, "--file", f.write("f", content), "a", "cp.get_file", "f", f.path("copy"))
	upload.record(0)
	upload.awaitLog("Uploading: ")
	f.expectFile("copy", content)
	expectCarried(t, &link.toMaster, 0, len(content))

	before := link.fromMaster.bytes()
	download := f.run(far, "a", "cmd.run", printing(len(content)))
	if got := download.record(0).Minions["a"].Return; len(got) != len(content)+2 {
		t.Errorf("the return has %d bytes", len(got))
	}
	download.awaitLog("Downloading a return: ")
	expectCarried(t, &link.fromMaster, before, len(content))
}

// The reply takes longer than a request's first timeout, and than the client lets a connection be silent.
func TestLargeReplyComesOverASlowLinkOnce(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "b")
	const size = 200 << 10
	job := f.run("*", "cmd.run", printing(size)).record(0)
	link, far := f.profileBehind()
	link.slow(256*kbit, 0)
	expectCounts(t, f.brine("jobs", "show", job.JID, far, "--out", "json").record(0), "2 ok")
	expectCarried(t, &link.fromMaster, 0, 2*size)
}

func TestTransfersGoOnWhereTheyWereCutShort(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.retryQuickly()
	minionLink := f.behind("a")
	cliLink, far := f.profileBehind()
	content := randomText(4 << 20)
	// halfWay slows a link, lets half of the content pass, and has cut end what is sending or receiving it.
	halfWay := func(link *proxy, w *wire, begin, cut func()) (before int) {
		before = w.bytes()
		link.slow(8*mbit, 0)
		begin()
		eventually(t, "most has passed", func() bool { return w.bytes()-before > len(content)*3/4 })
		cut()
		link.slow(0, 0)
		return before
	}
	expectResumed := func(what string, w *wire, before int) {
		t.Helper()
		if got := w.bytes() - before; got > len(content)*3/2 {
			t.Errorf("the %s has taken %d bytes for %d", what, got, len(content))
		}
	}

	var run *process
	args := []string{far, "--file", f.write("f", content), "-t", "1", "a", "cp.get_file", "f", f.path("copy")}
	begin := func() { run = f.run(args...) }
	uploaded := halfWay(cliLink, &cliLink.toMaster, begin, func() { run.kill() })
	downloaded := halfWay(minionLink, &minionLink.fromMaster, begin, func() {
		f.minions["a"].kill()
		f.startMinion("a", "--master", minionLink.address)
	})
	run.record(0)
	f.expectFile("copy", content)
	expectResumed("upload", &cliLink.toMaster, uploaded)
	expectResumed("download", &minionLink.fromMaster, downloaded)

	begin = func() { run = f.run("a", "cmd.run", printing(len(content))) }
	returned := halfWay(minionLink, &minionLink.toMaster, begin, func() {
		f.master.kill()
		f.startMaster()
	})
	if got := run.record(0).Minions["a"].Return; string(got) != `"`+strings.Repeat("x", len(content))+`"` {
		t.Errorf("the return has %d bytes", len(got))
	}
	expectResumed("return", &minionLink.toMaster, returned)
}

// A call that only reads is not in the ledger, so the next agent makes it again.
func TestReturnThatIsResumedIsNeverOfTwoRuns(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	const packages = 80000 // So many that their end is not on its way yet when the agent is killed.
	f.standIn("dpkg-query", fmt.Sprintf(`seq -f "installed package-%%06g amd64 $(cat %s) 1" %d`, f.path("v"), packages))
	f.write("v", "1.0")
	link := f.behind("a")
	link.slow(2*mbit, 0)
	run := f.run("-t", "0.5", "a", "pkg.list_pkgs")
	eventually(t, "a chunk is stored", func() bool { return link.toMaster.bytes() > bus.ChunkSize*3/2 })
	f.minions["a"].kill()
	f.write("v", "2.0")
	link.slow(0, 0)
	f.startMinion("a")
	got := string(run.record(0).Minions["a"].Return)
	if n := strings.Count(got, `"2.0"`); n != packages {
		t.Errorf("%d packages are of the second run", n)
	}
}

// BenchmarkTransfer times whole commands over slow links. Its yardstick is the time that the link needs for the bytes.
func BenchmarkTransfer(b *testing.B) {
	const ms = time.Millisecond
	for _, c := range []struct {
		what          string
		minions, size int
		bitsPerSecond float64
		roundTrip     time.Duration
	}{
		{"file", 1, 1 << 20, 256 * kbit, 100 * ms},
		{"file", 4, 1 << 20, 1 * mbit, 20 * ms},
		{"file", 40, 2 << 20, 10 * mbit, 20 * ms},
		{"file", 1, 50e6, 100 * mbit, 100 * ms},
		{"return", 4, 1 << 20, 1 * mbit, 20 * ms},
		{"upload", 1, 2 << 20, 1 * mbit, 20 * ms},
		{"download", 1, 2 << 20, 1 * mbit, 20 * ms},
	} {
		name := fmt.Sprintf("%s/%dx%dKiB/%.0fkbit/%s", c.what, c.minions, c.size>>10, c.bitsPerSecond/kbit, c.roundTrip)
		b.Run(name, func(b *testing.B) {
			f := newFleet(b)
			link := f.behind(names(c.minions)...)
			cliLink, far := f.profileBehind()
			file := f.write("f", randomText(c.size))
			args := []string{far, "--file", file, "*", "cp.get_file", "f", f.path("copy")}
			if c.what == "return" || c.what == "download" {
				args = []string{far, "*", "cmd.run", printing(c.size)}
			}
			if c.what == "file" { // Only its way to the minions is timed, and not the master's check of the upload.
				f.run(far, "--file", file, "m001", "cp.get_file", "f", f.path("first")).record(0)
			}
			if c.what == "upload" || c.what == "download" {
				link = cliLink
			}
			link.slow(c.bitsPerSecond, c.roundTrip)
			began := time.Now()
			f.run(args...).record(0)
			took := time.Since(began).Seconds()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took, "s")
			b.ReportMetric(took/(float64(c.minions*c.size)*8/c.bitsPerSecond), "x-link")
		})
	}
}
