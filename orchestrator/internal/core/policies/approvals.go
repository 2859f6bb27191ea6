package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core/effects"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A job needs the approvals of each policy that binds it on any minion. Those of a workflow cover its steps on the
// minions that its approvers were shown. A step that goes further needs approvals of its own.

// maxApprovals bounds those of one job, which may need new ones again and again.
const maxApprovals = 200

// approval is a guard's part in that.
type approval struct {
	needs []*policy
	// lack is closed while some need is not met.
	lack barrier
}

// findNeeds looks at every minion that the job may still reach.
func (g *guard) findNeeds() {
	p := g.policies
	g.needs = nil
	if !g.breaksGlass() && p.view.AsksForApprovals() {
		for _, reach := range g.job.Reaches {
			binds := p.bindsOf(reach.Functions)
			for _, id := range reach.Minions {
				g.addNeeds(id, binds)
			}
		}
		if g.window != nil {
			for id, outcome := range g.window.Outcomes() {
				g.addNeedsOfTarget(id, outcome)
			}
		}
	}
	g.review()
}

func (g *guard) addNeedsOfTarget(id string, outcome batch.Outcome) {
	if outcome != batch.Pending {
		return
	}
	g.addNeeds(id, g.binds)
	for _, helper := range g.helpers {
		g.addNeeds(helper.id, helper.binds)
	}
}

func (g *guard) addNeeds(id string, binds []bool) {
	for _, b := range g.policies.bindingsOf(id) {
		pol := b.policy
		if pol.Approvals != nil && binds[pol.index] && !slices.Contains(g.needs, pol) && !g.isCovered(id, pol) {
			g.needs = append(g.needs, pol)
		}
	}
}

// isCovered reports whether a step's workflow has been approved for a minion, and the step is still as it was shown.
// The step must also begin before those approvals expire.
func (g *guard) isCovered(id string, pol *policy) bool {
	root := g.policies.guards[g.job.Root]
	if root == nil || !slices.Contains(root.needs, pol) || g.isWiderThan(g.job.Plan.Window) {
		return false
	}
	if given, _ := root.givenBy(pol, g.job.Begun()); len(given) < int(pol.Approvals.Count) {
		return false
	}
	return slices.ContainsFunc(root.job.Reaches, func(reach joblog.Reach) bool {
		_, found := slices.BinarySearch(reach.Minions, id)
		return found && pol.Binds(reach.Functions)
	})
}

func (g *guard) isWiderThan(size batch.Size) bool {
	return g.window != nil && g.window.IsWiderThan(size)
}

// reviewFor comes when a host has come under other policies.
func (p *Policies) reviewFor(h *host) {
	if !slices.ContainsFunc(h.bindings, func(b binding) bool { return b.policy.Approvals != nil }) {
		return
	}
	for _, g := range p.allGuards() {
		isHelper := slices.ContainsFunc(g.helpers, func(helper helper) bool { return helper.id == h.id })
		switch {
		case g.breaksGlass() || g.window == nil:
		case isHelper:
			g.findNeeds()
		default:
			g.addNeedsOfTarget(h.id, g.window.Outcome(h.id))
			g.review()
		}
	}
}

func (p *Policies) reviewAll() {
	p.expiry = time.Time{}
	for _, g := range p.allGuards() {
		if g.job.Root == "" {
			g.review()
		} else { // Its workflow's approvals may no longer cover it.
			g.findNeeds()
		}
	}
}

// UsersChanged comes when a user has been changed or removed, whose approvals may no longer count.
func (p *Policies) UsersChanged(now time.Time) {
	p.now = now
	p.reviewAll()
}

func (p *Policies) isValid(user string) bool {
	_, err := p.Users.Get(p.now, user)
	return err == nil
}

