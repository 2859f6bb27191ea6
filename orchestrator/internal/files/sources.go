package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

const (
	scheme = "brine://"

	maxPreparing = 4
	// prepareWait is less than a client waits for an answer.
	prepareWait = 3 * time.Second
)

// A source is a call's argument that names a file.
type source struct {
	field, text string
	// digest is set for an upload. A source with no digest is a path under the roots.
	digest string
}

// sources lists what a spec's calls need from the master.
func sources(spec batch.Spec, plan batch.Plan) (all []source) {
	for field, call := range spec.AllCalls() {
		if !Sends(spec, plan, call) {
			continue
		}
		text := call.Source()
		digest := spec.Files[strings.TrimPrefix(text, scheme)]
		all = append(all, source{field: field + "fun", text: text, digest: digest})
	}
	return all
}

// Sends reports whether a call gets a file from the master.
// Salt fetches its own files, and a missing argument is the minion's to explain.
func Sends(spec batch.Spec, plan batch.Plan, call batch.Call) bool {
	text := call.Source()
	name, own := strings.CutPrefix(text, scheme)
	return text != "" && (own || spec.Files[name] != "" || !plan.Salt && !IsManaged(call))
}

// IsManaged reports whether a call is of a function that a user's module, with its own idea of a source, may replace.
func IsManaged(call batch.Call) bool {
	return call.Fun == "file.managed" || call.Fun == "archive.extracted"
}

// open finds a source under the first root that has it. Neither the path nor a link can lead out of that root.
func (s *Store) open(src source) (*os.File, error) {
	fault := func(format string, args ...any) error {
		return fmt.Errorf("%s: the file %.200q %s", src.field, src.text, fmt.Sprintf(format, args...))
	}
	name, own := strings.CutPrefix(src.text, scheme)
	switch {
	case !own:
		return nil, fault("was not given with --file; " +
			"give it, or write brine://PATH for one under the master's file_roots")
	case !filepath.IsLocal(name):
		return nil, fault("leads out of file_roots; write a path that stays inside")
	case len(s.Roots) == 0:
		return nil, fault("cannot be found, as the master has no file_roots; set that, or give the file with --file")
	}
	for _, dir := range s.Roots {
		root, err := os.OpenRoot(dir)
		var file *os.File
		if err == nil {
			file, err = root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // A FIFO would block.
			_ = root.Close()
		}
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fault("cannot be read under %s (%v); "+
				"check its permissions, and that no link is absolute or leads out", dir, err)
		}
		if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
			_ = file.Close()
			return nil, fault("is not a plain file; name one that is")
		}
		return file, nil
	}
	return nil, fault("is not under the leader's file_roots, %s; put it there, or give it with --file",
		strings.Join(s.Roots, " and "))
}

// Check returns a fault for each source that is neither an upload nor under the roots.
func (s *Store) Check(spec batch.Spec, plan batch.Plan) error { return s.check(sources(spec, plan)) }

// CheckStep is Check for a workflow's step, and passes over the sources that a reference will decide.
func (s *Store) CheckStep(spec batch.Spec, plan batch.Plan) error {
	return s.check(slices.DeleteFunc(sources(spec, plan), source.undecided))
}

func (src source) undecided() bool { return workflow.HasReference(src.text) }

func (s *Store) check(all []source) error {
	var faults document.FaultList
	for _, src := range all {
		if src.digest == "" {
			file, err := s.open(src)
			faults.Add(err)
			if err == nil {
				_ = file.Close()
			}
		}
	}
	return faults.Err()
}

// Prepare stores the files that a spec needs, and returns them by source. If that takes
// long it fails with [bus.CodePreparing] and carries on, for the same spec to ask again.
func (s *Store) Prepare(ctx context.Context, spec batch.Spec, plan batch.Plan) (map[string]bus.File, error) {
	return s.store(ctx, spec.RequestID, sources(spec, plan))
}

// Pin stores the files that a workflow names, as Prepare does, and puts their digests in its steps.
// So a step whose file has changed is a changed step, and a rollback sends the old content.
func (s *Store) Pin(ctx context.Context, w *workflow.Workflow) error {
	fromRoots := func(spec *batch.Spec) []source {
		all := sources(*spec, batch.Plan{Manner: batch.Manner{Salt: true}})
		return slices.DeleteFunc(all, func(src source) bool { return src.digest != "" || src.undecided() })
	}
	var needed []source
	for _, spec := range w.Batches() {
		for _, src := range fromRoots(spec) {
			if !slices.ContainsFunc(needed, func(other source) bool { return other.text == src.text }) {
				needed = append(needed, src)
			}
		}
	}
	files, err := s.store(ctx, "", needed)
	for _, spec := range w.Batches() {
		for _, src := range fromRoots(spec) {
			spec.Files = maps.Collect(maps.All(spec.Files))
			spec.Files[strings.TrimPrefix(src.text, scheme)] = files[src.text].SHA256
		}
	}
	return err
}

// Hold checks that some uploads are whole, and keeps them for a while. It takes long as Prepare does.
func (s *Store) Hold(ctx context.Context, digests []string) error {
	var needed []source
	for _, digest := range digests {
		needed = append(needed, source{text: digest, digest: digest})
	}
	_, err := s.store(ctx, "", needed)
	return err
}

func (s *Store) store(ctx context.Context, request string, needed []source) (map[string]bus.File, error) {
	if len(needed) == 0 {
		return nil, nil
	}
	if err := s.check(needed); err != nil {
		return nil, wire.Refuse(bus.CodeInvalid, "%.4000s", err.Error())
	}
	preparing := wire.Refuse(bus.CodePreparing, "the master is storing the job's files")
	flight := s.flights.DoChan(fmt.Sprint(request, needed), func() (any, error) {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
			return s.prepare(s.life, needed)
		default:
			return nil, preparing
		}
	})
	select {
	case result := <-flight:
		files, _ := result.Val.(map[string]bus.File)
		return files, result.Err
	case <-time.After(prepareWait):
		return nil, preparing
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) prepare(ctx context.Context, needed []source) (files map[string]bus.File, err error) {
	files = map[string]bus.File{}
	for _, src := range needed {
		if src.digest == "" {
			src.digest, err = s.copyIn(ctx, src)
		}
		if err == nil {
			files[src.text], err = s.seal(ctx, src.digest)
		}
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// copyIn stores a file from under the roots, unless the store has its content.
func (s *Store) copyIn(ctx context.Context, src source) (digest string, err error) {
	content, err := s.open(src)
	if err != nil {
		return "", wire.Refuse(bus.CodeInvalid, "%v", err)
	}
	defer content.Close()
	file, err := bus.Identify(content)
	if err != nil {
		return file.SHA256, err
	}
	for number := range max(file.Chunks(), 1) { // Even an empty file needs its label.
		data, err := file.ReadChunk(content, number)
		if err != nil {
			return file.SHA256, err
		}
		whole, err := s.Put(ctx, file, number, data)
		if whole || err != nil {
			return file.SHA256, err
		}
	}
	return file.SHA256, nil
}
