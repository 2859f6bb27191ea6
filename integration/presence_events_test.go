package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/bus"
)

func TestThePingIsAJobThatOnlyItsOwnerAndAdminsSee(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "web1", "db1")
	f.addUser("ann", "--allow", "web*:test.*")
	all := f.brine("events", "--out", "json", "salt/*")
	own := f.as("ann", "events", "--out", "json", "salt/*")
	all.awaitLog("Waiting for events")
	own.awaitLog("Waiting for events")
	f.run("db1", "test.echo", "theirs").record(0)
	run := f.as("ann", "run", "--out", "record", "--metadata", "{ticket: CHG-1}", "web1", "test.echo", "x")
	jid := run.record(0).JID
	all.awaitOutput(jid + "/done")
	own.awaitOutput(jid + "/done")
	if pings := strings.Count(all.stdout.String(), `"fun":"test.ping","fun_args"`); pings != 2 {
		t.Errorf("the admin saw %d answers", pings)
	}

	var events []bus.Event
	var tags []string
	for line := range strings.Lines(own.stdout.String()) {
		event := parse[bus.Event](t, line)
		events = append(events, event)
		tags = append(tags, event.Tag)
	}
	ping, _ := parse[bus.NewData](t, string(events[0].Data)).Metadata["ping_jid"].(string)
	want := []string{
		"salt/job/" + jid + "/new", "salt/job/" + ping + "/new", "salt/job/" + ping + "/ret/web1",
		"salt/batch/" + jid + "/start", "salt/job/" + jid + "/ret/web1", "salt/batch/" + jid + "/done",
	}
	if !slices.Equal(tags, want) {
		t.Fatalf("ann saw %v, want %v", tags, want)
	}
	began := parse[bus.NewData](t, string(events[1].Data))
	if began.JID != ping || began.Fun != "test.ping" || began.User != "ann" ||
		!slices.Equal(began.Minions, []string{"web1"}) {
		t.Errorf("the ping began with %s", events[1].Data)
	}
	answer := parse[bus.ReturnData](t, string(events[2].Data))
	if string(answer.Return) != "true" || !answer.Success ||
		answer.Metadata["batch_jid"] != jid || answer.Metadata["ticket"] != "CHG-1" {
		t.Errorf("the answer is %s", events[2].Data)
	}
	if stored := f.brine("jobs", "watch", jid, "--out", "raw").expect(0); strings.Contains(stored, "test.ping") {
		t.Errorf("the ping was stored:\n%s", stored)
	}
}

func TestRunShowsWhoMissesProbes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "a", "frozen")
	run := f.brine("run", "--out", "raw", "-t", "0.1", "--gather-job-timeout", "4", "--ping-timeout", "80",
		"*", "cmd.run", f.marked(f.held()))
	f.awaitMarks(2, 0)
	f.minions["frozen"].freeze()
	run.awaitLog("frozen: silent, missed 3 of 4 probes")
	run.awaitLog("frozen: timedout")
	f.minions["frozen"].thaw()
	f.release("all")
	events := run.expect(3)
	for _, want := range []string{`"answered":["a"`, `"frozen":1`, `"frozen":2`, `"frozen":3},"limit":4`} {
		if !strings.Contains(events, want) {
			t.Errorf("there is no %s in\n%s", want, events)
		}
	}
}
