package integration

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func (f *fleet) expectAudit(want string, flags ...string) {
	f.t.Helper()
	var got []string
	for line := range strings.Lines(f.brine(append([]string{"audit"}, flags...)...).expect(0)) {
		e := parse[bus.AuditEntry](f.t, line)
		words := strings.Fields(fmt.Sprint(e.User, " ", e.Action, " ", e.Name, " ", e.Refused))
		got = append(got, strings.Join(words, " "))
	}
	if strings.Join(got, ", ") != want {
		f.t.Errorf("audit %v has\n%s\nand not\n%s", flags, strings.Join(got, ", "), want)
	}
}

func TestAuditTrailOutlivesACrash(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1")
	f.addUser("ann", "--allow", "web*:test.*")
	jid := strings.TrimSpace(f.as("ann", "run", "--async", "--not-before", "1h", "web1", "test.ping").expect(0))
	f.as("ann", "run", "web1", "cmd.run", "true").expect(77)
	f.brine("jobs", "cancel", jid).expect(0)
	f.brine("keys", "delete", "web1").expect(0)
	f.brine("users", "remove", "ann").expect(0)
	f.master.kill()
	f.startMaster()
	f.expectAudit("ann run, ann run forbidden", "--user", "ann", "--newer-than", "1h")
	f.expectAudit("admin users.add ann, admin jobs.cancel, admin keys.delete web1, admin users.remove ann",
		"--user", "admin")
	f.expectAudit("_fleet keys.accept web1", "--action", "keys.accept")
	f.expectAudit("ann run, admin jobs.cancel", "--jid", jid)
	f.expectAudit("ann run forbidden", "--refused")
}

func TestSecretIsFoundNowhere(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery-staple"
	f := emptyFleet(t)
	f.startMaster("--auto-accept", "--log-level", "debug")
	f.startMinion("a", "--log-level", "debug")
	f.awaitUp("a")
	withSecret := func(args ...string) *process {
		cmd := f.command("brine", append(args, "--secret", "PASSWORD")...)
		cmd.Env = append(cmd.Env, "PASSWORD="+secret)
		return start(t, cmd)
	}
	const show = `echo "${#PASSWORD} $PASSWORD"; echo "$PASSWORD" >&2`
	seen := []*process{f.master, f.minions["a"]}
	expectMasked := func(p *process, code int) {
		t.Helper()
		seen = append(seen, p)
		if !strings.Contains(p.expect(code), "28 [secret]") {
			t.Errorf("it shows %s", &p.stdout)
		}
	}

	// The first job is dispatched by a master that has only the journal to go by.
	submitted := withSecret("run", "--async", "--not-before", "1s", "a", "cmd.run", show+"; exit 1")
	jid := strings.TrimSpace(submitted.expect(0))
	f.master.kill()
	f.startMaster()
	events := f.brine("events")
	events.awaitLog("Waiting for events")
	expectMasked(f.brine("jobs", "watch", jid), 1)
	expectMasked(f.brine("jobs", "retry", jid), 1)
	expectMasked(withSecret("run", "--stream", "a", "cmd.run", show), 0)
	definition := fmt.Sprintf("{name: app, steps: {s: {tgt: a, fun: cmd.run, arg: [%q], undo: {fun: test.ping}}}}",
		show)
	flow := f.write("flow.yaml", definition)
	applied := withSecret("flow", "apply", flow, "--out", "record").record(0)
	expectMasked(f.brine("jobs", "show", applied.Steps["s"].JID), 0)
	events.awaitOutput(applied.Steps["s"].JID + "/ret/a")
	f.brine("flow", "destroy", "app").expect(64)
	withSecret("flow", "destroy", "app").expect(0)
	audit := f.brine("audit")
	audit.expect(0)

	places := map[string][]byte{}
	for i, p := range append(seen, f.master, events, audit) {
		places[fmt.Sprint(i, p.cmd.Args)] = []byte(p.stdout.String() + p.stderr.String())
	}
	f.minions["a"].stop()
	f.master.stop()
	must(t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			places[path], err = os.ReadFile(path) //nolint:gosec // The folder is the test's own.
		}
		return err
	}))
	stored := false
	for place, data := range places {
		stored = stored || strings.HasPrefix(place, f.path("master")) && bytes.Contains(data, []byte("${#PASSWORD}"))
		for shift := range 3 { // Base64 has three ways to write it.
			encoded := base64.StdEncoding.AppendEncode(nil, []byte(secret[shift:shift+21]))
			if bytes.Contains(data, []byte(secret)) || bytes.Contains(data, encoded) {
				t.Errorf("the secret is in %s", place)
			}
		}
	}
	if !stored {
		t.Error("the command is not found in the master's folder either, so the search proves nothing")
	}
}
