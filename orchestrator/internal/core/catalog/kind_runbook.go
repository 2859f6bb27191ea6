package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/runbook"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/joblog"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Runbook is a job with inputs. Its batches have the digests of its files.
type Runbook struct {
	Header
	runbook.Runbook
}

func (r *Runbook) settle(content bus.DocumentContent) error {
	err := r.Include(func(path string) ([]byte, error) {
		text, given := content.Includes[path]
		if !given {
			return nil, notGiven(path)
		}
		return []byte(text), nil
	})
	if err != nil {
		return err
	}
	if err := r.Validate(); err != nil {
		return err
	}
	var faults document.FaultList
	named := map[string]bool{}
	for field, name := range r.Files() {
		path := filepath.Clean(name)
		named[path] = true
		faults.Check(batch.IsDigest(content.Files[path]), "%s: %w", field, notGiven(path))
	}
	// An export writes each of them to its path.
	given := slices.Concat(slices.Sorted(maps.Keys(content.Files)), slices.Sorted(maps.Keys(content.Includes)))
	for _, path := range given {
		_, included := content.Includes[path]
		faults.Check(named[path] || included && filepath.IsLocal(path), "job: it has no use for the file %.200q", path)
	}
	r.attach(content.Files)
	return faults.Err()
}

func notGiven(path string) error {
	return fmt.Errorf("the file %.200q cannot be read; put it there, counting from the runbook's folder", path)
}

func (r *Runbook) attach(files map[string]string) {
	for _, spec := range r.Batches() {
		for _, call := range spec.AllCalls() {
			if digest := files[filepath.Clean(call.Source())]; digest != "" {
				spec.Files = maps.Collect(maps.All(spec.Files))
				spec.Files[call.Source()] = digest
			}
		}
	}
}

func (r *Runbook) checkIn(v *View) error {
	var faults document.FaultList
	for path, spec := range r.Batches() {
		_, err := v.Sealed(*spec)
		faults.AddLines(path, err)
		check := func(field, text, targetType string) {
			opts := target.Options{Type: targetType, Delimiter: spec.Delimiter, Nodegroups: v.Nodegroups}
			if _, err := target.Parse(text, opts); err != nil && text != "" && !workflow.HasReference(text) {
				faults.Addf("%s%s: %w", path, field, err)
			}
		}
		check("tgt", spec.Target.String(), spec.TargetType)
		for _, text := range spec.Limit {
			check("limit", text, "compound")
		}
		for _, text := range spec.Exclude {
			check("exclude", text, "compound")
		}
	}
	for path, wanted := range r.nodeRequests() {
		faults.AddLines("job."+path+".", v.CheckNodes(wanted))
	}
	return faults.Err()
}

func (r *Runbook) nodeRequests() iter.Seq2[string, batch.Nodes] {
	return nodes.RequestsOf(cmp.Or(r.Workflow(), new(workflow.Workflow)))
}

func (r *Runbook) borrows() bool {
	for range r.nodeRequests() {
		return true
	}
	return false
}

// CheckConfinable refuses a runbook that would work on other minions than those that it is limited to.
func (r *Runbook) CheckConfinable() error {
	for path, spec := range r.Batches() {
		for field, call := range spec.AllCalls() {
			if call.RunOn != "" {
				return fmt.Errorf("a minion's own event may start work only on that minion, "+
					"and the runbook %s has %s%srun_on; remove that", r.Name, path, field)
			}
		}
	}
	return nil
}

// A Run is how a schedule or a trigger runs a runbook.
type Run struct {
	Runbook string `json:"runbook"`
	// With gives the runbook its inputs.
	With map[string]any `json:"with,omitempty"`
}

// find returns the runbook, which is nil if it has faults of its own.
func (u Run) find(v *View) (*Runbook, error) {
	if u.Runbook == "" {
		return nil, errors.New("runbook: it is missing; name the runbook to run")
	}
	return BodyOf[Runbook](v.Get(KindRunbook, u.Runbook)), v.checkName("runbook", KindRunbook, u.Runbook)
}

func (u Run) checkInputs(r *runbook.Runbook) error {
	var faults document.FaultList
	_, err := r.Bind(u.With)
	faults.AddLines("with.", err)
	return faults.Err()
}

// A Firing asks for the job of a schedule or a trigger. It is planned beside the loop, and then given to the core.
type Firing struct {
	Run
	Cause bus.Cause
	// Limit narrows the runbook's targets. With Confined, nothing may run on any other minion.
	Limit    batch.Target
	Confined bool
	Terms    joblog.FiringTerms
}

// RetryTime is how soon a firing is tried again that the master could not take for now.
const RetryTime = 2 * time.Second

// IsPassing reports whether a fault of a firing may go away by itself, as a drain or a full queue does.
func IsPassing(fault error) bool {
	code := wire.CodeOf(fault)
	return code == "" || code == bus.CodeUnavailable || code == bus.CodePreparing
}

// A Jobs filter chooses jobs by the name of their runbook, schedule or trigger.
type Jobs []string

// Has reports whether the filter chooses the job that has a cause, which may be nil.
func (names Jobs) Has(cause *bus.Cause) bool {
	return cause != nil && (slices.Contains(names, cause.Name) || slices.Contains(names, cause.Runbook))
}

func (names Jobs) checkIn(v *View) error {
	var faults document.FaultList
	for _, name := range names {
		known := cmp.Or(v.Get(KindRunbook, name), v.Get(KindSchedule, name), v.Get(KindTrigger, name))
		faults.Check(known != nil, "of: there is no runbook, schedule or trigger %.80q; correct the name", name)
	}
	return faults.Err()
}
