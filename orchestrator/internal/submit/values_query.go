package submit

import (
	"context"
	"fmt"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/fleet"
	"github.com/brine/brine/orchestrator/internal/values"
	"github.com/brine/brine/orchestrator/internal/wire"
)

func (c *dataChooser) named(numbers []int) (documents []values.Document) {
	for _, number := range numbers {
		d := c.documents[number]
		documents = append(documents, values.Document{Name: d.Name, Values: d.Values})
	}
	return documents
}

// DataOf returns the data that a job would now give a minion, and where each value comes from.
func (s *Submitter) DataOf(ctx context.Context, id string) (bus.MinionValues, error) {
	found, err := s.Matcher().snapshot(ctx)
	if err != nil {
		return bus.MinionValues{}, err
	}
	member := found.members.Find(id)
	if member == nil {
		const text = "no key is accepted for %.80q; `brine minions` lists the minions"
		return bus.MinionValues{}, wire.Refuse(bus.CodeNoMatch, text, id)
	}
	chooser, err := newDataChooser(s.Catalog())
	if err != nil {
		return bus.MinionValues{}, wire.Invalid(err)
	}
	numbers, err := chooser.choose(member)
	if err != nil {
		return bus.MinionValues{}, wire.Invalid(fmt.Errorf("%s: %w", id, err))
	}
	documents := chooser.named(numbers)
	reply := bus.MinionValues{ID: id, Values: values.Merge(documents), Sources: values.Sources(documents)}
	if len(wire.Encode(reply)) > wire.MaxData {
		const text = "the data of %s is too large to show; `brine catalog show data NAME` shows each document"
		return bus.MinionValues{}, wire.Refuse(bus.CodeInvalid, text, id)
	}
	return reply, nil
}

// SecretNotices warns of a secret's target that names no minion, as one does that rests on a grain which is not pinned.
func (s *Submitter) SecretNotices(ctx context.Context, text string) []string {
	audience, err := s.Catalog().Audience(text)
	if err != nil {
		return nil
	}
	found, err := s.Matcher().snapshot(ctx)
	matches := func(m *fleet.Member) bool {
		verdict, _ := audience.Pattern.Match(m.ID, m.Pinned())
		return verdict == target.Yes
	}
	if err != nil || slices.ContainsFunc(audience.IDs, found.members.Has) {
		return nil
	}
	if audience.Pattern != nil && slices.ContainsFunc(found.members, matches) {
		return nil
	}
	return []string{"its target names no minion yet; a secret goes only by ids and by what `brine minions pin` has set"}
}

// valuesNow returns the digest of the values that a batch would now give each of some minions.
func (s *Submitter) valuesNow(ctx context.Context, spec batch.Spec, found resolution) (func(id string) string, error) {
	set, _, err := chooseValues(ctx, s.Catalog(), spec, found)
	return set.Digest, err
}
