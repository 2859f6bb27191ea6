package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/cmd/internal/daemon"
)

// A flowFile is a workflow as somebody wrote it, with the flags that complete it.
type flowFile struct {
	batchFile
	inputs  map[string]any
	uploads []string
}

func (f *flowFile) addFlags(cmd *cobra.Command) { setFlag(cmd, &f.inputs, document.Word) }

// setFlag adds --set, whose values read makes of their text.
func setFlag(cmd *cobra.Command, inputs *map[string]any, read func(text string) any) {
	cmd.Flags().Func("set", "give an input its value, as `NAME=VALUE`; may repeat", func(pair string) error {
		name, value, hasValue := strings.Cut(pair, "=")
		if !hasValue || name == "" {
			return fmt.Errorf("%.40q is not an input and its value; write it like version=1.10", pair)
		}
		if value == "" {
			return fmt.Errorf(`%s: %w; for empty text, write %[1]s='""'`, name, daemon.ErrEmpty)
		}
		*inputs = maps.Collect(maps.All(*inputs))
		(*inputs)[name] = read(value)
		return nil
	})
}

// load reads a workflow with all that it includes, or names every fault. With bind, that takes in its inputs.
func (f *flowFile) load(path string, bind bool) (*workflow.Workflow, error) {
	w, err := workflow.Load(path, func(path string) ([]byte, error) {
		file, err := readBatchFile(path)
		if f.path == "" {
			f.batchFile = file
		}
		return file.data, err
	}, func(w *workflow.Workflow, nested bool) error {
		var faults []error
		for _, name := range slices.Sorted(maps.Keys(w.Steps)) {
			if s := w.Steps[name]; s != nil {
				faults = append(faults, checkCalls("steps."+name+".", s.Spec))
				if s.Undo != nil {
					faults = append(faults, checkCalls("steps."+name+".undo.", *s.Undo))
				}
			}
		}
		if bind && !nested {
			_, err := w.Bind(f.inputs)
			faults = append(faults, err)
		}
		return errors.Join(faults...)
	})
	if err != nil {
		return nil, usage("%v", err)
	}
	if inputs, unbound := w.Bind(f.inputs); unbound == nil {
		if err := w.Rehearse(inputs, nil); err != nil {
			return nil, f.refuse(nil, err)
		}
	}
	return w, nil
}

// attach stores each upload once, and names it in the steps that may need it. In any other it would count as a change.
func (f *flowFile) attach(w *workflow.Workflow, store storer) error {
	uploads, err := openUploads(f.uploads)
	if err != nil {
		return err
	}
	digests := map[io.ReaderAt]string{}
	once := func(content io.ReaderAt) (_ string, err error) {
		if digests[content] == "" {
			digests[content], err = store(content)
		}
		return digests[content], err
	}
	inputs, _ := w.Bind(f.inputs) // It has been checked.
	return attachLevel(w, filepath.Dir(f.path), inputs, uploads, once)
}

// attachLevel serves the steps of one file, whose sources count from its folder, and then those that it includes.
func attachLevel(w *workflow.Workflow, dir string, inputs map[string]any, uploads []upload, store storer) error {
	for _, step := range w.Steps {
		resolved, _ := step.Resolve(func(ref workflow.Reference) (any, error) {
			if value, isInput := inputs[ref.Input]; isInput {
				return value, nil
			}
			return "${{ later }}", nil
		})
		var err error
		if step.Definition != nil {
			inner, _ := step.Definition.Bind(resolved.With)
			err = attachLevel(step.Definition, includedDir(dir, step.Workflow), inner, uploads, store)
		} else {
			err = attachBatch(&step.Spec, resolved.Spec, dir, uploads, store)
		}
		if err == nil && step.Undo != nil {
			err = attachBatch(step.Undo, *resolved.Undo, dir, uploads, store)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func includedDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Dir(path)
	}
	return filepath.Dir(filepath.Join(dir, path))
}

func attachBatch(spec *batch.Spec, resolved batch.Spec, dir string, uploads []upload, store storer) error {
	needed := slices.DeleteFunc(slices.Clone(uploads), func(u upload) bool { return !mayNeed(*spec, u) })
	needed, err := withSources(needed, resolved, dir)
	if err != nil {
		return err
	}
	return attach(spec, needed, store)
}

func mayNeed(spec batch.Spec, u upload) bool {
	for _, call := range spec.AllCalls() {
		source := call.Source()
		if strings.TrimPrefix(source, "brine://") == u.name || u.isAt(source) || workflow.HasReference(source) {
			return true
		}
	}
	return false
}
