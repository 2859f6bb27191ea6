package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/runbook"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
	"github.com/brine/brine/minion"
)

// A batchFile is a spec as somebody wrote it. The zero value stands for none.
type batchFile struct {
	path string
	data []byte
}

// readBatchFile reads a path, or stdin for "-".
func readBatchFile(path string) (f batchFile, err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return f, usage("%v; check the path", err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, 8<<20)) // Past what Decode takes, so that it says so.
	if err != nil {
		return f, usage("%v; check the path", err)
	}
	return batchFile{path, data}, nil
}

// refuse gives all the faults of a file, each with its line.
func (f batchFile) refuse(reading, judging error) error {
	return usage("%v", document.Faults(f.path, f.data, reading, judging))
}

// A writtenBatch is what a batch file says.
type writtenBatch struct {
	batch.Spec
	// Inputs has each input's default, as a workflow's has.
	Inputs map[string]any `json:"inputs"`
}

// fill returns the batch with its inputs' values. In a file without inputs, ${{ is only text, as it always was.
func (w writtenBatch) fill(given map[string]any) (batch.Spec, error) {
	if w.Inputs == nil && given == nil {
		if text, _ := bus.Encode(w.Spec); bytes.Contains(text, []byte("${{ inputs.")) {
			tell("Notice: the file declares no inputs, so ${{ inputs.NAME }} is sent as it is written")
		}
		return w.Spec, nil
	}
	values, unbound := (&workflow.Workflow{Inputs: w.Inputs}).Bind(given)
	unbound = errors.Join(unbound, w.checkDefaults())
	for name, value := range values {
		if value == nil { // That fault is named, and must lead to no others.
			values[name] = "x"
		}
	}
	spec, err := workflow.Fill(w.Spec, values)
	return spec, errors.Join(unbound, err)
}

// checkDefaults refuses an input that is declared as a runbook's, since nothing would check its value.
func (w writtenBatch) checkDefaults() error {
	var faults document.FaultList
	for _, name := range slices.Sorted(maps.Keys(w.Inputs)) {
		fields, isMap := w.Inputs[name].(map[string]any)
		text, err := bus.Encode(fields)
		isDeclared := isMap && len(fields) > 0 && err == nil && document.Decode("", text, new(runbook.Input)) == nil
		faults.Check(!isDeclared, "inputs.%s: only a runbook's inputs have types; write the default, or null", name)
	}
	return faults.Err()
}

// An upload is an operator's file, and the name by which calls know it.
type upload struct {
	name string
	path string // As it was typed, by which calls may know it too.
	file *os.File
}

func (u upload) isAt(source string) bool {
	return source != "" && filepath.Clean(source) == filepath.Clean(u.path)
}

// openUploads opens what was given as PATH or NAME=PATH. The files stay open until the command exits.
func openUploads(given []string) (uploads []upload, err error) {
	for _, path := range given {
		name := filepath.Base(path)
		if _, err := os.Stat(path); err != nil && strings.Contains(path, "=") {
			name, path, _ = strings.Cut(path, "=")
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, usage("--file: %s is not a plain file; pack it into one", path)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, usage("--file: %v; check the path", err)
		}
		if slices.ContainsFunc(uploads, func(u upload) bool { return u.name == name }) {
			return nil, usage("--file: two files are named %s; give one as NAME=PATH", name)
		}
		uploads = append(uploads, upload{name, path, file})
	}
	return uploads, nil
}

// A storer returns a file's SHA-256, and may upload it.
type storer func(io.ReaderAt) (string, error)

func identify(content io.ReaderAt) (string, error) {
	file, err := bus.Identify(content)
	return file.SHA256, err
}

// uploading lets files be uploaded. That may take long, and until the job is there Ctrl-C has only to end it.
func uploading(ctx context.Context, c *client.Client, upload func(storer) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	view := render.NewView(os.Stdout, os.Stderr, render.Options{})
	c.Transferring = view.Uploading
	err := upload(func(content io.ReaderAt) (string, error) { return c.Upload(ctx, content) })
	_ = view.Close(&bus.Record{}) // It has no results to write.
	if ctx.Err() != nil {
		return exitError{code: exitInterrupted}
	}
	return err
}

// attach names the uploads in a spec by what store makes of each.
func attach(spec *batch.Spec, uploads []upload, store storer) (err error) {
	if spec.Files == nil && len(uploads) > 0 {
		spec.Files = map[string]string{}
	}
	for _, u := range uploads {
		spec.Files[u.name], err = store(u.file)
		if exitCode(err) == exitLostContact {
			return exit(exitUnavailable, "%s was not uploaded, and nothing has run: %v", u.name, err)
		}
		if err != nil {
			return fmt.Errorf("%s was not uploaded: %w", u.name, err)
		}
		for _, call := range spec.AllCalls() {
			if source := call.Source(); u.isAt(source) && spec.Files[source] == "" {
				spec.Files[source] = spec.Files[u.name]
			}
		}
	}
	return nil
}

// checkCalls finds what the minions would refuse, for where that could leave a machine or a
// workflow half way. It can only warn of a name, which may be an operator's module.
func checkCalls(prefix string, spec batch.Spec) error {
	if strings.Contains(strings.Join(spec.Executors, ","), batch.SaltCall) {
		return nil
	}
	var faults []error
	for path, call := range spec.AllCalls() {
		path = prefix + path
		nearest, err := minion.CheckCall(call)
		if err != nil && !workflow.HasReference(fmt.Sprint(call.Shown())) {
			faults = append(faults, fmt.Errorf("%sfun: %s", path, strings.ReplaceAll(err.Error(), "\n", "; ")))
		} else if nearest != call.Fun && call.Fun != "" && !workflow.HasReference(call.Fun) {
			tell("Notice: %sfun: %.80s is not built in, so it fails where it is not a module, "+
				"and one of Salt's needs the executor salt_call; the nearest built-in is %s", path, call.Fun, nearest)
		}
	}
	return errors.Join(faults...)
}
