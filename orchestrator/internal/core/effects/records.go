package effects

import (
	"maps"
	"slices"

	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Records are subjects of the journal that each hold only their latest value. An empty record is a deleted value.
// A value that changes several times in a turn is written once. The zero value is ready to use.
type Records struct {
	stored  map[string]bool // The subjects that have a record.
	changed map[string]any
	// deleted has the subjects whose record is empty, and whether it was so at the last [Records.TakeDeleted].
	deleted map[string]bool
}

// Found notes that a subject has a record, which a later write is to replace.
func (r *Records) Found(subject string, data []byte) {
	if r.stored == nil {
		r.stored = map[string]bool{}
		r.deleted = map[string]bool{}
	}
	r.stored[subject] = true
	delete(r.deleted, subject)
	if len(data) == 0 {
		r.deleted[subject] = false
	}
}

// TakeDeleted forgets the subjects that have had no value since before the last call, and returns them to be purged.
func (r *Records) TakeDeleted() (subjects []string) {
	for subject, wasSo := range r.deleted {
		if _, changing := r.changed[subject]; wasSo && !changing {
			subjects = append(subjects, subject)
			delete(r.deleted, subject)
			delete(r.stored, subject)
		} else {
			r.deleted[subject] = true
		}
	}
	slices.Sort(subjects)
	return subjects
}

// Put has a value written, as it is at the end of the turn.
func (r *Records) Put(subject string, value any) {
	if r.changed == nil {
		r.changed = map[string]any{}
	}
	r.changed[subject] = value
}

// Delete has a subject's value deleted.
func (r *Records) Delete(subject string) { r.Put(subject, nil) }

// Flush adds the changed records to a turn, in reverse order of subject.
func (r *Records) Flush(turn *Turn) {
	for _, subject := range slices.Backward(slices.Sorted(maps.Keys(r.changed))) {
		write := journal.Write{Subject: subject, Replace: r.stored[subject]}
		if value := r.changed[subject]; value != nil {
			write.Data = wire.Encode(value)
		}
		turn.Writes = append(turn.Writes, write)
		r.Found(subject, write.Data)
	}
	r.changed = nil // A cleared map would keep its size, and every later turn would pay for that.
}

// Outdated is a set of subjects that newer subjects have replaced, and that retention is to purge.
type Outdated map[string]bool

// Add marks a subject as outdated.
func (o Outdated) Add(subject string) { o[subject] = true }

// Sorted returns the subjects in the order in which to purge them, so that no old state outlasts a newer one.
func (o Outdated) Sorted() []string { return slices.Sorted(maps.Keys(o)) }

// Purged notes that a subject is gone.
func (o Outdated) Purged(subject string) { delete(o, subject) }
