package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// withSources adds to some uploads the sources of file.managed and archive.extracted that are files here.
// A relative source counts from a folder. One that is not here may be a module's business, and so is no error.
func withSources(uploads []upload, spec batch.Spec, dir string) ([]upload, error) {
	for _, call := range spec.AllCalls() {
		source := call.Source()
		isGiven := func(u upload) bool { return u.name == source || u.isAt(source) }
		isOwn := call.Fun == "file.managed" || call.Fun == "archive.extracted"
		if !isOwn || source == "" || strings.Contains(source, "://") || slices.ContainsFunc(uploads, isGiven) {
			continue
		}
		path := source
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		info, err := os.Stat(path)
		if err != nil {
			if spec.Files[source] == "" && !workflow.HasReference(source) {
				tell("Notice: there is no file %s to upload, so %s will fail unless it is a module", path, call.Fun)
			}
			continue
		}
		if !info.Mode().IsRegular() {
			return nil, usage("source: %s is not a plain file; pack it, and use archive.extracted", path)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, usage("source: %v; check its permissions", err)
		}
		uploads = append(uploads, upload{name: source, path: path, file: file})
	}
	return uploads, nil
}
