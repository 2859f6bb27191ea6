package batches

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// answers are what the states of an unfinished execution mean to a window.
var answers = map[bus.State]batch.Answer{
	bus.StateUnseen:      batch.NeverSeen,
	bus.StateRunning:     batch.StillRunning,
	bus.StateWithdrawn:   batch.Withdrawn,
	bus.StateInterrupted: batch.Died,
}

// Hear passes a report on to the batches that it concerns.
func (b *Batches) Hear(now time.Time, report Report) {
	if b.isWorkflow(report.JID) { // No minion has anything to say to a workflow.
		return
	}
	r := b.open[report.JID]
	switch {
	case report.JID == "": // A hello, or an answer to a roll call.
		b.hearFrom(now, report.Minion)
	case report.Kind == bus.KindFile:
		b.serveFile(now, r, report)
	case report.Kind == bus.KindOutput:
		if r != nil && r.awaits(report) {
			r.passOutput(now, report)
		}
	case r != nil:
		r.hear(now, report)
		b.jobs.Touch(r.job)
	case report.Kind == bus.KindReturn && report.State == bus.StateFinished && b.jobs.MayAwaitLate(report.JID):
		b.followUps.Revive = append(b.followUps.Revive, report)
	default:
		b.acknowledge(report)
	}
}

// hearFrom tells every batch that targets a minion that the minion is there.
func (b *Batches) hearFrom(now time.Time, minion string) {
	for _, r := range b.active {
		if r.Outcome(minion) != "" {
			r.now = now
			r.Heard(now, minion)
			b.jobs.Touch(r.job)
		}
	}
}

// acknowledge tells a minion that it need not repeat a return.
func (b *Batches) acknowledge(report Report) {
	if report.Kind == bus.KindReturn && !report.Once {
		b.turn.Order(report.Minion, report.Agent, bus.Order{Kind: bus.KindReturn, Execution: report.Execution})
	}
}

// isAssigned reports whether a report comes from the minion that is to run its execution.
func (r *runner) isAssigned(report Report) bool {
	if report.Call < 0 || report.Call >= len(r.job.Plan.Calls) {
		return false
	}
	id := report.target()
	return report.Execution == r.execution(id, report.Try) && report.Minion == r.job.Plan.Host(id, report.Try)
}

func (r *runner) awaits(report Report) bool {
	return r.isAssigned(report) && r.Awaits(report.target(), report.Try)
}

func (r *runner) hear(now time.Time, report Report) {
	r.now = now
	id, try := report.target(), report.Try
	answer, isAnswer := answers[report.State]
	fromOtherAgent := report.Agent != cmp.Or(r.agents[id], report.Agent)
	switch {
	case report.Kind == bus.KindPing:
		r.Heard(now, report.Minion)
	case !r.isAssigned(report):
		// It is acknowledged all the same, so that the minion stops repeating it.
	case r.Foresees(id, try):
		// Only a master whose folder was put back gets here. It will dispatch in turn, and be given the result.
		return
	case fromOtherAgent && (report.State == bus.StateUnseen || report.State == bus.StateInterrupted):
		// Another agent can vouch for what its ledger has, but not for what its ledger lacks.
		r.Answer(now, id, try, batch.Stranger)
	case isAnswer:
		r.Answer(now, id, try, answer)
	case report.State != bus.StateFinished:
		// A later minion may have states that this master does not know.
	case report.Result.Size > 0 && !report.Fetched && r.Awaits(id, try):
		r.Answer(now, id, try, batch.Finished)
		r.batches.followUps.Fetch = append(r.batches.followUps.Fetch, report)
		return
	default:
		r.takeReturn(now, id, try, report.Result)
	}
	r.batches.acknowledge(report)
}

// takeReturn gives the window a result, and keeps it for the next step unless it is a repeat.
func (r *runner) takeReturn(now time.Time, target string, try batch.Try, result *bus.Result) {
	if r.Finish(now, target, try, result.Exit(), result.Effect()) {
		r.results[targetTry{target, try}] = result
	}
}
