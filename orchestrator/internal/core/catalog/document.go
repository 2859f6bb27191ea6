package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// The kinds of document.
const (
	KindData      = "data"
	KindNodegroup = "nodegroup"
	KindNotifier  = "notifier"
	KindPolicy    = "policy"
	KindProvider  = "provider"
	KindRunbook   = "runbook"
	KindSchedule  = "schedule"
	KindTrigger   = "trigger"
)

// A kind says how to read the documents of one kind, and how many there may be.
type kind struct {
	newBody func() body
	most    int
}

var kinds = map[string]kind{
	KindData:      {func() body { return new(Data) }, 50_000},
	KindNodegroup: {func() body { return new(Nodegroup) }, 5000},
	KindNotifier:  {func() body { return new(Notifier) }, 100},
	KindPolicy:    {func() body { return new(Policy) }, 200},
	KindProvider:  {func() body { return new(Provider) }, 100},
	KindRunbook:   {func() body { return new(Runbook) }, 5000},
	KindSchedule:  {func() body { return new(Schedule) }, 20_000},
	KindTrigger:   {func() body { return new(Trigger) }, 200},
}

// A body is what a document says. Each of its faults is a line that starts with the path of a field.
type body interface {
	// settle completes a body that has just been decoded, and finds the faults that it has by itself.
	settle(bus.DocumentContent) error
	// checkIn finds the faults that it has among the other documents.
	checkIn(*View) error
}

// A Header is what every document starts with.
type Header struct {
	Kind        string `json:"kind"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

const (
	maxNameLength  = 64
	maxDescription = 1000
	// maxDocument bounds a text with its includes, so that a document fits in a reply and a runbook in a request.
	maxDocument = 256 << 10
)

// A Document is one version of a document. It never changes, so any goroutine may use it.
// Only its text is stored, and that is read again at each recovery.
type Document struct {
	bus.Document
	// Created is when the name came into use. It tells the document from an earlier one that was deleted.
	Created bus.Time `json:"created"`

	body body // Nil unless it is current, and can be read.
	// source is where its faults are, while it is being applied.
	source *bus.DocumentSource
}

// CheckKind refuses what is not a kind of document.
func CheckKind(name string) error {
	if _, known := kinds[name]; !known {
		all := strings.Join(slices.Sorted(maps.Keys(kinds)), ", ")
		return fmt.Errorf("kind: %.40q is not a kind of document; write one of %s", name, all)
	}
	return nil
}

// read returns what a source says, and every fault that it has by itself.
// The document has no name if not even that can be told, and no body if it has any fault.
func read(source *bus.DocumentSource) (*Document, error) {
	d := &Document{Document: bus.Document{DocumentContent: source.DocumentContent}, source: source}
	if d.size() > maxDocument {
		const text = "kind: the document is larger than %d KiB with all that it includes; move long parts to a script"
		return d, d.locate(nil, fmt.Errorf(text, maxDocument>>10))
	}
	var header Header
	reading := document.Decode("", []byte(d.Text), &header) // The keys of its kind are faults here.
	if header.Kind == "" && reading != nil && !strings.Contains(reading.Error(), "unknown key") {
		return d, d.locate(new(Header), nil)
	}
	if err := CheckKind(header.Kind); err != nil {
		return d, d.locate(nil, err)
	}
	d.Description = header.Description
	var faults document.FaultList
	if target.CheckID(header.Name) == nil && len(header.Name) <= maxNameLength {
		d.DocumentName = bus.DocumentName{Kind: header.Kind, Name: header.Name}
	} else {
		faults.Addf("name: %.80q is not a name; write up to %d letters, digits, . - and _", header.Name, maxNameLength)
	}
	faults.Check(len(d.Description) <= maxDescription, "description: longer than %d bytes; shorten it", maxDescription)

	k := kinds[header.Kind]
	b := k.newBody()
	reading = document.Decode("", []byte(d.Text), b)
	faults.Add(b.settle(d.DocumentContent))
	if reading != nil || len(faults) > 0 {
		return d, d.locate(k.newBody(), faults.Err())
	}
	d.body = b
	return d, nil
}

// reread gives a stored document its body. If that fails, [View.Warnings] tells of it.
func (d *Document) reread() {
	fresh, _ := read(&bus.DocumentSource{DocumentContent: d.DocumentContent})
	d.body = fresh.body
}

// locate gives each fault its file and line. Unless into is nil, it adds the faults in decoding the text into that.
func (d *Document) locate(into any, faults error) error {
	file := cmp.Or(d.source.File, "document")
	part := document.Part{Line: min(max(d.source.Line, 1), maxLine), Text: d.Text}
	text := part.InPlace()
	var reading error
	if into != nil {
		reading = document.Decode(file, text, into)
	}
	located := document.Faults(file, text, reading, faults)
	if located == nil {
		return nil
	}
	var all document.FaultList
	for fault := range strings.SplitSeq(located.Error(), "\n") {
		if !strings.HasPrefix(fault, file+":") { // What a document lacks has no line of its own.
			fault = fmt.Sprintf("%s:%d: %s", file, part.Line, fault)
		}
		all.Add(errors.New(fault))
	}
	return all.Err()
}

// maxLine is more than any file has.
const maxLine = 1 << 20

// size stands for the memory that a version takes.
func (d *Document) size() int {
	const overhead = 128
	size := overhead + len(d.Text) + len(d.Files)*overhead
	for path, text := range d.Includes {
		size += len(path) + len(text)
	}
	return size
}

func (d *Document) hasContent(c bus.DocumentContent) bool {
	return d.Text == c.Text && maps.Equal(d.Includes, c.Includes) && maps.Equal(d.Files, c.Files)
}

// Diff returns the unified diff to a version from the one before it, which may be nil.
func (d *Document) Diff(before *Document) string {
	before = cmp.Or(before, new(Document))
	name := d.Kind + "/" + d.Name
	var diff strings.Builder
	diff.WriteString(udiff.Unified(name, name, before.Text, d.Text))
	paths := slices.AppendSeq(slices.Collect(maps.Keys(before.Includes)), maps.Keys(d.Includes))
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		diff.WriteString(udiff.Unified(name+"/"+path, name+"/"+path, before.Includes[path], d.Includes[path]))
	}
	diff.WriteString(udiff.Unified(name+" (files)", name+" (files)", before.fileList(), d.fileList()))
	return diff.String()
}

func (d *Document) fileList() string {
	var list strings.Builder
	for _, path := range slices.Sorted(maps.Keys(d.Files)) {
		fmt.Fprintf(&list, "%s sha256:%.12s\n", path, d.Files[path])
	}
	return list.String()
}

// BodyOf returns what a document says, or nil if there is no document or it is of another kind.
func BodyOf[Body any](d *Document) *Body {
	if d == nil {
		return nil
	}
	b, _ := any(d.body).(*Body)
	return b
}
