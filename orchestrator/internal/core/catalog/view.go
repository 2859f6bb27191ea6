package catalog

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Bounds on the texts of the current documents, and on the history that is kept beside them.
const (
	maxCurrentBytes = 32 << 20
	maxHistoryBytes = 16 << 20
	maxVersions     = 20 // Of one document.
)

// A View is the catalog at one moment. It never changes, so any goroutine may use it.
type View struct {
	// Nodegroups and Providers are those of the config, and then those of the documents.
	Nodegroups map[string][]string
	Providers  nodes.Providers

	config Config
	unseal Unseal
	// versions has each document's, the oldest first. The last may be its deletion.
	versions map[bus.DocumentName][]*Document
	// current has the documents of each kind, in natural order.
	current map[string][]*Document
	files   map[string]bool // The SHA-256 of each that a current runbook has.
	// secrets has the values of each secret, by the target that each is for.
	secrets map[string]map[string]*StoredSecret
}

// with returns a view that has more versions.
func (v *View) with(more []*Document) *View {
	next := &View{config: v.config, unseal: v.unseal, secrets: v.secrets, current: map[string][]*Document{}}
	next.versions = maps.Collect(maps.All(v.versions))
	for _, d := range more {
		versions := slices.Clone(next.versions[d.DocumentName])
		if last := len(versions) - 1; last >= 0 {
			old := versions[last]
			versions[last] = &Document{Document: old.Document, Created: old.Created} // Its body can go.
		}
		versions = append(versions, d)
		next.versions[d.DocumentName] = versions[max(len(versions)-maxVersions, 0):]
	}
	next.trimHistory()
	for name := range next.versions {
		if d := next.Get(name.Kind, name.Name); d != nil {
			next.current[d.Kind] = append(next.current[d.Kind], d)
		}
	}
	for _, all := range next.current {
		slices.SortFunc(all, func(a, b *Document) int { return batch.CompareIDs(a.Name, b.Name) })
	}
	next.files = map[string]bool{}
	for d := range next.All(KindRunbook) {
		for _, digest := range d.Files {
			next.files[digest] = true
		}
	}
	next.joinConfig()
	return next
}

// trimHistory drops the oldest versions that are not current, while they are too large.
func (v *View) trimHistory() {
	old := slices.DeleteFunc(v.allVersions(), func(d *Document) bool { return v.Get(d.Kind, d.Name) == d })
	excess := sizeOf(slices.Values(old)) - maxHistoryBytes
	if excess <= 0 {
		return
	}
	slices.SortStableFunc(old, func(a, b *Document) int { return a.Applied.Compare(b.Applied.Time) })
	for _, d := range old {
		if excess <= 0 {
			return
		}
		excess -= d.size()
		rest := v.versions[d.DocumentName][1:]
		v.versions[d.DocumentName] = rest
		if len(rest) == 0 {
			delete(v.versions, d.DocumentName)
		}
	}
}

func sizeOf(documents iter.Seq[*Document]) (size int) {
	for d := range documents {
		size += d.size()
	}
	return size
}

// allVersions returns every version that is kept, those of one document in order.
func (v *View) allVersions() (all []*Document) {
	byName := func(a, b bus.DocumentName) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	}
	for _, name := range slices.SortedFunc(maps.Keys(v.versions), byName) {
		all = append(all, v.versions[name]...)
	}
	return all
}

// Get returns the current version of a document, or nil.
func (v *View) Get(kind, name string) *Document {
	last := v.last(bus.DocumentName{Kind: kind, Name: name})
	if last == nil || last.Deleted {
		return nil
	}
	return last
}

func (v *View) last(name bus.DocumentName) *Document {
	versions := v.versions[name]
	if len(versions) == 0 {
		return nil
	}
	return versions[len(versions)-1]
}

// Find is [View.Get] for a kind and a name that a user has given. If there is no such document, the error is a refusal.
func (v *View) Find(kind, name string) (*Document, error) {
	if err := CheckKind(kind); err != nil {
		return nil, wire.Invalid(err)
	}
	d := v.Get(kind, name)
	if d == nil {
		const text = "there is no %s %.80q; `brine catalog list %[1]s` shows those that there are"
		return nil, wire.Refuse(bus.CodeNotFound, text, kind, name)
	}
	return d, nil
}

// Use returns what a document that a user has named says, and its version. Its error is a refusal.
func Use[Body any](v *View, kind, name string) (_ *Body, version int, err error) {
	d, err := v.Find(kind, name)
	if err != nil {
		return nil, 0, err
	}
	if d.body == nil {
		return nil, 0, wire.Refuse(bus.CodeInvalid, "%s", unreadable(d))
	}
	return BodyOf[Body](d), d.Version, nil
}

func unreadable(d *Document) string {
	return fmt.Sprintf("the %s cannot be read by this master; apply it again", d.DocumentName)
}

// HasFile reports whether a runbook has a file with a SHA-256.
func (v *View) HasFile(digest string) bool { return v.files[digest] }

// History returns the versions of a document that are kept, the oldest first. The caller must not change them.
func (v *View) History(name bus.DocumentName) []*Document { return v.versions[name] }

// All yields the current documents of a kind or, with none named, of every kind, in order.
func (v *View) All(kind string) iter.Seq[*Document] {
	if kind != "" {
		return slices.Values(v.current[kind])
	}
	var all []*Document
	for _, kind := range slices.Sorted(maps.Keys(v.current)) {
		all = append(all, v.current[kind]...)
	}
	return slices.Values(all)
}

// Warnings name the documents that have no effect.
func (v *View) Warnings() (warnings []string) {
	for d := range v.All("") {
		if d.body == nil {
			warnings = append(warnings, unreadable(d))
		} else if v.clashes(d.DocumentName) {
			const text = "the %s is in the leader's config too, and only that one counts; remove one of the two"
			warnings = append(warnings, fmt.Sprintf(text, d.DocumentName))
		}
	}
	return warnings
}

// StillHas reports whether the document that was created at some time is still there. It may be one that only another
// master can read, so what is stored about it must be kept.
func (v *View) StillHas(kind, name string, created bus.Time) bool {
	d := v.Get(kind, name)
	return d != nil && d.Created.Equal(created.Time)
}

// checkName refuses a reference to a document that is not there.
func (v *View) checkName(field, kind, name string) error {
	if v.Get(kind, name) == nil {
		return fmt.Errorf("%s: there is no %s %.80q; apply that too, or correct the name", field, kind, name)
	}
	return nil
}

// An Audience is whom a document or a secret is for: some ids, or else whoever matches.
type Audience struct {
	IDs     []string
	Pattern *target.Target
}

// Audience reads a compound target. One id needs no parsing, and there may be a document for each minion.
func (v *View) Audience(text string) (Audience, error) {
	if target.CheckID(text) == nil && !slices.Contains([]string{"and", "or", "not"}, text) {
		return Audience{IDs: []string{text}}, nil
	}
	parsed, err := v.ParseTarget(text)
	if err != nil {
		return Audience{}, err
	}
	if ids := parsed.Listed(); ids != nil {
		return Audience{IDs: ids}, nil
	}
	return Audience{Pattern: parsed}, nil
}

// ParseTarget reads a document's compound target.
func (v *View) ParseTarget(text string) (*target.Target, error) {
	parsed, err := target.Parse(text, target.Options{Type: "compound", Nodegroups: v.Nodegroups})
	if err != nil {
		return nil, fmt.Errorf("tgt: %w", err)
	}
	return parsed, nil
}
