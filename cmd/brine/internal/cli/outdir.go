package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/client"
	"github.com/brine/brine/cmd/brine/internal/render"
)

// returnFiles is the sink of --out-dir. A minion's id is always a plain name.
type returnFiles struct {
	dir, format string
	err         error
}

func newReturnFiles(dir, format string, async bool) (sink, error) {
	if async {
		return nil, usage("--out-dir: with --async nobody is there to write the returns; drop one of the two")
	}
	return &returnFiles{dir: dir, format: format}, makeOutputDir(dir)
}

// makeOutputDir finds out before a job runs whether its output can be kept.
func makeOutputDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return usage("the folder %q cannot be made (%v); name another", dir, errors.Unwrap(err))
	}
	probe, err := os.CreateTemp(dir, ".brine-")
	if err != nil {
		return usage("the folder %q cannot be written to (%v); name another", dir, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (f *returnFiles) update(u client.Update) {
	if _, topic := u.Event.Job(); topic != bus.TopicReturn {
		return
	}
	for _, id := range u.Minions {
		if m := u.Record.Minions[id]; m.Returned != nil {
			content := render.ReturnFile(m, f.format)
			err := renameio.WriteFile(filepath.Join(f.dir, id), content, 0o600, renameio.WithTempDir(f.dir))
			f.err = cmp.Or(f.err, err)
		}
	}
}

// close removes what an earlier job has left for a minion that has not returned, since that would pass for its return.
func (f *returnFiles) close(record *bus.Record) error {
	for id, m := range record.Minions {
		if m.Returned != nil {
			continue
		}
		if err := os.Remove(filepath.Join(f.dir, id)); !errors.Is(err, fs.ErrNotExist) {
			f.err = cmp.Or(f.err, err)
		}
	}
	if f.err != nil {
		return fmt.Errorf("--out-dir is not complete: %w; `brine jobs show %s` has the returns", f.err, record.JID)
	}
	return nil
}
