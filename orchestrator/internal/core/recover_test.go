package core

import (
	"errors"
	"strings"
	"testing"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

func TestJobWithADamagedLogStartsNothingMoreAndStillEnds(t *testing.T) {
	for _, damage := range []string{"not JSON", `{"kind": "unheard of"}`, `{"kind": "ended", "seq": 9}`} {
		b := newBench(t, roomy(), unpinged(batch.Spec{Batch: "1"}, "a", "b"))
		b.journal = append(b.journal, journal.Write{Subject: joblog.LogSubject(b.jid), Data: []byte(damage + "\n")})

		b.Core = recoverWith(t, b.now, b.journal, roomy(), allPresent{})
		b.hear(bus.KindReturn, bus.Report{State: bus.StateFinished, Result: &bus.Result{Return: []byte("1")}}, "a")

		record := b.Jobs.Summary(b.jid)
		if record.Status != batch.StatusError || record.ReasonCode != batch.ReasonInternalError {
			t.Errorf("after %q the job is %s: %s", damage, record.Status, record.Reason)
		}
		if counts := record.Counts.String(); counts != "1 ok, 1 skipped" {
			t.Errorf("after %q the job has %s", damage, counts)
		}
		if last := b.events[len(b.events)-1]; last.ID != b.jid+"/done" {
			t.Errorf("after %q the last event is %s", damage, last.ID)
		}
	}
}

func TestCallWhoseSecretsCannotBeReadFailsUnsent(t *testing.T) {
	for want, unseal := range map[string]func([]byte) (map[string]string, error){
		"the seal is broken": func([]byte) (map[string]string, error) { return nil, errors.New("the seal is broken") },
		"PASSWORD":           func([]byte) (map[string]string, error) { return map[string]string{"OTHER": "x"}, nil },
	} {
		opts := roomy()
		opts.Unseal = unseal
		b := newBench(t, opts, unpinged(batch.Spec{Secrets: []string{"PASSWORD"}}, "a", "b"))

		if len(b.orders) > 0 {
			t.Errorf("the minions were sent %+v", b.orders)
		}
		if record := b.Jobs.Summary(b.jid); record.Status != batch.StatusError || record.Counts.String() != "2 failed" {
			t.Errorf("the job is %s, with %s", record.Status, record.Counts)
		}
		if got := b.returnOf("a"); !strings.Contains(got, "the call was not sent") || !strings.Contains(got, want) {
			t.Errorf("the return is %s, and does not name %q", got, want)
		}
	}
}

// returnOf returns what a minion's return event says.
func (b *bench) returnOf(id string) string {
	for _, event := range b.events {
		var data bus.ReturnData
		if event.ID == b.jid+"/ret/"+id && bus.Decode(event.Data, &data) == nil {
			return string(data.Return)
		}
	}
	return ""
}