// review finds whether the job has all its approvals. One that has not is out of the queue before that next decides.
func (g *guard) review() {
	lacks := slices.ContainsFunc(g.needs, func(pol *policy) bool { return !g.isMet(pol) })
	changed := lacks != g.lack.closed
	g.policies.setClosed(&g.lack, lacks)
	if changed || lacks {
		g.policies.unsettle(g)
	}
	if lacks && !g.job.HoldsLocks() {
		g.settle()
	}
}

func (g *guard) isMet(pol *policy) bool {
	given, _ := g.given(pol)
	return len(given) >= int(pol.Approvals.Count)
}

// given returns the users whose approvals count for a policy, and says why those of others no longer do.
func (g *guard) given(pol *policy) (users []string, lapsed string) {
	return g.givenBy(pol, g.job.Begun())
}

// givenBy is given for work that has begun at some time, or with the zero time has not.
func (g *guard) givenBy(pol *policy, begun time.Time) (users []string, lapsed string) {
	p := g.policies
	for _, e := range g.job.Approvals() {
		expires := e.At.Add(time.Duration(pol.Approvals.Expire))
		switch {
		case !pol.Approvals.Admits(e.By, e.ByAdmin):
		case begun.IsZero() && !p.isValid(e.By):
			lapsed = "an earlier approver has been disabled or removed"
		case g.isWiderThan(e.Size):
			lapsed = "the window is wider than was approved"
		case !cmp.Or(begun, p.now).Before(expires):
			lapsed = "an earlier approval has expired"
		default:
			users = append(users, e.By)
			if begun.IsZero() {
				p.expiry = effects.Earliest(p.expiry, expires)
			}
		}
	}
	for _, a := range g.standingApprovals() {
		if pol.Approvals.Admits(a.User, a.ByAdmin) && (!begun.IsZero() || p.isValid(a.User)) {
			users = append(users, a.User)
		}
	}
	return wire.SortedIDs(users), lapsed
}

func (g *guard) sleepForApproval() jobs.Sleep {
	var lacking []string
	var obstacle bus.Obstacle
	for _, pol := range g.needs {
		given, lapsed := g.given(pol)
		missing := int(pol.Approvals.Count) - len(given)
		if missing <= 0 {
			continue
		}
		text := fmt.Sprintf("%d more from %s under the policy %s", missing, pol.Approvals.Approvers(), pol.Name)
		if lapsed != "" {
			text += ", as " + lapsed
		}
		lacking = append(lacking, text)
		obstacle.Policy = cmp.Or(obstacle.Policy, pol.Name)
	}
	const text = "approval: %.1000s; anyone of those but %s can `brine jobs approve %s`"
	return sleep(batch.ReasonWaitingForApproval, obstacle, text,
		strings.Join(lacking, ", and "), strings.Join(g.authors(), " and "), g.job.JID)
}

// authors returns the people who cannot approve the job.
func (g *guard) authors() []string {
	authors := wire.SortedIDs(append([]string{g.job.User}, g.job.Authors...))
	if len(authors) > 1 {
		authors = slices.DeleteFunc(authors, func(user string) bool { return user == bus.FleetOwner })
	}
	return authors
}

// awaits reports whether the job waits for an approval that a user could give, or has given.
func (g *guard) awaits(user access.User) bool {
	isForUser := func(pol *policy) bool {
		return pol.Approvals.Admits(user.Name, user.Role == bus.RoleAdmin) && !g.isMet(pol)
	}
	hasBegun := g.job.Flow != nil && !g.job.Begun().IsZero() // Its steps ask for themselves.
	return !hasBegun && !slices.Contains(g.authors(), user.Name) && slices.ContainsFunc(g.needs, isForUser)
}

// Awaits reports whether a job waits for an approval that a user could give.
func (p *Policies) Awaits(jid string, user access.User) bool {
	g := p.guards[jid]
	return g != nil && g.awaits(user)
}

