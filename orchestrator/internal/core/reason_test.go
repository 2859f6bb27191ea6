package core

import (
	"testing"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
)

func TestBatchHasTheCodeOfWhatHappenedToIt(t *testing.T) {
	finish := func(retcode int, ids ...string) func(*bench) {
		return func(b *bench) {
			for _, id := range ids {
				result := &bus.Result{Retcode: retcode, Return: []byte("null")}
				b.hear(bus.KindReturn, bus.Report{State: bus.StateFinished, Result: result}, id)
			}
		}
	}
	steer := func(how func(*jobs.Table, time.Time, string, string) error) func(*bench) {
		return func(b *bench) {
			if err := how(b.Jobs, b.now, b.jid, "for any reason"); err != nil {
				t.Fatal(err)
			}
			finish(0, "a")(b)
		}
	}
	canary := []batch.Size{"1"}
	for want, c := range map[batch.ReasonCode]struct {
		rules batch.Rules
		story func(*bench)
	}{
		"all_ok":         {story: finish(0, "a", "b")},
		"not_all_ok":     {story: finish(1, "a", "b")},
		"max_failures":   {batch.Rules{MaxFailures: "0"}, finish(1, "a")},
		"canary_failed":  {batch.Rules{Canary: canary}, finish(1, "a")},
		"needs_approval": {batch.Rules{Canary: canary, Approve: true}, finish(0, "a")},
		"hold_failed":    {batch.Rules{HoldFailed: true}, finish(1, "a")},
		"paused":         {story: steer((*jobs.Table).Pause)},
		"canceled":       {story: steer((*jobs.Table).Cancel)},
		"killed":         {story: steer((*jobs.Table).Kill)},
		"restored": {story: func(b *bench) {
			b.Jobs.Restored(b.now, "restored from a backup")
			b.step()
		}},
	} {
		b := newBench(t, roomy(), unpinged(batch.Spec{Batch: "1", Rules: c.rules}, "a", "b"))
		c.story(b)

		var watched bus.Record
		for _, event := range b.events {
			if _, err := watched.Apply(event.Event); err != nil {
				t.Fatal(err)
			}
		}
		for whose, got := range map[string]batch.ReasonCode{
			"leader":      b.Jobs.Summary(b.jid).ReasonCode,
			"watcher":     watched.ReasonCode,
			"next leader": recoverWith(t, b.now, b.journal, roomy(), allPresent{}).Jobs.Summary(b.jid).ReasonCode,
		} {
			if got != want {
				t.Errorf("the %s has %q, want %q", whose, got, want)
			}
		}
	}
}
