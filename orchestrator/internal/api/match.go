package api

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
	"github.com/brine/brine/orchestrator/internal/core"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	// maxFilters bounds the limits of one request, and its excludes.
	maxFilters = 32
	// noticeTime bounds the search for grains that no minion has.
	noticeTime = requestTime / 6
)

// A parser is [target.Parse] or [target.ParseStored].
type parser func(string, target.Options) (*target.Target, error)

// A resolution is what a target comes to at one moment.
type resolution struct {
	members fleet.Members
	ids     []string
	// notices tell only of minions that the user may see.
	notices []string
	// clones are all the minions of the fleet that have one, in natural order.
	clones []string
	// misconfigured are all that are up on their last good config, in the same order.
	misconfigured []string
}

func requestOf(spec batch.Spec) bus.MatchRequest {
	return bus.MatchRequest{
		Target: spec.Target, TargetType: spec.TargetType, Delimiter: spec.Delimiter, Limit: spec.Limit, Exclude: spec.Exclude,
	}
}

// sight returns the Sees of a [fleet.Query].
func (c caller) sight() func(id string) bool {
	if !c.Restricted() {
		return nil
	}
	return c.SeesMinion
}

// query reads a request's target and what narrows it, or names every fault.
func (s *Server) query(r bus.MatchRequest, parse parser) (q fleet.Query, err error) {
	q.Target, err = parse(r.Target.String(), target.Options{Type: r.TargetType, Delimiter: r.Delimiter, Nodegroups: s.Nodegroups})
	var limitErr, excludeErr error
	q.Limits, limitErr = s.filters("limit", r.Limit, r.Delimiter)
	q.Excludes, excludeErr = s.filters("exclude", r.Exclude, r.Delimiter)
	return q, errors.Join(err, limitErr, excludeErr)
}

func (s *Server) filters(field string, texts batch.Target, delimiter string) (filters []fleet.Filter, err error) {
	if texts != nil && len(texts) == 0 || len(texts) > maxFilters {
		return nil, fmt.Errorf("%s: it has %d targets; give from 1 to %d, or remove it", field, len(texts), maxFilters)
	}
	var parsed []*target.Target
	for _, text := range texts {
		t, err := target.Parse(text, target.Options{Type: "compound", Delimiter: delimiter, Nodegroups: s.Nodegroups})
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
func (s *Server) snapshot(ctx context.Context) (resolution, error) {
	var found resolution
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *core.Core) error {
		found.members, found.clones = st.Fleet.Members(), st.Fleet.Clones()
		return nil
	}); err != nil {
		return resolution{}, err
	}
	var err error
	found.misconfigured, err = s.misconfigured(ctx, found.members)
	return found, err
}

// misconfigured returns the members that are up on their last good config. The loop is asked only about those
// that have told of a fault, and usually none has.
func (s *Server) misconfigured(ctx context.Context, members fleet.Members) ([]string, error) {
	var faulty fleet.Members
	for _, m := range members {
		if m.ConfigFault != "" {
			faulty = append(faulty, m)
		}
	}
	if len(faulty) == 0 {
		return nil, nil
	}
	var ids []string
	if err := s.Loop.Peek(ctx, func(_ time.Time, st *core.Core) error {
		for _, m := range faulty {
			if st.Fleet.Describe(m).Up {
				ids = append(ids, m.ID)
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return ids, nil
}

func (s *Server) resolve(ctx context.Context, user caller, r bus.MatchRequest, parse parser) (resolution, error) {
	q, err := s.query(r, parse)
	if err != nil {
		return resolution{}, wire.Invalid(err)
	}
	q.Sees = user.sight()
	found, err := s.snapshot(ctx)
	if err != nil {
		return found, err
	}
	matching, cancel := context.WithTimeout(ctx, requestTime/2)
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

// chosenAmong returns the chosen minions that are in a list, which is in natural order.
func (r resolution) chosenAmong(sorted []string) (ids []string) {
	for _, id := range r.ids {
		if _, found := slices.BinarySearchFunc(sorted, id, batch.CompareIDs); found {
			ids = append(ids, id)
		}
	}
	return ids
}

// cloneNotice names the chosen minions that have a clone.
func (r resolution) cloneNotice() []string {
	cloned := r.chosenAmong(r.clones)
	if len(cloned) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("several agents hold the key of %s, as clones do, and only one of them gets the job; "+
		"on the others, empty the data folder and set another id", target.Names(cloned))}
}

func noMatch(spec batch.Spec, notices []string) error {
	asked := strings.Join(append([]string{fmt.Sprintf("%.80q", spec.Target)}, spec.Narrowing()...), ", ")
	parts := append([]string{"no minion matches " + asked, "`brine minions` lists those that are accepted"}, notices...)
	return wire.Refuse(bus.CodeNoMatch, "%s", strings.Join(parts, "; "))
}

// matching returns the members that a target names, in order of id.
func (s *Server) matching(ctx context.Context, user caller, r bus.MatchRequest) (members []*fleet.Member, notices []string, err error) {
	found, err := s.resolve(ctx, user, r, target.Parse)
	slices.SortFunc(found.ids, batch.CompareIDs)
	for _, id := range found.ids {
		if member := found.members.Find(id); member != nil && user.SeesMinion(id) {
			members = append(members, member)
		}
	}
	return members, found.notices, err
}

func (s *Server) match(ctx context.Context, user caller, r bus.MatchRequest) (bus.Page[string], error) {
	members, notices, err := s.matching(ctx, user, r)
	ids := make([]string, len(members))
	for i, member := range members {
		ids[i] = member.ID
	}
	page := pageByID(ids, r.Cursor, func(id string) string { return id })
	page.Notices = notices
	return page, err
}

// configNotice names the chosen minions that run on their last good config.
func (r resolution) configNotice() []string {
	faulty := r.chosenAmong(r.misconfigured)
	if len(faulty) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("a fault in the config leaves %s on the last good one; `brine minions` shows the fault",
		target.Names(faulty))}
}
