package api

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/why"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A logOf is the log of any job.
type logOf []joblog.Entry

func (l logOf) Read(context.Context, string, uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for _, e := range l {
			if !yield(journal.Record{Data: wire.Encode(e)}, nil) {
				return
			}
		}
	}
}

func entry(kind batch.ChangeKind, outcome batch.Outcome, ids string) joblog.Entry {
	return joblog.Entry{Change: batch.Change{Kind: kind, Outcome: outcome, Minions: strings.Fields(ids)}}
}

func member(id string, grains []byte) *fleet.Member {
	return &fleet.Member{ID: id, Facts: fleet.Facts{Grains: grains}, Decoded: func() (decoded map[string]any) {
		_ = bus.Decode(grains, &decoded) // They are then unknown.
		return decoded
	}}
}

func TestOnlyMinionsThatRanAndAreKnownAreCompared(t *testing.T) {
	const targets = "ok failed timedout late idle running down held skipped pending deleted"
	job := joblog.Submission{Plan: batch.Plan{
		Targets: strings.Fields(targets + " outside"),
		Calls:   []batch.Call{{Fun: "cmd.run", OnlyIf: "needed"}},
	}}
	late := entry(batch.Late, batch.TimedOut, "late")
	late.Attempt = 1
	late.Result = new(bus.Result)
	turns, err := job.ReadTurns(t.Context(), logOf{
		entry(batch.Started, "", targets),
		entry(batch.Dispatched, "", "ok failed timedout late idle running deleted"),
		entry(batch.Advanced, batch.OK, "ok"),
		entry(batch.Advanced, batch.Skipped, "idle"),
		entry(batch.Returned, batch.OK, "ok idle"),
		entry(batch.Returned, batch.Failed, "failed deleted"),
		entry(batch.Ended, batch.TimedOut, "timedout late"),
		late,
		entry(batch.Ended, batch.Down, "down"),
		entry(batch.Ended, batch.Held, "held"),
		entry(batch.Ended, batch.Skipped, "skipped"),
	})
	if err != nil {
		t.Fatal(err)
	}
	var members fleet.Members
	for _, id := range slices.Sorted(slices.Values(job.Plan.Targets)) {
		if id != "deleted" {
			members = append(members, member(id, []byte("{}")))
		}
	}
	q := inquiry{user: access.Admin}
	q.takeTurns(turns)
	q.describeMinions(members, time.Now().Add(time.Hour))
	got := map[why.Fate][]string{}
	for _, m := range q.Minions {
		got[m.Fate] = append(got[m.Fate], m.ID)
	}
	for fate, want := range map[why.Fate]string{
		why.Success: "ok late",
		why.Failure: "failed timedout",
		why.Pending: "skipped pending",
		why.Aside:   "idle running down held deleted",
	} {
		if strings.Join(got[fate], " ") != want {
			t.Errorf("got %v, want %s", got[fate], want)
		}
	}
	if len(q.notices) != 5 {
		t.Errorf("the notices are %q", q.notices)
	}
}

func TestGrainsThatAreTooLargeAreLeftOutForAll(t *testing.T) {
	q := inquiry{user: access.Admin}
	q.takeTurns([]joblog.Turn{{ID: "a", Outcome: batch.Failed}, {ID: "b", Outcome: batch.Failed}})
	members := fleet.Members{member("a", []byte("{}")), member("b", make([]byte, maxGrainBytes))}
	q.describeMinions(members, time.Now().Add(time.Hour))
	for _, m := range q.Minions {
		if m.Grains != nil || m.Fate != why.Failure {
			t.Errorf("got %+v", m)
		}
	}
	if len(q.notices) != 1 || !strings.Contains(q.notices[0], "cut short") {
		t.Errorf("the notices are %q", q.notices)
	}
}

// BenchmarkWhy reads the log and the grains of 10,000 minions, and explains the job.
func BenchmarkWhy(b *testing.B) {
	job := joblog.Submission{Plan: batch.Plan{Calls: []batch.Call{{Fun: "cmd.run"}}}}
	var members fleet.Members
	var log logOf
	for i := range 10000 {
		id := fmt.Sprint("m", i)
		packages := map[string]string{}
		var flags []string
		for n := range 75 {
			packages[fmt.Sprint("package", n)] = fmt.Sprint("1.", i/(n+2)%5)
			flags = append(flags, fmt.Sprint("flag", n, "-", i/(n+2)%2))
		}
		grains := map[string]any{"id": id, "kernel": i % 97, "packages": packages, "flags": flags}
		members = append(members, member(id, wire.Encode(grains)))
		job.Plan.Targets = append(job.Plan.Targets, id)
		outcome := batch.OK
		if i%97 == 5 || i%1009 == 0 {
			outcome = batch.Failed
		}
		log = append(log, entry(batch.Dispatched, "", id), entry(batch.Returned, outcome, id))
	}
	for b.Loop() {
		turns, err := job.ReadTurns(b.Context(), log)
		q := inquiry{user: access.Admin}
		q.takeTurns(turns)
		q.describeMinions(members, time.Now().Add(grainTime))
		reply := why.Explain(q.Evidence)
		if err != nil || len(reply.Findings) == 0 || reply.Findings[0].Exclude != "G@kernel:5" {
			b.Fatal(err, q.notices, reply)
		}
	}
}
