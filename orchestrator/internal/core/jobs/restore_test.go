package jobs

import (
	"context"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/journal"
)

var roomy = Options{Options: queue.Options{Places: 100, Aging: time.Minute}, Length: 100}

type allPresent struct{}

func (allPresent) Presence(time.Time, string, string) batch.Presence { return batch.Present }
func (allPresent) Agent(string) string                               { return "X" }
func (allPresent) Clock(string, string, time.Time) time.Duration     { return 0 }

func (allPresent) Select(string) []string  { return flowMinions }
func (allPresent) HasKey(string) bool      { return false }
func (allPresent) Expel(time.Time, string) {}

func (allPresent) User(time.Time, string) (access.User, error) { return access.Admin, nil }

type records []journal.Write

func (r records) Read(_ context.Context, subject string, _ uint64) iter.Seq2[journal.Record, error] {
	return func(yield func(journal.Record, error) bool) {
		for _, w := range r {
			if strings.HasPrefix(w.Subject, strings.TrimSuffix(subject, ">")) && !yield(journal.Record{Subject: w.Subject, Data: w.Data}, nil) {
				return
			}
		}
	}
}

func (r records) ReadAll(ctx context.Context, filter string, _ uint64, keep func(string) bool) (all []journal.Record, err error) {
	for record, failed := range r.Read(ctx, filter, 0) {
		if keep(record.Subject) {
			all, err = append(all, record), failed
		}
	}
	return all, err
}

func (r records) Subjects(_ context.Context, filter string) (subjects []string, _ error) {
	for _, w := range r {
		if strings.HasPrefix(w.Subject, strings.TrimSuffix(filter, ">")) {
			subjects = append(subjects, w.Subject)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(subjects))), nil
}

func TestJobWithADamagedLogStartsNothingMoreAndStillEnds(t *testing.T) {
	for _, damage := range []string{"not JSON\n", `{"kind": "unheard of"}` + "\n", `{"kind": "ended", "seq": 9}` + "\n"} {
		var first, second effects.Turn
		now := time.Unix(1e9, 0)
		plan, _ := batch.Spec{}.Plan([]string{"a", "b"}, batch.Tuning{}, 1)
		plan.Window, plan.PingTimeout = "1", 0
		board := New(roomy, allPresent{}, &first)
		jid, _ := board.Submit(now, RequestOf("", "", nil), Submission{Plan: plan})
		board.Step(now)

		board = New(roomy, allPresent{}, &second)
		board.load([]string{first.Writes[0].Subject})
		job, err := board.Rebuild(t.Context(), now, append(records(first.Writes), journal.Write{Subject: LogSubject(jid), Data: []byte(damage)}), jid)
		if err != nil {
			t.Fatal(err)
		}
		board.Restore(now, job)
		board.Report(now, Report{Minion: "a", Kind: bus.KindReturn, Report: bus.Report{
			Execution: bus.Execution{JID: jid}, Agent: "X", State: bus.StateFinished, Result: &bus.Result{Return: []byte("1")},
		}})
		board.Step(now)
		record, _ := board.Summary(jid)
		if last := second.Events[len(second.Events)-1]; last.ID != jid+"/done" || record.Status != batch.StatusError ||
			!strings.HasPrefix(record.Reason, "internal error") || record.Counts.String() != "1 ok, 1 skipped" {
			t.Errorf("after %q the last event is %s, of %+v", damage, last.ID, record)
		}
	}
}