// Awaiting returns the jobs that wait for an approval that a user could give.
func (p *Policies) Awaiting(user access.User) map[string]bool {
	jids := map[string]bool{}
	for jid, g := range p.guards {
		if g.awaits(user) {
			jids[jid] = true
		}
	}
	return jids
}

// decidable returns the guard of a job that a user may approve or reject as it is now. Its error is a refusal.
func (p *Policies) decidable(user access.User, r bus.ApprovalRequest) (g *guard, digest string, err error) {
	review, err := p.Review(r.JID)
	if err != nil {
		return nil, "", err
	}
	g = p.guards[r.JID]
	switch j := p.Jobs.Get(r.JID); {
	case j.Stage() > 0 && (g == nil || !g.lack.closed):
		const text = "job %s waits for the approval of a canary stage; use `brine jobs resume %[1]s --stage %d`"
		return nil, "", wire.Refuse(bus.CodeTooLate, text, r.JID, j.Stage())
	case g == nil || !g.lack.closed:
		return nil, "", wire.Refuse(bus.CodeTooLate, "job %s does not wait for approval", r.JID)
	case slices.Contains(g.authors(), user.Name):
		const text = "job %s is by %s, who cannot approve or reject it; ask somebody else, or cancel it"
		return nil, "", wire.Refuse(bus.CodeForbidden, text, r.JID, user.Name)
	case !g.awaits(user):
		const text = "user %s may not approve or reject job %s, which is %s"
		return nil, "", wire.Refuse(bus.CodeForbidden, text, user.Name, r.JID, g.sleepForApproval().Reason.Text)
	case r.Digest != "" && r.Digest != review.Digest:
		const text = "job %s is no longer what had that digest; look at it again"
		return nil, "", wire.Refuse(bus.CodeTooLate, text, r.JID)
	default:
		return g, review.Digest, nil
	}
}

// Approve stores a user's approval of a job, and returns the digest of what it is for.
func (p *Policies) Approve(now time.Time, user access.User, r bus.ApprovalRequest) (digest string, err error) {
	p.now = now
	g, digest, err := p.decidable(user, r)
	if err != nil {
		return "", err
	}
	isAdmin := user.Role == bus.RoleAdmin
	addsTo := func(pol *policy) bool {
		given, _ := g.given(pol)
		return pol.Approvals.Admits(user.Name, isAdmin) && !slices.Contains(given, user.Name)
	}
	if !slices.ContainsFunc(g.needs, addsTo) {
		const text = "user %s has approved job %s already, which is %s"
		return "", wire.Refuse(bus.CodeTooLate, text, user.Name, r.JID, g.sleepForApproval().Reason.Text)
	}
	if len(g.job.Approvals()) >= maxApprovals {
		return "", wire.Refuse(bus.CodeInvalid, "job %s has had %d approvals; submit it anew", r.JID, maxApprovals)
	}
	e := joblog.Entry{Digest: digest, ByAdmin: isAdmin}
	e.Change = batch.Change{Kind: joblog.Approved, By: user.Name, Reason: r.Comment}
	if g.window != nil {
		e.Size = g.window.Size()
	}
	p.Jobs.Record(now, g.job, e)
	g.review()
	return digest, nil
}

// Reject cancels a job that waits for a user's approval.
func (p *Policies) Reject(now time.Time, user access.User, r bus.ApprovalRequest) error {
	p.now = now
	if _, _, err := p.decidable(user, r); err != nil {
		return err
	}
	reason := batch.Reason{Code: batch.ReasonRejected, Text: "rejected by " + user.Name}
	if r.Comment != "" {
		reason.Text += " (" + r.Comment + ")"
	}
	return p.Jobs.Steer(r.JID, func(j *jobs.Job) bool { return j.Runner.CancelFor(now, reason) })
}

// Resized comes in the same input as the change, since a wider window must not be filled before it is approved.
func (p *Policies) Resized(jid string) {
	if g := p.guards[jid]; g != nil {
		g.findNeeds()
	}
}
