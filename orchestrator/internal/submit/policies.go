package submit

import (
	"context"
	"fmt"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/core/holds"
	"github.com/brine/brine/orchestrator/internal/core/policies"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxReached bounds the ids that a workflow stores for its approvers. The steps beyond ask for their own approvals.
const maxReached = 1_000_000

// A reachSet has one reach for each distinct list of minions.
type reachSet struct {
	reaches []joblog.Reach
	index   map[string]int
	size    int
}

func (set *reachSet) add(plan *batch.Plan, targets []string) {
	for i, reach := range policies.ReachesOf(plan) {
		if i == 0 {
			reach.Minions = slices.Sorted(slices.Values(targets))
		}
		key := wire.HashSecret(fmt.Sprint(reach.Minions))
		at, known := set.index[key]
		if !known && set.size+len(reach.Minions) > maxReached || len(targets) == 0 {
			continue
		}
		if !known {
			at = len(set.reaches)
			set.index[key] = at
			set.size += len(reach.Minions)
			set.reaches = append(set.reaches, joblog.Reach{Minions: reach.Minions})
		}
		set.reaches[at].Functions = wire.SortedIDs(append(set.reaches[at].Functions, reach.Functions...))
	}
}

// reachesOf returns where a workflow could change things, as far as its targets are known.
func (s *Submitter) reachesOf(ctx context.Context, user access.User, flow traversal.Plan) []joblog.Reach {
	if flow.Test || flow.Reach == traversal.ReachAdopt {
		return nil
	}
	set := reachSet{index: map[string]int{}}
	eachStep(flow, func(step workflow.Step, targetKnown bool) {
		if !targetKnown {
			return
		}
		found, _ := s.Matcher().resolve(ctx, user, requestOf(step.Spec), target.ParseStored) // The step names a fault.
		ids := flow.Scope.Narrow(found.ids)
		for _, spec := range specsOf(step) {
			set.add(new(s.planWithoutTargets(spec)), ids)
		}
	})
	for undo, ids := range flow.RemovedUndos() {
		set.add(new(s.planWithoutTargets(undo)), ids)
	}
	return set.reaches
}

// restrictions are the holds and the freezes at one moment.
type restrictions struct {
	members fleet.Members
	held    map[string]bool
	freezes []holds.Freeze
}

func (s *Submitter) restrictions(ctx context.Context) (restrictions, error) {
	return core.Peek(ctx, s.Loop, func(c *core.Core) restrictions {
		r := restrictions{members: c.Fleet.Members(), held: map[string]bool{}, freezes: c.Holds.Freezes()}
		for _, id := range c.Holds.Held() {
			r.held[id] = true
		}
		return r
	})
}

// bindingsOf returns the policies and the freezes that would bind a job with some reaches.
func (r restrictions) bindingsOf(view *catalog.View, reaches []joblog.Reach) (bindings []bus.Binding) {
	add := func(b bus.Binding, binds func(functions []string) bool, covers func(*fleet.Member) bool) {
		covered := map[string]bool{}
		for _, reach := range reaches {
			if !binds(reach.Functions) {
				continue
			}
			for _, id := range reach.Minions {
				if m := r.members.Find(id); m != nil && covers(m) {
					covered[id] = true
				}
			}
		}
		b.Minions = len(covered)
		if b.Minions > 0 {
			bindings = append(bindings, b)
		}
	}
	for d := range view.All(catalog.KindPolicy) {
		policy := catalog.BodyOf[catalog.Policy](d)
		if policy == nil { // `brine status` warns of it.
			continue
		}
		t, _ := view.ParseTarget(policy.Target)
		covers := func(m *fleet.Member) bool { return policies.Covers(t, m) }
		add(bus.Binding{Kind: catalog.KindPolicy, Name: d.Name, Rules: policy.Rules()}, policy.Binds, covers)
	}
	for _, f := range r.freezes {
		binding := bus.Binding{Kind: "freeze", Name: f.Name, Rules: []string{"frozen " + f.String()}}
		add(binding, func([]string) bool { return true }, func(m *fleet.Member) bool { return f.Covers(m.ID, m) })
	}
	return bindings
}

// heldNotice names the minions of some reaches that are held.
func (r restrictions) heldNotice(user access.User, reaches []joblog.Reach) []string {
	var ids []string
	for _, reach := range reaches {
		ids = append(ids, visibleTo(user, reach.Minions)...)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !r.held[id] })
	if len(ids) == 0 {
		return nil
	}
	return []string{"held, and so left out: " + target.Names(wire.SortedIDs(ids))}
}

