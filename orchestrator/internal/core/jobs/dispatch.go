package jobs

import (
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func (s *Submission) execution(target string, try batch.Try) bus.Execution {
	x := bus.Execution{JID: s.JID, Try: try}
	if s.Plan.Calls[try.Call].RunOn != "" {
		x.Target = target
	}
	return x
}

// file returns the file that a try needs, if any.
func (s *Submission) file(try batch.Try) *bus.File {
	if len(s.Files) > 0 && s.Plan.Runs(try) > 0 {
		if file, needed := s.Files[s.Plan.Calls[try.Call].Source()]; needed {
			return &file
		}
	}
	return nil
}

// dispatch sends a try of some targets. Its start-by time counts from this step,
// before the write, so a leader that stalls before sending sends only what has expired.
func (b *Board) dispatch(j *job, ids []string, try batch.Try) {
	d := bus.Dispatch{File: j.file(try), User: j.User, TargetType: j.Spec.TargetType}
	d.Env, d.Secrets = b.variables(j)
	listsOthers := d.TargetType == "list" || d.TargetType == "range"
	if t := j.Spec.Target; !listsOthers && len(t) == 1 && len(t[0]) <= 200 {
		d.Target = t
	}
	if j.Spec.Stream && j.Plan.Runs(try) > 0 {
		d.Stream = j.stream()
	}
	for _, id := range ids {
		own, host := d, j.Plan.Host(id, try)
		own.Call, own.Manner = j.window.Call(b.now, id, try)
		own.StartBy = b.fleet.Clock(host, j.agents[id], j.Plan.StartBy(b.now, try))
		b.turn.Order(host, j.agents[id], bus.Order{Kind: bus.KindDispatch, Execution: j.execution(id, try), Dispatch: &own})
	}
}

// variables returns what a job's commands get that is not in its plan.
func (b *Board) variables(j *job) (env, secrets map[string]string) {
	if j.Task != nil {
		return b.taskVariables(j.Task)
	}
	return nil, b.secrets(j.Spec, j.Sealed)
}

// secrets returns the values of those that a spec names, as far as they are there.
func (b *Board) secrets(spec batch.Spec, sealed []byte) map[string]string {
	if len(spec.Secrets) == 0 {
		return nil
	}
	values := b.opts.Unseal(sealed)
	maps.DeleteFunc(values, func(name, _ string) bool { return !slices.Contains(spec.Secrets, name) })
	return values
}
