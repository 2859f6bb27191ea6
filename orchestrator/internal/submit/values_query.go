package submit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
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

// versionValues stamps each step with the data that it uses now, and with the secrets of its templates.
// So an apply runs a step again whose values have changed, as it does one whose file has.
func (s *Submitter) versionValues(ctx context.Context, w *workflow.Workflow, members fleet.Members) error {
	view := s.Catalog()
	var chooser *dataChooser
	for _, spec := range w.Batches() {
		spec.ValuesVersion = ""
		needs := needsOf(view, *spec)
		if !needs.usesData() {
			continue
		}
		if chooser == nil {
			var err error
			chooser, err = newDataChooser(view)
			if err != nil {
				return wire.Invalid(err)
			}
		}
		hash := sha256.New()
		for _, number := range s.documentsOf(ctx, *spec, chooser, members) {
			d := chooser.documents[number]
			fmt.Fprintf(hash, "%q %s\n", d.Target, d.Encoded)
		}
		for _, name := range spec.StoredSecrets {
			for _, value := range view.SecretValues(name) {
				fmt.Fprintf(hash, "%s %q %d\n", name, value.For, value.Set.UnixMilli())
			}
		}
		spec.ValuesVersion = fmt.Sprintf("%.8x", hash.Sum(nil))
	}
	return ctx.Err()
}

// documentsOf returns the numbers of the documents of a step's minions, or of all if those are not known yet.
func (s *Submitter) documentsOf(ctx context.Context, spec batch.Spec, c *dataChooser, members fleet.Members) []int {
	used := map[int]bool{}
	q, err := s.Matcher().query(requestOf(spec), target.Parse)
	if err != nil || workflow.HasReference(spec.Target.String()) {
		for number := range c.documents {
			used[number] = true
		}
		return slices.Sorted(maps.Keys(used))
	}
	ids, _, _ := members.Resolve(ctx, q) // It fails only with the context.
	for _, call := range spec.AllCalls() {
		ids = append(ids, call.RunOn)
	}
	for _, id := range ids {
		if member := members.Find(id); member != nil && ctx.Err() == nil {
			numbers, _ := c.choose(member) // The step's own job names a fault.
			for _, number := range numbers {
				used[number] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(used))
}