// Among returns those of some ids that a compound target names, in natural order. They need not be accepted minions.
func (m Matcher) Among(ctx context.Context, text string, ids []string) ([]string, error) {
	t, err := target.Parse(text, m.options("compound", ""))
	if err != nil {
		return nil, wire.Invalid(fmt.Errorf("tgt: %w", err))
	}
	found, err := m.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(wire.SortedIDs(ids), func(id string) bool {
		verdict, _ := fleet.Match(t, id, found.members.Find(id)) // One that takes too long is not named.
		return ctx.Err() != nil || verdict != target.Yes
	})
	return ids, ctx.Err()
}

// PolicyNotices tells of each policy among some documents that rests on what minions claim, or has no effect.
func (s *Submitter) PolicyNotices(ctx context.Context, view *catalog.View, documents []*catalog.Document) []string {
	var notices []string
	ctx, cancel := context.WithTimeout(ctx, noticeTime)
	defer cancel()
	for _, d := range documents {
		policy := catalog.BodyOf[catalog.Policy](d)
		if policy == nil {
			continue
		}
		found, err := s.Matcher().snapshot(ctx)
		if err != nil {
			return append(notices, "there was no time to check all the policies against the minions")
		}
		t, _ := view.ParseTarget(policy.Target) // The catalog has checked it.
		notices = addNotices(notices, policyNotices(policy, t, found.members)...)
		if policy.Approvals != nil {
			notices = addNotices(notices, s.approverNotices(ctx, policy)...)
		}
	}
	return notices
}

func (s *Submitter) approverNotices(ctx context.Context, policy *catalog.Policy) []string {
	users, err := core.Peek(ctx, s.Loop, func(c *core.Core) []bus.User { return c.Users.List() })
	approvers := slices.DeleteFunc(users, func(u bus.User) bool {
		return u.Disabled || !policy.Approvals.Admits(u.Name, u.Role == bus.RoleAdmin)
	})
	if err != nil || len(approvers) > int(policy.Approvals.Count) {
		return nil
	}
	const text = "the policy %s has few approvers: it needs %d, and there are %d, " +
		"none of whom can approve their own job"
	return []string{fmt.Sprintf(text, policy.Name, policy.Approvals.Count, len(approvers))}
}

func policyNotices(policy *catalog.Policy, t *target.Target, members fleet.Members) (notices []string) {
	var claiming, lacking []string
	coversAny := false
	for _, m := range members {
		isCovered := policies.Covers(t, m)
		byPins, _ := t.Match(m.ID, m.Pinned())
		claims := isCovered != (byPins == target.Yes)
		for _, grain := range policy.Grains() {
			has := len(batch.GrainValues(m.Decoded(), grain, ":")) > 0
			claims = claims || isCovered && has && len(batch.GrainValues(m.Pinned(), grain, ":")) == 0
			if isCovered && !has {
				lacking = append(lacking, m.ID)
			}
		}
		coversAny = coversAny || isCovered
		if claims {
			claiming = append(claiming, m.ID)
		}
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			notices = append(notices, "the policy "+policy.Name+" "+fmt.Sprintf(format, args...))
		}
	}
	note(!coversAny, "is for no minion at present")
	note(len(claiming) > 0, "rests on grains that are only claimed by %s; pin them with `brine minions pin`",
		target.Names(claiming))
	note(len(lacking) > 0, "counts as one group the minions that lack a grain of max_unavailable.per: %s",
		target.Names(slices.Compact(lacking)))
	if policy.Gate != nil {
		note(!members.Has(policy.Gate.RunOn), "lets nothing start until a key is accepted for %s", policy.Gate.RunOn)
	}
	return notices
}
