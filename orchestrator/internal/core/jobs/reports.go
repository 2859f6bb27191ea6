package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Report is a minion's report that has been checked.
type Report struct {
	Minion string
	Kind   bus.Kind
	bus.Report
	// Fetched says that the chunks of its return are stored.
	Fetched bool
}

// A FileRequest is a minion's report that asks for a chunk of a file.
type FileRequest struct {
	Report
	File bus.File
}

// ReadReport checks a message from a minion, which may have sent anything at all.
func ReadReport(m bus.Message) (Report, error) {
	r := Report{Minion: m.Minion, Kind: m.Kind}
	if err := bus.Decode(m.Data, &r.Report); err != nil {
		return r, err
	}
	r.JID = m.JID
	if len(r.Agent) > 32 || target.CheckID(r.Agent) != nil || strings.Contains(r.Agent, ".") {
		return r, errors.New("its agent has no valid name")
	}
	if h := r.Hello; h != nil {
		if len(h.Grains) > bus.MaxGrains || len(h.Release) > 100 {
			return r, errors.New("its hello is too large")
		}
		h.Grains = bus.Tame(h.Grains)
		h.ConfigFault = fmt.Sprintf("%.500s", strings.ReplaceAll(h.ConfigFault, "\n", "; "))
	}
	if r.Kind == bus.KindOutput && (r.Output == nil || len(r.Output.Text) > 3*bus.MaxOutput) { // A bad byte becomes three.
		return r, errors.New("its output is malformed")
	}
	if r.Target != "" && target.CheckID(r.Target) != nil {
		return r, errors.New("its target is malformed")
	}
	switch result := r.Result; {
	case r.State != bus.StateFinished:
	case result == nil || len(result.Return) > bus.MaxInlineReturn || result.Size < 0 || !areCuts(result.Cut):
		return r, errors.New("its result is malformed")
	case result.Size > bus.MaxReturn:
		r.Result = &bus.Result{Retcode: 1, Return: wire.Encode(fmt.Sprintf("the return is larger than %d MiB, and was dropped", bus.MaxReturn>>20))}
	case result.Size > 0:
		result.Return = nil
	default:
		result.Return = bus.Tame(result.Return)
	}
	return r, nil
}

// areCuts bounds a result's marks. It allows names that a later minion may add.
func areCuts(cuts []bus.Cut) bool {
	const maxCuts, maxName = 8, 32
	tooLong := func(c bus.Cut) bool { return len(c.Stream) > maxName || len(c.Cause) > maxName }
	return len(cuts) <= maxCuts && !slices.ContainsFunc(cuts, tooLong)
}

var answers = map[bus.State]batch.Answer{
	bus.StateUnseen: batch.NeverSeen, bus.StateRunning: batch.StillRunning,
	bus.StateWithdrawn: batch.Withdrawn, bus.StateInterrupted: batch.Died,
}

// Report passes a report on to the jobs that it concerns.
func (b *Board) Report(now time.Time, r Report) {
	j := b.live[r.JID]
	switch {
	case j != nil && j.window == nil: // No minion has anything to say to a workflow.
	case r.JID == "": // A hello, or an answer to a roll call.
		for _, j := range b.active {
			if j.window.Outcome(r.Minion) != "" {
				j.window.Heard(now, r.Minion)
				b.touch(j)
			}
		}
	case r.Kind == bus.KindFile:
		b.serve(j, r)
	case r.Kind == bus.KindOutput:
		if j.awaits(r) && j.Spec.Stream && j.withinShare(now, r) {
			b.emit(j, j.outputEvent(now, r))
		}
	case j != nil:
		b.reportTo(now, j, r)
		b.touch(j)
	case r.Kind != bus.KindReturn:
	case r.State == bus.StateFinished && b.known[r.JID] != nil && !b.known[r.JID].complete:
		b.chores.Revive = append(b.chores.Revive, r)
	default:
		b.acknowledge(r)
	}
}

// target returns the minion that a report is about.
func (r Report) target() string { return cmp.Or(r.Target, r.Minion) }

// assigns reports whether a report comes from the minion that is to run its execution.
func (j *job) assigns(r Report) bool {
	return j != nil && r.Call >= 0 && r.Call < len(j.Plan.Calls) && r.Execution == j.execution(r.target(), r.Try) && r.Minion == j.Plan.Host(r.target(), r.Try)
}

func (j *job) awaits(r Report) bool { return j.assigns(r) && j.window.Awaits(r.target(), r.Try) }

func (b *Board) reportTo(now time.Time, j *job, r Report) {
	w, id := j.window, r.target()
	answer, isAnswer := answers[r.State]
	switch {
	case r.Kind == bus.KindPing:
		w.Heard(now, r.Minion)
	case !j.assigns(r):
	case w.Foresees(id, r.Try):
		// Only a master whose folder was put back gets here. It will dispatch in turn, and be given the result.
		return
	case r.Agent != cmp.Or(j.agents[id], r.Agent) && (r.State == bus.StateUnseen || r.State == bus.StateInterrupted):
		// Another agent can vouch for what its ledger has, but not for what it lacks.
		w.Answer(now, id, r.Try, batch.Stranger)
	case isAnswer:
		w.Answer(now, id, r.Try, answer)
	case r.State != bus.StateFinished:
	case r.Result.Size > 0 && !r.Fetched && w.Awaits(id, r.Try):
		w.Answer(now, id, r.Try, batch.Finished)
		b.chores.Fetch = append(b.chores.Fetch, r)
		return
	case w.Return(now, id, r.Try, r.Result.Exit()):
		j.results[tryOf{id, r.Try}] = r.Result
	}
	if r.Kind == bus.KindReturn {
		b.acknowledge(r)
	}
}

func (b *Board) acknowledge(r Report) {
	if !r.Once {
		b.turn.Order(r.Minion, r.Agent, bus.Order{Kind: bus.KindReturn, Execution: r.Execution})
	}
}

// serve lets a minion have only the file of an execution that it was sent.
func (b *Board) serve(j *job, r Report) {
	if j.awaits(r) && j.file(r.Try) != nil {
		b.chores.Serve = append(b.chores.Serve, FileRequest{r, *j.file(r.Try)})
	} else {
		b.turn.Order(r.Minion, r.Agent, bus.Order{Kind: bus.KindFile, Execution: r.Execution, Chunk: r.Chunk})
	}
}
