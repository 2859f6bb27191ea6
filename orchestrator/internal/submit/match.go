package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/access"
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxFilters bounds the limits of one request, and its excludes.
	maxFilters = 32
	// matchTime bounds the matching of one target. It is half of the time that the API gives a request.
	matchTime = 6 * time.Second
	// noticeTime bounds a search that only leads to a notice.
	noticeTime = 2 * time.Second
)

// A Matcher finds the minions that a target names.
type Matcher struct {
	loop       core.Loop
	nodegroups map[string][]string
}

// A parser is [target.Parse] or [target.ParseStored].
type parser func(string, target.Options) (*target.Target, error)

// A resolution is what a target comes to at one moment.
type resolution struct {
	members fleet.Members
	ids     []string
	// notices tell only of minions that the user may see.
	notices []string
	// clones are all the minions of the fleet that have a clone, in natural order.
	clones []string
	// misconfigured are all the minions that are up on their last good config, in the same order.
	misconfigured []string
}

// Members returns the accepted minions that a target names and that a user may see, in natural order.
func (m Matcher) Members(
	ctx context.Context, user access.User, r bus.MatchRequest,
) (members fleet.Members, notices []string, err error) {
	found, err := m.resolve(ctx, user, r, target.Parse)
	slices.SortFunc(found.ids, batch.CompareIDs)
	for _, id := range found.ids {
		if member := found.members.Find(id); member != nil && user.SeesMinion(id) {
			members = append(members, member)
		}
	}
	return members, found.notices, err
}

// targetsOf resolves a spec's target. If the target has a fault, the error names the spec's other faults too.
func (m Matcher) targetsOf(ctx context.Context, user access.User, spec batch.Spec, parse parser) (resolution, error) {
	if err := spec.Validate(); err != nil && spec.Target.String() == "" {
		return resolution{}, wire.Invalid(err)
	}
	found, err := m.resolve(ctx, user, requestOf(spec), parse)
	if wire.CodeOf(err) == bus.CodeInvalid {
		err = wire.Invalid(errors.Join(spec.Validate(), err))
	}
	return found, err
}

func requestOf(spec batch.Spec) bus.MatchRequest {
	return bus.MatchRequest{
		Target:     spec.Target,
		TargetType: spec.TargetType,
		Delimiter:  spec.Delimiter,
		Limit:      spec.Limit,
		Exclude:    spec.Exclude,
	}
}

func (m Matcher) resolve(ctx context.Context, user access.User, r bus.MatchRequest, parse parser) (resolution, error) {
	q, err := m.query(r, parse)
	if err != nil {
		return resolution{}, wire.Invalid(err)
	}
	q.Sees = sightOf(user)
	found, err := m.snapshot(ctx)
	if err != nil {
		return found, err
	}
	matching, cancel := context.WithTimeout(ctx, matchTime)
	defer cancel()
	found.ids, found.notices, err = found.members.Resolve(matching, q)
	if err != nil && ctx.Err() == nil {
		return found, wire.Invalid(err)
	}
	searching, stop := context.WithTimeout(ctx, noticeTime)
	defer stop()
	found.notices = append(found.notices, found.members.MissingGrains(searching, q)...)
	return found, err
}

// sightOf returns the Sees of a [fleet.Query].
func sightOf(user access.User) func(id string) bool {
	if !user.Restricted() {
		return nil
	}
	return user.SeesMinion
}

func visibleTo(user access.User, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !user.SeesMinion(id) })
}

func (m Matcher) options(targetType, delimiter string) target.Options {
	return target.Options{Type: targetType, Delimiter: delimiter, Nodegroups: m.nodegroups}
}

// query reads a request's target and what narrows it, or names every fault.
func (m Matcher) query(r bus.MatchRequest, parse parser) (fleet.Query, error) {
	parsed, targetErr := parse(r.Target.String(), m.options(r.TargetType, r.Delimiter))
	q, err := m.narrowing(r)
	q.Target = parsed
	return q, errors.Join(targetErr, err)
}

// narrowing returns a query with only the limits and the excludes of a request.
func (m Matcher) narrowing(r bus.MatchRequest) (fleet.Query, error) {
	limits, limitErr := m.filters("limit", r.Limit, r.Delimiter)
	excludes, excludeErr := m.filters("exclude", r.Exclude, r.Delimiter)
	return fleet.Query{Limits: limits, Excludes: excludes}, errors.Join(limitErr, excludeErr)
}

func (m Matcher) filters(field string, texts batch.Target, delimiter string) (filters []fleet.Filter, err error) {
	if texts != nil && len(texts) == 0 || len(texts) > maxFilters {
		return nil, fmt.Errorf("%s: it has %d targets; give from 1 to %d, or remove it", field, len(texts), maxFilters)
	}
	var parsed []*target.Target
	for _, text := range texts {
		t, err := target.Parse(text, m.options("compound", delimiter))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field, err)
		}
		filters = append(filters, fleet.Filter{Text: text, Target: t})
		parsed = append(parsed, t)
	}
	if err := target.CheckTogether(parsed); err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	return filters, nil
}

// snapshot returns the fleet as it is, with no ids chosen.
func (m Matcher) snapshot(ctx context.Context) (resolution, error) {
	found, err := core.Peek(ctx, m.loop, func(c *core.Core) resolution {
		return resolution{members: c.Fleet.Members(), clones: c.Fleet.Clones()}
	})
	if err != nil {
		return found, err
	}
	found.misconfigured, err = m.misconfigured(ctx, found.members)
	return found, err
}

func (m Matcher) census(ctx context.Context) (fleet.Census, error) {
	return core.Peek(ctx, m.loop, func(c *core.Core) fleet.Census { return c.Fleet.Census() })
}

// misconfigured returns the members that are up on their last good config. The loop is asked only about those
// that have told of a fault, and usually none has.
func (m Matcher) misconfigured(ctx context.Context, members fleet.Members) ([]string, error) {
	var faulty fleet.Members
	for _, member := range members {
		if member.ConfigFault != "" {
			faulty = append(faulty, member)
		}
	}
	if len(faulty) == 0 {
		return nil, nil
	}
	return core.Peek(ctx, m.loop, func(c *core.Core) (ids []string) {
		for _, member := range faulty {
			if c.Fleet.Describe(member).Up {
				ids = append(ids, member.ID)
			}
		}
		return ids
	})
}

func noMatch(spec batch.Spec, notices []string) error {
	asked := append([]string{fmt.Sprintf("%.80q", spec.Target)}, spec.Narrowing()...)
	parts := []string{"no minion matches " + strings.Join(asked, ", "), "`brine minions` lists those that are accepted"}
	return wire.Refuse(bus.CodeNoMatch, "%s", strings.Join(append(parts, notices...), "; "))
}
