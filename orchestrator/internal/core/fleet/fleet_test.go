package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/journal"
)

type bench struct {
	*testing.T
	*Fleet
	now       time.Time
	stored    map[string]journal.Record
	connected map[string]bool // By agent.
}

func newBench(t *testing.T, autoAccept bool) *bench {
	b := &bench{T: t, now: time.Unix(1e9, 0), stored: map[string]journal.Record{}, connected: map[string]bool{}}
	b.Fleet = New(Options{AutoAccept: autoAccept, Grace: 30 * time.Second, Masters: func() int { return 1 },
		Connected: func(_, agent string) bool { return b.connected[agent] }}, new(effects.Turn))
	return b
}

// restart replaces the fleet with one that is loaded from what it has stored.
func (b *bench) restart() {
	b.Step(b.now)
	for _, w := range b.turn.Writes {
		b.stored[w.Subject] = journal.Record{Subject: w.Subject, Data: w.Data}
	}
	b.Fleet, b.now = New(b.opts, new(effects.Turn)), b.now.Add(time.Second)
	if err := b.Load(slices.Collect(maps.Values(b.stored))); err != nil {
		b.Fatal(err)
	}
	b.Expect(b.now)
}

func (b *bench) ask(key, id, token string, want bus.KeyState) {
	b.Helper()
	b.restart()
	if got, reason := b.enrol(b.now, Way{}, key, bus.Enrolment{ID: id, Token: token}); got != want {
		b.Fatalf("%s as %s is %s (%s), want %s", key, id, got, reason, want)
	}
}

func (b *bench) token(secret string) {
	b.now = b.now.Add(time.Second)
	if err := b.AddToken(b.now, secret, b.now.Add(time.Hour), 9, bus.TokenTerms{}); err != nil {
		b.Fatal(err)
	}
}

func (b *bench) remove(id string) {
	keys, _ := b.Keys(b.now, bus.KeysRequest{Match: id})
	b.now = b.now.Add(time.Second)
	for _, key := range keys {
		b.Change(b.now, "admin", key, bus.KeyDeleted)
	}
}

func TestTokenOutranksAPendingKeyButNotAnAcceptedOne(t *testing.T) {
	b := newBench(t, false)
	b.token("secret")
	b.ask("squatter", "a", "", bus.KeyPending)
	b.ask("real", "a", "", bus.KeyDenied)
	b.ask("real", "a", "secret", bus.KeyAccepted)
	b.ask("squatter", "a", "secret", bus.KeyDenied)
	b.ask("real", "b", "secret", bus.KeyDenied)
	for i := range 100 {
		b.ask(fmt.Sprint("key", i), "a", "", bus.KeyDenied)
	}
	if keys, _ := b.Keys(b.now, bus.KeysRequest{}); len(keys) != 1+maxDenied || b.Pending() != 0 {
		t.Errorf("%d are pending of %v", b.Pending(), keys)
	}
	for _, record := range b.stored {
		if strings.Contains(record.Subject+string(record.Data), "secret") {
			t.Errorf("the token is stored in %s", record.Subject)
		}
	}
}

func TestDeletedKeyComesBackOnlyByAFreshDecision(t *testing.T) {
	b := newBench(t, true)
	b.token("old")
	b.ask("key", "a", "old", bus.KeyAccepted)
	b.Heard(b.now, "a", bus.Report{Agent: "X", Hello: &bus.Hello{Grains: json.RawMessage(`{"role": "db"}`)}})
	b.remove("a")
	b.ask("key", "a", "old", bus.KeyPending)
	b.ask("key", "a", "", bus.KeyPending)
	b.token("new")
	b.ask("key", "a", "new", bus.KeyAccepted)
	b.restart()
	if b.Members().Grains("a") != nil {
		t.Error("its grains outlived its key")
	}
}

func TestPresence(t *testing.T) {
	b := newBench(t, true)
	expect := func(agent string, want batch.Presence) {
		t.Helper()
		if got := b.Presence(b.now, "a", agent); got != want {
			t.Errorf("agent %q is %d, want %d", agent, got, want)
		}
	}
	hear := func(agent string) {
		b.now, b.connected[agent] = b.now.Add(time.Millisecond), true
		b.Heard(b.now, "a", bus.Report{Agent: agent, Clock: time.Hour})
	}
	expect("", batch.Absent)
	b.ask("key", "a", "", bus.KeyAccepted)
	expect("", batch.Expected)
	hear("X")
	expect("", batch.Present)
	b.connected["X"] = false
	expect("", batch.Absent)

	b.restart()
	expect("", batch.Expected)
	hear("Y")
	expect("", batch.Present)
	expect("X", batch.Expected)
	b.now = b.now.Add(b.opts.Grace)
	expect("X", batch.Absent)
	b.Expect(b.now) // It has had its grace.
	expect("X", batch.Absent)
	expect("Y", batch.Expected)

	// After a reboot the old connection lingers. It is a conflict only if it speaks again.
	hear("Z")
	if b.Agent("a") != "Z" || b.Describe(b.Members()[0]).Conflict {
		t.Error("a dead connection counts")
	}
	hear("Y")
	if !b.Describe(b.Members()[0]).Conflict {
		t.Error("two live agents are no conflict")
	}
	if got := b.Clock("a", "Y", b.now.Add(1000*time.Second)); got != time.Hour+999*time.Second {
		t.Errorf("its clock will read %s", got)
	}
}

