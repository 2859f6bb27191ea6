package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// maxFaults bounds the documents whose faults a refusal names.
const maxFaults = 50

// An Author is who makes a change, and when.
type Author struct {
	Name string
	At   time.Time
}

// Apply works out what some sources would change. With prune, it deletes the documents that are not among them.
// The error names every fault, one a line.
func (v *View) Apply(by Author, sources []bus.DocumentSource, prune bool) (*Change, error) {
	if len(sources) == 0 {
		return nil, refuse(document.FaultList{errors.New("there is no document to apply; write one that has a kind")})
	}
	given, faults := readAll(sources)
	change := &Change{base: v}
	for _, d := range given.inOrder {
		current := v.Get(d.Kind, d.Name)
		if current != nil && current.body != nil && current.hasContent(d.DocumentContent) {
			change.Unchanged++
		} else {
			change.add(by, d)
		}
	}
	for d := range v.All("") {
		if prune && given.byName[d.DocumentName] == nil {
			change.add(by, deletionOf(d))
		}
	}
	change.next = v.with(change.Versions)
	if len(faults) < maxFaults {
		faults = append(faults, change.check(given.byName)...)
	}
	if len(faults) > 0 {
		return nil, refuse(faults)
	}
	for _, d := range change.Versions {
		d.source = nil
	}
	return change, nil
}

// Delete works out the deletion of one document.
func (v *View) Delete(by Author, name bus.DocumentName) (*Change, error) {
	d, err := v.Find(name.Kind, name.Name)
	if err != nil {
		return nil, err
	}
	change := &Change{base: v}
	change.add(by, deletionOf(d))
	change.next = v.with(change.Versions)
	return change, refuse(change.check(nil))
}

func deletionOf(d *Document) *Document {
	return &Document{Document: bus.Document{DocumentName: d.DocumentName, Deleted: true}}
}

func refuse(faults document.FaultList) error {
	if len(faults) == 0 {
		return nil
	}
	if len(faults) >= maxFaults {
		faults = append(faults[:maxFaults], errors.New("there may be more faults; mend these first"))
	}
	return wire.Refuse(bus.CodeInvalid, "%.60000s", faults.Err().Error())
}

// givenDocuments are those of one apply that have a name.
type givenDocuments struct {
	inOrder []*Document
	byName  map[bus.DocumentName]*Document
}

func readAll(sources []bus.DocumentSource) (given givenDocuments, faults document.FaultList) {
	given.byName = map[bus.DocumentName]*Document{}
	for i := 0; i < len(sources) && len(faults) < maxFaults; i++ {
		d, err := read(&sources[i])
		faults.Add(err)
		switch first := given.byName[d.DocumentName]; {
		case d.Name == "":
		case first != nil:
			const text = "name: the %s is also defined at %s:%d; rename or remove one"
			faults.Add(d.locate(nil, fmt.Errorf(text, d.DocumentName, first.source.File, first.source.Line)))
		default:
			given.inOrder = append(given.inOrder, d)
			given.byName[d.DocumentName] = d
		}
	}
	return given, faults
}

// add makes a document the next version under its name.
func (ch *Change) add(by Author, d *Document) {
	d.Applied = bus.Time{Time: by.At.UTC().Truncate(time.Millisecond)} // As it is read back.
	d.AppliedBy = by.Name
	d.Created = d.Applied
	d.Version = 1
	if last := ch.base.last(d.DocumentName); last != nil {
		d.Version = last.Version + 1
	}
	if current := ch.Before(d); current != nil {
		d.Created = current.Created
	}
	ch.Versions = append(ch.Versions, d)
}

// Next returns the catalog as it would be after the change.
func (ch *Change) Next() *View { return ch.next }

// Before returns the version that one of the change's versions replaces, or nil.
func (ch *Change) Before(d *Document) *Document { return ch.base.Get(d.Kind, d.Name) }

// check returns the faults of the given documents, and those that the change would give any other.
func (ch *Change) check(given map[bus.DocumentName]*Document) (faults document.FaultList) {
	for d := range ch.next.All("") {
		if d.body == nil || len(faults) >= maxFaults {
			continue
		}
		err := d.body.checkIn(ch.next)
		switch written := given[d.DocumentName]; {
		case err == nil:
		case written != nil:
			faults.Add(written.locate(nil, err))
		case d.body.checkIn(ch.base) == nil: // Otherwise a change of the config has broken it, and not this one.
			faults.AddLines("the "+d.String()+" would break, so change or delete that too: ", err)
		}
	}
	faults.Add(ch.checkConfig())
	faults.Add(ch.checkSecretTargets())
	faults.Add(ch.next.checkSize())
	return faults
}

func (v *View) checkSize() error {
	var faults document.FaultList
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		faults.Check(len(v.current[name]) <= kinds[name].most,
			"there would be more than %d documents of the kind %s; delete some", kinds[name].most, name)
	}
	faults.Check(sizeOf(v.All("")) <= maxCurrentBytes,
		"the documents would come to more than %d MiB; move long parts to scripts", maxCurrentBytes>>20)
	return faults.Err()
}
