// Package runbook says what a runbook is: a batch or a workflow with typed inputs, which users run as it is written.
//
// Nothing here does I/O.
package runbook

import (
	"fmt"
	"iter"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
)

// A Runbook is a job with inputs. Call [Runbook.Include] and [Runbook.Validate] before any other method.
type Runbook struct {
	Inputs map[string]Input `json:"inputs,omitempty"`
	Job    Job              `json:"job"`
}

// A Job is a batch or, with Steps, a workflow. A workflow uses only the name, the priority and the locks of the spec.
type Job struct {
	batch.Spec
	RollbackOnFailure bool                      `json:"rollback_on_failure,omitempty" blank:"refuse"`
	Steps             map[string]*workflow.Step `json:"steps,omitempty"`
}

// Workflow returns the job as a workflow that shares its steps, or nil if the job is a batch.
func (r *Runbook) Workflow() *workflow.Workflow {
	if r.Job.Steps == nil {
		return nil
	}
	w := &workflow.Workflow{
		Name:              r.Job.Name,
		Inputs:            map[string]any{},
		Priority:          r.Job.Priority,
		Locks:             r.Job.Locks,
		RollbackOnFailure: r.Job.RollbackOnFailure,
		Steps:             r.Job.Steps,
	}
	for name := range r.Inputs {
		w.Inputs[name] = nil // Bind gives every one a value.
	}
	return w
}

// Batches yields every batch of the job, each with its path, such as "job.steps.web.".
func (r *Runbook) Batches() iter.Seq2[string, *batch.Spec] {
	return func(yield func(string, *batch.Spec) bool) {
		w := r.Workflow()
		if w == nil {
			yield("job.", &r.Job.Spec)
			return
		}
		for path, spec := range w.Batches() {
			if !yield("job."+path, spec) {
				return
			}
		}
	}
}

// Include fills in the workflows that steps name by path. Every path that read gets is from the runbook's folder.
func (r *Runbook) Include(read func(path string) ([]byte, error)) error {
	readLocal := func(path string) ([]byte, error) {
		if !filepath.IsLocal(path) {
			return nil, leadsOut(path)
		}
		return read(filepath.Clean(path))
	}
	var faults document.FaultList
	for _, name := range slices.Sorted(maps.Keys(r.Job.Steps)) {
		step := r.Job.Steps[name]
		if step == nil || step.Workflow == "" {
			continue
		}
		path := "job.steps." + name + ".workflow: "
		faults.Check(step.Definition == nil, "%sit stands in place of definition; keep one", path)
		var err error
		step.Definition, err = workflow.Load(step.Workflow, readLocal, nil)
		faults.AddLines(path, err)
	}
	return faults.Err()
}

func leadsOut(path string) error {
	return fmt.Errorf("%.200q is not within the runbook's folder; put it there, and write its path from there", path)
}

// Files yields the files that are stored with the runbook: the path of the field that names one, and the name.
// A brine:// or salt:// file is not among them.
func (r *Runbook) Files() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for path, spec := range r.Batches() {
			for field, call := range spec.AllCalls() {
				source := call.Source()
				if source != "" && !strings.Contains(source, "://") && !yield(path+field+"fun", source) {
					return
				}
			}
		}
	}
}

// Validate returns every fault that needs no master to find, one a line, each starting with its path.
func (r *Runbook) Validate() error {
	var faults document.FaultList
	for _, name := range slices.Sorted(maps.Keys(r.Inputs)) {
		faults.Check(inputName.MatchString(name),
			"inputs: %.80q is not a name; write up to 64 letters, digits, - and _", name)
		faults.AddLines("inputs."+name+".", r.Inputs[name].validate())
	}
	if w := r.Workflow(); w != nil {
		allowed := batch.Spec{Queueing: batch.Queueing{Priority: w.Priority, Locks: w.Locks}}
		allowed.Name = w.Name
		faults.Check(reflect.DeepEqual(r.Job.Spec, allowed),
			"job: a workflow takes only steps, name, priority, locks and rollback_on_failure; move the rest to a step")
		faults.AddLines("job.", w.Validate())
	} else {
		faults.AddLines("job.", r.validateBatch())
	}
	for path, spec := range r.Batches() {
		faults.AddLines(path, checkUnattended(spec))
	}
	faults.Add(r.checkTargets())
	for field, name := range r.Files() {
		if workflow.HasReference(name) {
			faults.Addf("%s: an input cannot choose a file that is stored with the runbook; write its name", field)
		} else if !filepath.IsLocal(name) {
			faults.Addf("%s: %w", field, leadsOut(name))
		}
	}
	return faults.Err()
}

func (r *Runbook) validateBatch() error {
	standIns := map[string]any{}
	for name := range r.Inputs {
		standIns[name] = "x"
	}
	spec, err := workflow.Fill(r.Job.Spec, standIns)
	var faults document.FaultList
	faults.Add(err)
	faults.Add(spec.Validate())
	faults.Check(!r.Job.RollbackOnFailure, "rollback_on_failure: only a workflow has that; write on_failure")
	faults.Check(spec.Overrides == batch.Overrides{},
		"break_glass: it and include_held are for one run; remove them, and give --break-glass or --include-held")
	faults.Check(spec.RequestID == "", "request_id: every run has its own; remove it")
	return faults.Err()
}

// checkUnattended finds what a batch may have only if its author is there to run it.
func checkUnattended(spec *batch.Spec) error {
	var faults document.FaultList
	faults.Check(spec.Secrets == nil && spec.SecretValues == nil,
		"secrets: they come from a person's environment; write stored_secrets, and use `brine secrets set`")
	faults.Check(spec.Files == nil, "files: a file that a call names is stored by itself; remove this")
	return faults.Err()
}
