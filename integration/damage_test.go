package integration

import (
	"bytes"
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// blocks returns the files in which a master's folder has the messages of a stream, oldest first.
func (f *fleet) blocks(folder, stream string) []string {
	paths, err := filepath.Glob(f.path(folder, "store", "jetstream", "STORE", "streams", stream, "msgs", "*.blk"))
	must(f.t, err)
	slices.SortFunc(paths, batch.CompareIDs)
	return paths
}

// alter changes a file in place.
func alter(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

// flipAt returns a change that flips a bit in the first occurrence of a text.
func flipAt(text string) func([]byte) []byte {
	return func(data []byte) []byte {
		data[bytes.Index(data, []byte(text))] ^= 1
		return data
	}
}

// awaitLossRefused starts the master, and returns the flag that its refusal names.
func (f *fleet) awaitLossRefused() []string {
	f.t.Helper()
	master := f.maintain("--data-dir", "master", "--listen", f.address)
	master.awaitLog("lost writes")
	status := f.brine("status")
	status.expect(69)
	flag := regexp.MustCompile(`restore a backup .* (--accept-loss) (\d+)`).FindStringSubmatch(status.stderr.String())
	if flag == nil {
		f.t.Fatalf("the status names no way out: %s", status.stderr.String())
	}
	f.maintain("backup", "rolled-back.gz", "--data-dir", "master").expect(1)
	master.kill()
	return flag[1:]
}

func TestLoneMasterThatHasLostWritesServesOnlyWhenTold(t *testing.T) {
	t.Parallel()
	const firstLost = `"action":"jobs.cancel"`
	for name, damage := range map[string]func([]byte) []byte{
		"a flipped bit": flipAt(firstLost),
		"a truncation":  func(data []byte) []byte { return bytes.Split(data, []byte(firstLost))[0] },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, "a", "gone")
			f.addUser("eve", "--role", "admin")
			submitted := f.brine("run", "--async", "--not-before", "3", "a", "cmd.run", f.marked("true"))
			jid := strings.TrimSpace(submitted.expect(0))
			_, err := f.client.Cancel(t.Context(), jid) // A CLI might not start before the job does.
			must(t, err)
			f.brine("users", "remove", "eve").expect(0)
			f.killMinion("gone")
			f.brine("keys", "delete", "gone").expect(0)
			f.awaitSavedKey("master", "a", true)
			f.awaitSavedKey("master", "gone", false)
			f.master.kill()
			alter(t, f.blocks("master", "JOURNAL")[0], damage)

			before := snapshot(t, f.path("master"))
			verify := f.maintain("verify", "--data-dir", "master")
			verify.expect(1)
			verify.awaitLog("has lost writes")
			if snapshot(t, f.path("master")) != before {
				t.Error("verify has changed the folder")
			}
			f.awaitLossRefused()
			accept := f.awaitLossRefused() // The first start has cut the file short, and that hides nothing.

			f.startMaster(accept...)
			f.awaitJob("the job is paused", func(r *bus.Record) bool { return r.ReasonCode == batch.ReasonRestored })
			f.as("eve", "status").expect(77)
			f.brine("run", "--preview-target", "gone").expect(2)
			f.awaitUp("a")
			expectCounts(t, f.run("a", "test.ping").record(0), "1 ok")
			f.expectStarted("")
			if trail := f.brine("audit", "--action", "accept-loss").expect(0); !strings.Contains(trail, "user eve") {
				t.Errorf("the audit trail has:\n%s", trail)
			}

			// The flag that is left in place accepts no second loss.
			f.master.kill()
			alter(t, f.blocks("master", "JOURNAL")[0], flipAt(`"fun":"test.ping"`))
			f.maintain(append(accept, "--data-dir", "master", "--listen", f.address)...).awaitLog("has lost writes")
		})
	}
}

func TestMasterThatCannotTellWhatItHasLostSaysSo(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	upload := []string{"--file", f.write("f", strings.Repeat("x", 300<<10)), "a", "cp.get_file", "f", f.path("copy")}
	f.run(upload...).record(0)
	for len(f.blocks("master", "RETURNS")) < 2 {
		f.run("a", "cmd.run", printing(4<<20)).record(0)
	}
	f.run(upload...).record(0) // The file's label now stands apart from its chunks.
	f.master.stop()
	alter(t, f.blocks("master", "RETURNS")[0], flipAt("xxxx"))
	alter(t, f.path("master", "keys.json"), func([]byte) []byte { return nil })
	alter(t, f.path("master", "watermark"), flipMiddle)
	f.awaitLossRefused()
	must(t, os.Remove(f.path("master", "watermark")))
	f.maintain("verify", "--data-dir", "master").expect(1)

	f.startMaster(f.awaitLossRefused()...)
	f.awaitStatus("it warns of the keys", func(s bus.Status) bool {
		return strings.Contains(strings.Join(s.Warnings, ""), "may be back")
	})
	f.awaitUp("a")
	f.run(upload...).record(0)
}

func TestDamageInTheMiddleOfAStoreIsFoundAfterACleanStop(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	for len(f.blocks("master", "JOURNAL")) < 2 || len(f.blocks("master", "RETURNS")) < 2 {
		f.run("a", "cmd.run", printing(4<<20)).record(0)
		for range 10 {
			f.run("a", "cmd.run", printing(250<<10)).record(0)
		}
	}
	f.master.stop()
	f.maintain("verify", "--data-dir", "master").expect(0)
	f.copyFolder("master", "intact")
	for _, stream := range []string{"JOURNAL", "RETURNS"} {
		for _, damage := range []func([]byte) []byte{flipAt("xxxx"), func([]byte) []byte { return nil }} {
			f.copyFolder("intact", "master")
			alter(t, f.blocks("master", stream)[0], damage)
			f.awaitLossRefused()
		}
	}
}

