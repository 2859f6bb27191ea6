package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// maxOtherSteps bounds the steps to which a workflow's notices lead.
const maxOtherSteps = 10

// A failedStep is a batch of a workflow, or of one nested in it, in which some minions have failed.
type failedStep struct {
	name, jid string
	failures  int
}

// explainFlow explains the step with the most failures, and leads to the others.
// Steps differ in their calls and their targets, so their failures are not pooled.
func (a whyAPI) explainFlow(ctx context.Context, user access.User, flow joblog.Submission) (bus.Why, error) {
	steps, err := a.failedSteps(ctx, flow.JID, "")
	if err != nil {
		return bus.Why{}, err
	}
	if len(steps) == 0 {
		const summary = "No minion has failed in a step of this workflow, so there is nothing to explain."
		return bus.Why{JID: flow.JID, Findings: []bus.Finding{}, Summary: summary}, nil
	}
	slices.SortFunc(steps, func(a, b failedStep) int {
		return cmp.Or(cmp.Compare(b.failures, a.failures), cmp.Compare(a.jid, b.jid))
	})
	job, err := joblog.Find(ctx, a.Jobs, steps[0].jid)
	if err != nil {
		return bus.Why{}, err
	}
	reply, err := a.explainBatch(ctx, user, job)
	reply.JID = flow.JID
	reply.Step = steps[0].name
	reply.StepJID = job.JID
	for _, step := range steps[1:min(len(steps), 1+maxOtherSteps)] {
		const text = "minions have failed in the step %s too; see `brine jobs why %s`"
		reply.Notices = append(reply.Notices, fmt.Sprintf(text, step.name, step.jid))
	}
	if more := len(steps) - 1 - maxOtherSteps; more > 0 {
		const text = "more steps have failures (%d); `brine jobs show %s` lists them"
		reply.Notices = append(reply.Notices, fmt.Sprintf(text, more, flow.JID))
	}
	return reply, err
}

// failedSteps asks each step's own job, since the workflow's log has no counts for a step that still runs.
func (a whyAPI) failedSteps(ctx context.Context, jid, within string) (steps []failedStep, err error) {
	jobs, err := a.stepJobs(ctx, jid)
	if err != nil {
		return nil, err
	}
	for _, stepJID := range slices.Sorted(maps.Keys(jobs)) {
		name := path.Join(within, jobs[stepJID])
		record, err := a.summary(ctx, stepJID)
		failures := record.Counts[batch.Failed] + record.Counts[batch.TimedOut] + record.Counts[batch.Interrupted]
		switch {
		case errors.Is(err, journal.ErrNotFound): // Retention has taken it.
		case err != nil:
			return nil, err
		case record.Flow != nil:
			nested, err := a.failedSteps(ctx, stepJID, name)
			if err != nil {
				return nil, err
			}
			steps = append(steps, nested...)
		case failures > 0:
			steps = append(steps, failedStep{name, stepJID, failures})
		}
	}
	return steps, nil
}

// stepJobs returns the names of the steps that a workflow has started, by their jids.
func (a whyAPI) stepJobs(ctx context.Context, jid string) (map[string]string, error) {
	names := map[string]string{}
	for e, err := range joblog.ReadLog(ctx, a.Jobs, jid) {
		if err != nil && !errors.Is(err, joblog.ErrDamaged) { // The job's reason tells of damage.
			return nil, err
		}
		if step := e.Flow.Record; e.Kind == traversal.Stepped && step.JID != "" && !step.Kept {
			names[step.JID] = e.Flow.Step
		}
	}
	return names, nil
}
