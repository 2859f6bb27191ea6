package managed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/minion/internal/replace"
)

// A Store is the minion's data folder, in which this package has two folders.
type Store string

const (
	// oldDir has a folder for each job, with what its calls have replaced.
	oldDir = "old"
	// publicDir has the public lines of each file that has held a secret.
	publicDir = "public-lines"

	// oldLife is how long old files are kept that were neither put back nor given up.
	oldLife = 7 * 24 * time.Hour
	// A call has a note, and beside that the old content.
	noteSuffix = ".json"
)

func (s Store) dirOf(jid string) string { return filepath.Join(string(s), oldDir, jid) }

// Drop removes a job's old files. If that fails, [Store.Sweep] tries again.
func (s Store) Drop(jid string) { _ = os.RemoveAll(s.dirOf(jid)) }

// Sweep removes the old files whose time is over.
func (s Store) Sweep() {
	jobs, _ := os.ReadDir(s.dirOf("")) // There may be none.
	for _, job := range jobs {
		if info, err := job.Info(); err == nil && time.Since(info.ModTime()) > oldLife {
			s.Drop(job.Name())
		}
	}
}

// An oldFile is the note of what was at a path: a file, a link, or nothing.
type oldFile struct {
	Path string     `json:"path"`
	File *ownership `json:"file,omitempty"`
	Link string     `json:"link,omitempty"`
}

// keepOld stores what is at the order's path, so that it outlasts a loss of power. The first attempt of a call counts.
func (w *worker) keepOld(info fs.FileInfo) (err error) {
	dir := w.Store.dirOf(w.JID)
	content := filepath.Join(dir, fmt.Sprintf("%03d", w.Call))
	if kept, _ := lstat(content + noteSuffix); !w.KeepOld || kept != nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("the old %s cannot be kept for revert_on_failure, so it is as it was: %w", w.Path, err)
		}
	}()
	w.Store.Sweep()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	old := oldFile{Path: w.Path}
	if isLink(info) {
		old.Link, err = os.Readlink(w.Path)
	} else if info != nil {
		old.File = new(ownershipOf(info))
		err = replace.File(content, w.Path, replace.Options{Mode: new(uint32(0o600))})
	}
	if err != nil {
		return err
	}
	note, _ := json.Marshal(old) // It has only text and numbers.
	if err := renameio.WriteFile(content+noteSuffix, note, 0o600); err != nil {
		return err
	}
	return errors.Join(replace.SyncDir(dir), replace.SyncDir(filepath.Dir(dir)), replace.SyncDir(string(w.Store)))
}

// revert puts back all that a job's calls have kept, the last first. One that fails does not stop the others.
func (w *worker) revert(context.Context) error {
	dir := w.Store.dirOf(w.JID)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var faults []error
	for _, entry := range slices.Backward(entries) {
		if name, isNote := strings.CutSuffix(entry.Name(), noteSuffix); isNote {
			faults = append(faults, w.putBack(filepath.Join(dir, name)))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("%w; the old files stay in %s for a week", err, dir)
	}
	if !w.report.Changed {
		w.report.Warnings = append(w.report.Warnings, "the minion has no old file of this job to put back")
	}
	w.Store.Drop(w.JID)
	return nil
}

func (w *worker) putBack(content string) error {
	var old oldFile
	note, err := os.ReadFile(content + noteSuffix)
	if err == nil {
		err = json.Unmarshal(note, &old)
	}
	if err != nil {
		return fmt.Errorf("the note of an old file cannot be read: %w", err)
	}
	done := "put back "
	switch was := old.File; {
	case was != nil:
		err = replace.File(old.Path, content, replace.Options{Mode: &was.Mode, UID: &was.UID, GID: &was.GID})
	case old.Link != "":
		err = switchLink(old.Path, old.Link)
	default:
		done = "removed "
		err = os.Remove(old.Path)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("%s is not put back: %w", old.Path, err)
	}
	w.report.Changed = true
	w.report.Diff += done + old.Path + "\n"
	return replace.SyncDir(filepath.Dir(old.Path))
}