func TestTornLastWriteIsNoDamage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	job := f.run("a", "test.ping").record(0)
	f.master.kill()
	alter(t, f.blocks("master", "JOURNAL")[0], func(data []byte) []byte { return append(data, data[:40]...) })
	f.maintain("verify", "--data-dir", "master").expect(0)
	f.startMaster()
	f.brine("jobs", "show", job.JID).expect(0)
}

func TestVerifyReadsBackupsAndMembers(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "a")
	c.run("--file", c.write("f", randomText(300<<10)), "a", "cp.get_file", "f", c.path("copy")).record(0)
	c.run("a", "cmd.run", largeOutput).record(0)
	c.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	leader := c.awaitLeader()
	running := c.maintain("verify", "--data-dir", leader)
	running.expect(1)
	running.awaitLog("a master is running")
	c.masters[leader].stop()
	const want = "is intact (minions: 1, users: 1, jobs: 2, named workflows: 0, files: 1)"
	for _, args := range [][]string{{"verify", "backup.gz"}, {"verify", "--data-dir", leader}} {
		if got := c.maintain(args...).expect(0); !strings.Contains(got, want) {
			t.Errorf("%v printed %q", args, got)
		}
	}
	c.copyFolder(leader, "intact")
	for _, stream := range []string{"JOURNAL", "RETURNS"} {
		c.copyFolder("intact", leader)
		alter(t, c.blocks(leader, stream)[0], flipMiddle)
		damaged := c.maintain("verify", "--data-dir", leader)
		damaged.expect(1)
		damaged.awaitLog("cannot be read")
	}
	alter(t, c.path("backup.gz"), flipMiddle)
	c.maintain("verify", "backup.gz").expect(1)
}

func TestVerifyFindsWhatARunbookWouldLack(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.setSecret("WORD", "sesame")
	f.write("script", "#!/bin/sh")
	f.apply("{kind: runbook, name: r, job: {tgt: a, fun: cmd.script, arg: [script], stored_secrets: WORD}}")
	f.maintain("backup", "backup.gz", "--data-dir", "master").expect(0)
	f.maintain("verify", "backup.gz").expect(0)

	lines := unzip(t, f.read("backup.gz"))
	lines = regexp.MustCompile(`\{"chunk":"file\..*\n`).ReplaceAllString(lines, "")
	garbled := base64.StdEncoding.EncodeToString([]byte(`{"name": "WORD", "sealed": "AAAA"}`))
	lines = regexp.MustCompile(`("subject":"secret.WORD","data":")[^"]*`).ReplaceAllString(lines, "${1}"+garbled)
	verify := f.maintain("verify", f.write("damaged.gz", zipped(t, lines)))
	verify.expect(1)
	verify.awaitLog("a job or a runbook needs it")
	verify.awaitLog("stored secret WORD")
}

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

// eachDamage damages each file of a stopped daemon's folder in each way, one at a time, and calls check.
func (f *fleet) eachDamage(folder string, check func(what string)) {
	f.copyFolder(folder, "intact")
	must(f.t, fs.WalkDir(os.DirFS(f.path("intact")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || len(f.read("intact/"+name)) == 0 {
			return err
		}
		for how, damage := range map[string]func([]byte) []byte{
			"a flipped bit": flipMiddle,
			"a truncation":  func(data []byte) []byte { return data[:len(data)/2] },
			"zeros":         func(data []byte) []byte { return make([]byte, len(data)) },
		} {
			f.copyFolder("intact", folder)
			alter(f.t, f.path(folder, name), damage)
			check(name + " with " + how)
		}
		return nil
	}))
}

// hasRemedy reports whether a daemon's last words name a cause, and then what to do.
func hasRemedy(p *process) bool {
	return regexp.MustCompile(`(?m)^brine-\w+: .+; .+$|"(error|message)":"[^"]+; `).MatchString(p.stderr.String())
}

func TestEveryFileOfAMasterMayBeDamaged(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	job := f.run("a", "cmd.run", largeOutput).record(0)
	good := f.writeProfile("good.json", f.profile())
	f.minions["a"].kill()
	f.master.stop()
	f.eachDamage("master", func(what string) {
		master := f.maintain("--data-dir", "master", "--listen", f.address)
		defer master.kill()
		serves := func() bool { return strings.Contains(master.stderr.String(), `"leading"`) }
		eventually(t, "the master serves or refuses "+what, func() bool { return serves() || hasRemedy(master) })
		if !serves() {
			return
		}
		back := f.brine("jobs", "show", job.JID, "--out", "json", "--profile", good).record(0)
		if !bytes.Equal(back.Minions["a"].Return, job.Minions["a"].Return) {
			t.Errorf("after %s a return differs", what)
		}
	})
}

func TestEveryFileOfAMinionMayBeDamaged(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a")
	f.run("a", "cmd.run", largeOutput).record(0)
	f.run("a", "grains.setval", "rack", "r1").record(0)
	f.minions["a"].stop()
	f.eachDamage("a", func(what string) {
		minion := f.startMinion("a")
		defer f.killMinion("a")
		isUp := func() bool { return slices.Contains(f.up(), "a") }
		eventually(t, "the minion serves or refuses "+what, func() bool { return isUp() || hasRemedy(minion) })
		if isUp() {
			expectCounts(t, f.run("a", "cmd.run", "true").record(0), "1 ok")
		}
	})
}