func TestManyClonesDoNotKeepEachOtherTalking(t *testing.T) {
	b := newBench(t, true)
	b.ask("K", "a", "", bus.KeyAccepted)
	pings := func(hello *bus.Hello) (n int) {
		b.turn.Sends = nil
		for i := range maxAgents + 1 {
			b.Heard(b.now, "a", bus.Report{Agent: fmt.Sprint(i), Hello: hello})
		}
		for _, send := range b.turn.Sends {
			if send.Message.(bus.Order).Kind == bus.KindPing {
				n++
			}
		}
		return n
	}
	first := pings(nil)
	again := pings(nil)
	hellos := pings(&bus.Hello{Grains: []byte("{}")})
	if first != maxAgents-1 || again != 0 || hellos != maxAgents+1 {
		t.Errorf("their first answers prompt %d pings, later ones %d, and hellos %d", first, again, hellos)
	}
	b.turn.Sends = nil
	b.Heard(b.now, "a", bus.Report{Agent: "new"})
	b.Heard(b.now, "a", bus.Report{Agent: "new", Hello: &bus.Hello{Grains: []byte("{}")}})
	if order := b.turn.Sends[0].Message.(bus.Order); order.Kind != bus.KindPing {
		t.Errorf("a hello that is not a clone's first report prompts %+v, and no ping", order)
	}
}

func TestGrainThatStallsARegexLeavesOutOnlyItsMinion(t *testing.T) {
	regex, err := target.Parse(`role:(?!db)([a-z]+-?)+$`, target.Options{Type: "grain_pcre"})
	if err != nil {
		t.Fatal(err)
	}
	slow := strings.Repeat("a", 99) + "_"
	ids, notices, err := Members{
		new(Fleet).newMember("a", Facts{Grains: json.RawMessage(`{"role": "web"}`)}, keys{}),
		new(Fleet).newMember("b", Facts{Grains: json.RawMessage(`{"role": "` + slow + `"}`)}, keys{}),
	}.Resolve(t.Context(), Query{Target: regex})
	if got := fmt.Sprint(ids, notices, err); got != "[a] [left out because the regex takes too long on them: b] <nil>" {
		t.Error(got)
	}
}

func TestMinionThatAFilterCannotJudgeIsLeftOut(t *testing.T) {
	parse := func(text string) *target.Target {
		parsed, err := target.Parse(text, target.Options{Type: "compound"})
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	members := Members{
		new(Fleet).newMember("a", Facts{Grains: json.RawMessage(`{"env": "prod"}`)}, keys{}),
		new(Fleet).newMember("b", Facts{Grains: json.RawMessage(`{"env": "dev"}`)}, keys{}),
		new(Fleet).newMember("c", Facts{}, keys{}),
	}
	for _, q := range []Query{
		{Target: parse("*"), Limits: []Filter{{Target: parse("not G@env:dev")}}},
		{Target: parse("L@a,b,c"), Excludes: []Filter{{Target: parse("G@env:dev")}}},
	} {
		ids, notices, err := members.Resolve(t.Context(), q)
		got := fmt.Sprint(ids, notices, err)
		if got != "[a] [left out because their grains are not known yet: c] <nil>" {
			t.Error(got)
		}
	}
}

func TestDeletedKeysAndDeadTokensLeaveNoRecord(t *testing.T) {
	b := newBench(t, false)
	b.token("secret")
	b.ask("key", "gone", "secret", bus.KeyAccepted)
	b.ask("other", "kept", "secret", bus.KeyAccepted)
	b.remove("gone")
	sweep := func() {
		b.restart()
		for range 3 {
			b.Expire(b.now, b.now)
			b.Step(b.now)
			for _, subject := range b.TakeDeleted() {
				isPurged := func(w journal.Write) bool { return w.Subject == subject }
				b.turn.Writes = slices.DeleteFunc(b.turn.Writes, isPurged)
				delete(b.stored, subject)
			}
		}
		b.restart()
	}
	sweep()
	if _, stays := b.stored["fleet.keys.gone"]; !stays {
		t.Error("the key is forgotten while its old token could let it back in")
	}
	b.now = b.now.Add(time.Hour)
	sweep()
	if left := slices.Sorted(maps.Keys(b.stored)); !slices.Equal(left, []string{"fleet.keys.kept"}) {
		t.Errorf("these are left: %v", left)
	}
}
