package batches

import (
	"cmp"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// maxShownTarget is the longest target that a dispatch repeats to the minion.
const maxShownTarget = 200

func (r *runner) execution(target string, try batch.Try) bus.Execution {
	x := bus.Execution{JID: r.job.JID, Try: try}
	if r.job.Plan.Calls[try.Call].RunOn != "" {
		x.Target = target
	}
	return x
}

// file returns the file that a try needs, if any.
func (r *runner) file(try batch.Try) *bus.File {
	origin, try := r.job.OriginOf(try)
	if len(origin.Files) == 0 || origin.Plan.Runs(try) == 0 {
		return nil
	}
	file, needed := origin.Files[origin.Plan.Calls[try.Call].Source()]
	if !needed {
		return nil
	}
	return &file
}

func (r *runner) sendPings(ids []string) {
	// That is before the next round, and leaves the last minion four fifths of the timeout to answer.
	within := min(time.Duration(r.job.Plan.PingTimeout)/5, 2*time.Second)
	for _, id := range ids {
		r.batches.turn.Ping(id, r.job.JID, within)
	}
}

func (r *runner) sendProbes(probes []batch.Probe) {
	for _, p := range probes {
		r.batches.turn.Order(r.job.Plan.Host(p.Minion, p.Try), "", bus.Order{
			Kind:      bus.KindProbe,
			Execution: r.execution(p.Minion, p.Try),
			Agent:     r.agents[p.Minion],
			Withdraw:  p.Withdraw,
			Kill:      p.Kill,
		})
	}
}

// dispatch sends a try of some targets. Its start-by time counts from this step,
// before the write, so a leader that stalls before sending sends only what has expired.
func (r *runner) dispatch(now time.Time, targets []string, try batch.Try) {
	version := r.versionFor(try)
	shared, sharedErr := r.sharedDispatch(try)
	for _, id := range targets {
		dispatch := shared
		if err := cmp.Or(sharedErr, r.addValues(&dispatch, id, try)); err != nil {
			r.failUnsent(now, id, try, err)
			continue
		}
		host := r.job.Plan.Host(id, try)
		agent := r.agents[id]
		dispatch.Call, dispatch.Manner = r.Call(now, id, try)
		if origin, _ := r.job.OriginOf(try); origin != &r.job.Submission {
			dispatch.Manner = origin.Plan.MannerOf(r.job.Plan.Runs(try))
		}
		dispatch.StartBy = r.batches.fleet.Clock(host, agent, r.job.Plan.StartBy(now, try))
		r.batches.turn.Order(host, agent, bus.Order{
			Versioned: version,
			Kind:      bus.KindDispatch,
			Execution: r.execution(id, try),
			Dispatch:  &dispatch,
		})
	}
}

// sendKeep lets a minion whose calls have succeeded drop its old files. If that is lost, it drops them in time.
func (r *runner) sendKeep(id string) {
	r.batches.turn.Order(id, "", bus.Order{Kind: bus.KindKeep, Execution: bus.Execution{JID: r.job.JID}})
}

// sharedDispatch returns the part of a try's dispatch that is the same for every target.
func (r *runner) sharedDispatch(try batch.Try) (d bus.Dispatch, err error) {
	spec := &r.job.Spec
	d = bus.Dispatch{File: r.file(try), User: r.job.User, TargetType: spec.TargetType}
	d.Exclusive = r.job.IsExclusive() && r.job.Plan.Calls[try.Call].RunOn == ""
	listsOthers := spec.TargetType == "list" || spec.TargetType == "range"
	if !listsOthers && len(spec.Target) == 1 && len(spec.Target[0]) <= maxShownTarget {
		d.Target = spec.Target
	}
	if spec.Stream && r.job.Plan.Runs(try) > 0 {
		d.Stream = r.streamShare()
	}
	if r.job.Task != nil {
		d.Env, d.Secrets = r.batches.lender.TaskVariables(r.job.Task)
		return d, nil
	}
	origin, try := r.job.OriginOf(try)
	var stored [][]byte
	if usesStoredSecrets(&origin.Plan, try) {
		stored = origin.StoredSecrets
	}
	d.Secrets, err = r.batches.opts.Unseal(origin.Sealed, origin.Spec.Secrets)
	if err == nil {
		err = r.addSecrets(&d, stored)
	}
	return d, err
}

// failUnsent fails a try that must not be sent, as its minion would fail a call that it cannot make.
func (r *runner) failUnsent(now time.Time, target string, try batch.Try, why error) {
	result := aborted(1, "the call was not sent: "+why.Error())
	if r.Finish(now, target, try, batch.Aborted, batch.Unchanged) {
		r.results[targetTry{target, try}] = result
	}
	r.batches.jobs.Touch(r.job)
}
