package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/why"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxInquiries bounds how many jobs are explained at once, since a large one takes a core and much memory.
	maxInquiries = 2
	inquiryWait  = 2 * time.Second
	// The targets' grains are read only if they are no larger than this together, and take no longer.
	maxGrainBytes = 64 << 20
	grainTime     = 3 * time.Second
)

// whyAPI has the verb that says what a job's failures have in common.
type whyAPI struct {
	*Options
	inquiries chan struct{}
}

func newWhyAPI(o *Options) whyAPI { return whyAPI{o, make(chan struct{}, maxInquiries)} }

func (a whyAPI) verbs() verbs {
	return verbs{bus.VerbJobWhy: a.ofVisibleJob(handle(anyRole, a.why))}
}

func (a whyAPI) why(ctx context.Context, by core.Caller, r bus.JobRequest) (bus.Why, error) {
	job, err := joblog.Find(ctx, a.Jobs, r.JID)
	if err != nil {
		return bus.Why{}, err
	}
	select {
	case a.inquiries <- struct{}{}:
		defer func() { <-a.inquiries }()
	case <-time.After(inquiryWait):
		return bus.Why{}, wire.Refuse(bus.CodeUnavailable, "the master is explaining other jobs; ask again in a moment")
	}
	if job.Flow != nil {
		return a.explainFlow(ctx, by.User, job)
	}
	return a.explainBatch(ctx, by.User, job)
}

func (a whyAPI) explainBatch(ctx context.Context, user access.User, job joblog.Submission) (bus.Why, error) {
	turns, err := job.ReadTurns(ctx, a.Jobs)
	if err != nil {
		return bus.Why{}, err
	}
	members, err := core.Peek(ctx, a.Loop, func(c *core.Core) fleet.Members { return c.Fleet.Members() })
	if err != nil {
		return bus.Why{}, err
	}
	q := inquiry{user: user, job: job}
	q.takeTurns(turns)
	q.describeMinions(members, time.Now().Add(grainTime))
	if slices.ContainsFunc(q.turns, joblog.Turn.Failed) && slices.ContainsFunc(q.turns, joblog.Turn.Succeeded) {
		if err := a.addEarlierJobs(ctx, &q); err != nil {
			return bus.Why{}, err
		}
	}
	q.Delimiter = job.Spec.Delimiter
	reply := why.Explain(q.Evidence)
	reply.JID = job.JID
	reply.Notices = append(q.notices, reply.Notices...)
	isOfGrain := func(f bus.Finding) bool { return f.Kind == bus.FindingGrain }
	if slices.ContainsFunc(reply.Findings, isOfGrain) {
		reply.Notices = append(reply.Notices, grainsCaveat(&job.Plan))
	}
	return reply, nil
}

func grainsCaveat(plan *batch.Plan) string {
	if policies.ReachesOf(plan) == nil {
		return "the grains are today's, and may have changed since the job"
	}
	return "the grains are today's, so a difference may be the job's effect and not its cause"
}

// An inquiry gathers the evidence about one batch, as one user may see it.
type inquiry struct {
	user access.User
	job  joblog.Submission
	// turns run parallel to the evidence's minions.
	turns []joblog.Turn
	why.Evidence
	notices []string
}

// tell adds a notice that names some minions, if there are any.
func (q *inquiry) tell(format string, ids []string) {
	if len(ids) > 0 {
		q.notices = append(q.notices, fmt.Sprintf(format, target.Names(ids)))
	}
}

// takeTurns gives each target that the user may see its fate.
func (q *inquiry) takeTurns(turns []joblog.Turn) {
	var finishedLate, idle, running, unrun []string
	for _, turn := range turns {
		if !q.user.SeesMinion(turn.ID) {
			continue
		}
		m := why.Minion{ID: turn.ID}
		switch {
		case turn.FinishedLate:
			m.Fate = why.Success
			finishedLate = append(finishedLate, turn.ID)
		case turn.Succeeded():
			m.Fate = why.Success
		case turn.Failed():
			m.Fate = why.Failure
		case turn.Outcome == batch.Pending || turn.Outcome == batch.Skipped:
			m.Fate = why.Pending
		case turn.Outcome == batch.OK:
			idle = append(idle, turn.ID)
		case turn.Outcome == batch.Running:
			running = append(running, turn.ID)
		default:
			unrun = append(unrun, turn.ID)
		}
		q.turns = append(q.turns, turn)
		q.Minions = append(q.Minions, m)
	}
	if len(q.turns) < len(turns) {
		q.notices = append(q.notices, "left out, also of any exclude: the targets that your rules do not name")
	}
	q.tell("counted as successes, since their late returns say so: %s", finishedLate)
	q.tell("left out because they are still running: %s", running)
	q.tell("left out because they were down or held, and ran nothing: %s", unrun)
	q.tell("left out because all their calls were skipped: %s", idle)
}

// describeMinions adds the sites and the grains. It adds the grains of all minions or of none, and leaves out
// a minion that has none. Otherwise a gap in what is known would pass for a difference between the minions.
func (q *inquiry) describeMinions(members fleet.Members, deadline time.Time) {
	grains, whole := q.readGrains(members, deadline)
	if !whole {
		q.notices = append(q.notices, "the search was cut short, and left out all grains: they are too large to read")
	}
	var unknown []string
	for i := range q.Minions {
		m := &q.Minions[i]
		member := members.Find(m.ID)
		if member != nil {
			m.Site = member.Site
		}
		if whole {
			m.Grains = grains[i]
		}
		if m.Fate != why.Aside && (member == nil || whole && m.Grains == nil) {
			m.Fate = why.Aside
			unknown = append(unknown, m.ID)
		}
	}
	q.tell("left out because their grains are not known, or their keys were deleted: %s", unknown)
}

func (q *inquiry) readGrains(members fleet.Members, deadline time.Time) (grains []map[string]any, whole bool) {
	size := 0
	for _, m := range q.Minions {
		if member := members.Find(m.ID); member != nil {
			size += len(member.Grains)
		}
	}
	for _, m := range q.Minions {
		if size > maxGrainBytes || time.Now().After(deadline) {
			return nil, false
		}
		grains = append(grains, members.Grains(m.ID))
	}
	return grains, true
}
