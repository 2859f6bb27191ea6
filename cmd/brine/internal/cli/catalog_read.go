package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/runbook"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
)

// A writtenCatalog is the documents in some files, with all that their runbooks name. The master judges them.
type writtenCatalog struct {
	documents []bus.DocumentSource
	// files has the path of each file to upload, by its SHA-256.
	files map[string]string
	// faults are those that the master cannot find.
	faults document.FaultList
}

// A catalogFile is one file that may hold documents.
type catalogFile struct {
	writtenCatalog
	path string
	// named has the absolute path of each file that its runbooks name.
	named []string
}

// readCatalog reads files, and folders at any depth. A file that a runbook names is that runbook's, and no document.
func readCatalog(paths []string) (*writtenCatalog, error) {
	var files []*catalogFile
	named := map[string]bool{}
	seen := map[string]bool{}
	for _, path := range paths {
		found, err := findDocumentFiles(path)
		if err != nil {
			return nil, usage("%v; check the path", err)
		}
		for _, path := range found {
			if !seen[absolute(path)] {
				seen[absolute(path)] = true
				files = append(files, readCatalogFile(path))
			}
		}
	}
	for _, f := range files {
		for _, path := range f.named {
			named[path] = path != absolute(f.path)
		}
	}
	all := &writtenCatalog{files: map[string]string{}}
	for _, f := range files {
		if !named[absolute(f.path)] {
			all.documents = append(all.documents, f.documents...)
			all.faults = append(all.faults, f.faults...)
			maps.Copy(all.files, f.files)
		}
	}
	return all, nil
}

func absolute(path string) string {
	full, _ := filepath.Abs(path) // Without a working folder no relative path can be read either.
	return full
}

// findDocumentFiles returns a path itself or, for a folder, the YAML and JSON files in it that are not hidden.
func findDocumentFiles(path string) (found []string, err error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		isHidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		full := filepath.Join(path, name)
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", path, err)
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case isHidden || entry.IsDir():
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			found = append(found, full)
		case entry.Type() == fs.ModeSymlink && isFolder(full):
			tell("Notice: %s is a link to a folder, and is not searched for documents; name it too if it has any", full)
		}
		return nil
	})
	return found, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func readText(path string) (string, error) {
	file, err := readBatchFile(path)
	if err != nil {
		return "", err
	}
	text, err := document.Text(file.data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func readCatalogFile(path string) *catalogFile {
	f := &catalogFile{path: path}
	f.files = map[string]string{}
	text, err := readText(path)
	f.faults.Add(err)
	for _, part := range document.Split(text) {
		source := bus.DocumentSource{File: path, Line: part.Line}
		source.Text = part.Text
		var written struct {
			Kind string `json:"kind"`
			runbook.Runbook
		}
		_ = document.Decode(path, []byte(part.Text), &written) // The master names the faults.
		if written.Kind == "runbook" {
			f.complete(&source, &written.Runbook)
		}
		f.documents = append(f.documents, source)
	}
	return f
}

// complete adds the workflows that a runbook includes, and the digests of its files.
func (f *catalogFile) complete(source *bus.DocumentSource, book *runbook.Runbook) {
	source.Includes = map[string]string{}
	source.Files = map[string]string{}
	_ = book.Include(func(name string) ([]byte, error) { // The master names the faults.
		text, err := readText(f.name(name))
		if err == nil {
			source.Includes[name] = text
		} else {
			f.faults.Add(err)
		}
		return []byte(text), err
	})
	for _, name := range book.Files() {
		if !filepath.IsLocal(name) || workflow.HasReference(name) {
			continue
		}
		path := f.name(name)
		digest, err := storeFile(path, identify)
		if err == nil {
			source.Files[filepath.Clean(name)] = digest
			f.files[digest] = path
		} else if !errors.Is(err, fs.ErrNotExist) {
			f.faults.Add(err)
		}
	}
	var faults document.FaultList
	for path, spec := range book.Batches() {
		faults.Add(checkCalls(path, *spec))
	}
	if len(faults) > 0 {
		part := document.Part{Line: source.Line, Text: source.Text}
		f.faults.Add(document.Faults(f.path, part.InPlace(), nil, faults.Err()))
	}
}

// name notes that a runbook names a file, and returns the file's path.
func (f *catalogFile) name(name string) string {
	path := filepath.Join(filepath.Dir(f.path), name)
	f.named = append(f.named, absolute(path))
	return path
}

func storeFile(path string, store storer) (digest string, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a plain file; pack it into one", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return store(file)
}

func (w *writtenCatalog) upload(store storer) error {
	for _, digest := range slices.Sorted(maps.Keys(w.files)) {
		stored, err := storeFile(w.files[digest], store)
		if err == nil && stored != digest {
			err = usage("it changed as it was read; apply again")
		}
		if err != nil {
			return fmt.Errorf("%s was not uploaded, and nothing is applied: %w", w.files[digest], err)
		}
	}
	return nil
}
