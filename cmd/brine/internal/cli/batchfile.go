package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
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
		if file, err = os.Open(path); err != nil {
			return f, usage("%v; check the path given with -f", err)
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(file, 8<<20)) // Past what Decode takes, so that it says so.
	if err != nil {
		return f, usage("%v; check the path given with -f", err)
	}
	return batchFile{path, data}, nil
}

// refuse joins the faults in reading the file with those of the spec that it
// gave, each with its line. A field that could not be read is not judged again.
func (f batchFile) refuse(reading, judging error) error {
	var lines []string
	if reading != nil {
		lines = strings.Split(reading.Error(), "\n")
	}
	field := func(line string) string { return strings.Join(strings.SplitN(line+": : ", ": ", 3)[:2], ": ") }
	if read := lines; judging != nil {
		for line := range strings.SplitSeq(document.Locate(f.path, f.data, judging.Error()), "\n") {
			if !slices.ContainsFunc(read, func(other string) bool { return field(other) == field(line) }) {
				lines = append(lines, line)
			}
		}
	}
	return usage("%s", strings.Join(lines, "\n"))
}

// An upload is an operator's file, and the name by which calls know it.
type upload struct {
	name string
	path string // As it was typed, by which calls may know it too.
	file *os.File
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

// attach names the uploads in a spec by what store makes of each.
func attach(spec *batch.Spec, uploads []upload, store func(io.ReaderAt) (string, error)) (err error) {
	if spec.Files == nil && len(uploads) > 0 {
		spec.Files = map[string]string{}
	}
	for _, u := range uploads {
		if spec.Files[u.name], err = store(u.file); exitCode(err) == exitLostContact {
			return exit(exitUnavailable, "%s was not uploaded, and nothing has run: %v", u.name, err)
		} else if err != nil {
			return fmt.Errorf("%s was not uploaded: %w", u.name, err)
		}
		for _, call := range spec.AllCalls() {
			if source := call.Source(); source != "" && filepath.Clean(source) == filepath.Clean(u.path) && spec.Files[source] == "" {
				spec.Files[source] = spec.Files[u.name]
			}
		}
	}
	return nil
}

// checkCalls finds what the minions would refuse in a batch of several calls, where that
// could leave a machine half way. It can only warn of a name, which may be an operator's module.
func checkCalls(spec batch.Spec) error {
	if len(spec.Calls)+len(spec.OnFailure) == 0 || strings.Contains(strings.Join(spec.Executors, ","), batch.SaltCall) {
		return nil
	}
	var faults []error
	for path, call := range spec.AllCalls() {
		if nearest, err := minion.CheckCall(call); err != nil {
			faults = append(faults, fmt.Errorf("%sfun: %s", path, strings.ReplaceAll(err.Error(), "\n", "; ")))
		} else if nearest != call.Fun && call.Fun != "" {
			tell("Notice: %sfun: %.80s is not built in, so it fails where it is not a module; the nearest built-in is %s", path, call.Fun, nearest)
		}
	}
	return errors.Join(faults...)
}
