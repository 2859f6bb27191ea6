package policies

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func digestOf(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256(wire.Encode(parts))) }

// Review returns what an approval of an unfinished job would be for, with all its minions in one page.
func (p *Policies) Review(jid string) (bus.Review, error) {
	j := p.Jobs.Get(jid)
	if j == nil || j.Ended() {
		const text = "job %s has ended, so there is nothing to approve; `brine jobs show %[1]s` says how"
		return bus.Review{}, wire.Refuse(bus.CodeTooLate, text, jid)
	}
	review := bus.Review{JID: jid, Needs: []bus.ApprovalNeed{}, Approvals: []bus.Approval{}}
	review.Work, review.Items = p.workOf(j)
	review.Digest = digestOf(review.Work, review.Items)
	for _, e := range j.Approvals() {
		review.Approvals = append(review.Approvals, e.Approval())
	}
	if g := p.guards[jid]; g != nil {
		for _, pol := range g.needs {
			given, _ := g.given(pol)
			need := bus.ApprovalNeed{Policy: pol.Name, Count: int(pol.Approvals.Count), From: pol.Approvals.From}
			need.Given = wire.List(given)
			review.Needs = append(review.Needs, need)
		}
	}
	return review, nil
}

func (p *Policies) workOf(j *jobs.Job) (work bus.Work, minions []string) {
	work = bus.Work{User: j.User, Lineage: j.Lineage}
	if j.Flow != nil {
		work.Flow = j.FlowInfo()
		work.Definition = &j.Flow.Plan.Workflow
		work.Inputs = j.Flow.Plan.Inputs
		work.Undos = j.Undos
		if back := j.Flow.Plan.Fallback; back != nil {
			work.Rollback = &bus.Work{User: j.User, Definition: &back.Workflow, Inputs: back.Inputs}
		}
		work.IncludeHeld = j.Spec.IncludeHeld
		for _, reach := range j.Reaches {
			minions = append(minions, reach.Minions...)
		}
		return work, wire.List(wire.SortedIDs(minions))
	}
	window := p.Window(j.JID)
	work.Spec = &j.Spec
	work.Window = window.Size()
	work.Files = maps.Collect(maps.All(j.Files))
	for jid, origin := range j.Origins {
		for source, file := range origin.Files {
			work.Files[source+" of job "+jid] = file
		}
	}
	for id := range window.Outcomes() {
		minions = append(minions, id)
	}
	for _, call := range j.Plan.Calls {
		if call.RunOn != "" {
			minions = append(minions, call.RunOn)
		}
	}
	return work, wire.List(wire.SortedIDs(minions))
}

// A standingApproval is for every job that a schedule fires, until the schedule or its runbook changes.
type standingApproval struct {
	bus.Approval
	ByAdmin bool `json:"by_admin,omitempty"`
}

// ReviewSchedule returns what an approval of a schedule would be for. Its error is a refusal.
func (p *Policies) ReviewSchedule(name string) (review bus.ScheduleReview, err error) {
	spec, _, err := catalog.Use[catalog.Schedule](p.view, catalog.KindSchedule, name)
	if err != nil {
		return review, err
	}
	review.Schedule = p.view.Get(catalog.KindSchedule, name).Document
	review.Runbook = p.view.Get(catalog.KindRunbook, spec.Runbook).Document // It cannot be deleted before the schedule.
	review.Digest = digestOf(review.Schedule, review.Runbook)
	review.Approvals = []bus.Approval{}
	for _, a := range p.standingOf(name) {
		review.Approvals = append(review.Approvals, a.Approval)
	}
	return review, nil
}

func (p *Policies) standingOf(schedule string) []standingApproval {
	if approvals := p.standing.Get(schedule); approvals != nil {
		return *approvals
	}
	return nil
}

// IsApprover reports whether any policy counts the approvals of a user.
func (p *Policies) IsApprover(user access.User) bool {
	return slices.ContainsFunc(p.policies, func(pol *policy) bool {
		return pol.Approvals != nil && pol.Approvals.Admits(user.Name, user.Role == bus.RoleAdmin)
	})
}

// ApproveSchedule stores a standing approval, in place of the same user's last.
func (p *Policies) ApproveSchedule(
	now time.Time, user access.User, r bus.ScheduleApprovalRequest,
) (bus.ScheduleReview, error) {
	p.now = now
	if !p.IsApprover(user) {
		return bus.ScheduleReview{}, wire.Refuse(bus.CodeForbidden, "no policy takes approvals from user %s", user.Name)
	}
	review, err := p.ReviewSchedule(r.Name)
	others := slices.DeleteFunc(slices.Clone(p.standingOf(r.Name)), func(a standingApproval) bool {
		return a.User == user.Name
	})
	switch {
	case err != nil:
		return review, err
	case user.Name == review.Schedule.AppliedBy || user.Name == review.Runbook.AppliedBy:
		const text = "user %s has applied the schedule %s or its runbook, and so cannot approve it; ask somebody else"
		return review, wire.Refuse(bus.CodeForbidden, text, user.Name, r.Name)
	case r.Digest != "" && r.Digest != review.Digest:
		const text = "the schedule %s or its runbook has changed since it had that digest; look at it again"
		return review, wire.Refuse(bus.CodeTooLate, text, r.Name)
	case len(others) >= maxApprovals:
		return review, wire.Refuse(bus.CodeInvalid, "the schedule %s has %d approvals already", r.Name, maxApprovals)
	}
	approval := bus.Approval{User: user.Name, Time: bus.Time{Time: now}, Comment: r.Comment, Digest: review.Digest}
	p.standing.Put(r.Name, new(append(others, standingApproval{approval, user.Role == bus.RoleAdmin})))
	p.reviewAll()
	return p.ReviewSchedule(r.Name)
}

// dropOutdatedApprovals also comes at each recovery, so it does not matter which a crash has kept.
func (p *Policies) dropOutdatedApprovals() {
	for _, name := range p.standing.Keys() {
		review, err := p.ReviewSchedule(name)
		if err != nil || review.Digest != review.Approvals[0].Digest {
			p.standing.Delete(name)
		}
	}
}

// standingApprovals returns those that cover a job: one that its schedule has fired, as that and the runbook are now.
func (g *guard) standingApprovals() []standingApproval {
	p, cause := g.policies, g.job.Cause
	if cause == nil || cause.Kind != catalog.KindSchedule || cause.At.IsZero() || p.standing.Get(cause.Name) == nil {
		return nil
	}
	schedule := p.view.Get(catalog.KindSchedule, cause.Name)
	runbook := p.view.Get(catalog.KindRunbook, catalog.BodyOf[catalog.Schedule](schedule).Runbook)
	isCurrent := runbook.Name == cause.Runbook && runbook.Version == cause.Version &&
		!jobs.TimeOf(g.job.RootJID()).Before(schedule.Applied.Time)
	if !isCurrent || g.isWiderThan(g.job.Plan.Window) {
		return nil
	}
	return p.standingOf(cause.Name)
}
