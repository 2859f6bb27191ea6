// Package datadir is a master's data folder: its lock, its format, its secret and its other files.
package datadir

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// What a data folder holds.
const (
	usageFile     = "folder.json" // Its format, and how it is used.
	secretFile    = "secret.pem"  // The CA and the admin's key.
	profileFile   = "admin.yaml"
	keysFile      = "keys.json"  // A copy of the accepted keys.
	backupFile    = "restore.gz" // A backup that is still to be imported.
	watermarkFile = "watermark"  // How much a lone master's journal has acknowledged.
	storeDir      = "store"      // JetStream's files.
)

// format is the latest format of the folder's own files. The journal has its own.
const format = 1

// ErrLocked means that a master, a backup or a restore is using the folder.
var ErrLocked = errors.New("another process holds the data folder")

// A Folder is a master's data folder.
type Folder struct {
	path    string
	lock    *flock.Flock // Nil unless it was opened.
	usage   usage
	profile bus.Profile // As it is in the file.
}

type usage struct {
	Format int `json:"format"`
	// Member is the master's name in its cluster, and empty for a lone master.
	Member     string `json:"member,omitempty"`
	HasJournal bool   `json:"has_journal,omitempty"`
}

// Open makes a folder if need be, and locks it for this process. It writes nothing to a folder that it cannot read.
func Open(path string) (*Folder, error) {
	lock, err := lockFolder(path)
	if err != nil {
		return nil, err
	}
	f, err := Inspect(path)
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	f.lock = lock
	return f, nil
}

func lockFolder(path string) (*flock.Flock, error) {
	const remedy = "make the folder for this user, or choose another with --data-dir"
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("%w; %s", err, remedy)
	}
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, remedy)
	}
	if !locked {
		return nil, fmt.Errorf("%w %s; stop it, or choose another with --data-dir", ErrLocked, path)
	}
	return lock, nil
}

// Inspect reads a folder without locking it, so the caller must write nothing. The folder need not exist.
// This is the one place to upgrade an earlier format.
func Inspect(path string) (*Folder, error) {
	f := &Folder{path: path, usage: usage{Format: format}}
	err := f.read(usageFile, &f.usage)
	if f.usage.Format > format {
		return nil, fmt.Errorf("%w: %s is in format %d and this release reads up to format %d; upgrade brine-master",
			journal.ErrFormat, path, f.usage.Format, format)
	}
	if err != nil {
		return nil, err
	}
	f.profile = ReadProfile(path)
	return f, nil
}

// Close unlocks a folder that was opened.
func (f *Folder) Close() { _ = f.lock.Unlock() }

func (f *Folder) file(name string) string { return filepath.Join(f.path, name) }

func (f *Folder) has(name string) bool {
	_, err := os.Stat(f.file(name))
	return err == nil
}

// read reads a file of JSON, if it exists.
func (f *Folder) read(name string, into any) error {
	data, err := os.ReadFile(f.file(name))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s in %s: %w; restore the folder from a backup", name, f.path, err)
	}
	return nil
}

func (f *Folder) write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return f.replace(name, append(data, '\n'))
}

// replace writes a private file whole, so that it outlasts a power loss.
func (f *Folder) replace(name string, data []byte) error {
	if err := renameio.WriteFile(f.file(name), data, 0o600); err != nil {
		return err
	}
	return syncDir(f.path)
}

// WatermarkPath returns where a lone master keeps its journal's watermark.
func (f *Folder) WatermarkPath() string { return f.file(watermarkFile) }

// StorePath returns where JetStream keeps its files.
func (f *Folder) StorePath() string { return f.file(storeDir) }

// Member returns the name of the cluster's member that has claimed the folder, if any has.
func (f *Folder) Member() string { return f.usage.Member }

// HasStore reports whether a broker has ever been started in the folder.
func (f *Folder) HasStore() bool { return f.has(storeDir) }

// CheckMember refuses to use a journal in another way than it was made for. A lone master has no member name.
// NATS would take a stream that its cluster does not know for an orphan, and delete it.
func (f *Folder) CheckMember(member string) error {
	if !f.HasStore() || f.usage.Member == member {
		return nil
	}
	const lone = "a lone master"
	const text = "the journal in %s is that of %s, not of %s; to change that, use `brine-master backup` and `restore`"
	return fmt.Errorf(text, f.path, cmp.Or(f.usage.Member, lone), cmp.Or(member, lone))
}

// Claim notes whose folder it is.
func (f *Folder) Claim(member string) error {
	if f.HasStore() {
		return f.CheckMember(member)
	}
	f.usage.Member = member
	return f.write(usageFile, f.usage)
}

// HasJournal reports whether a journal has ever been made in the folder.
func (f *Folder) HasJournal() bool { return f.usage.HasJournal }

// NoteJournal notes that the folder has a journal.
func (f *Folder) NoteJournal() error {
	if f.usage.HasJournal {
		return nil
	}
	f.usage.HasJournal = true
	return f.write(usageFile, f.usage)
}

// Keys returns the copy of the keys. The journal replaces the copy soon, so a damaged copy counts as nil.
func (f *Folder) Keys() (keys map[string]string) {
	if f.read(keysFile, &keys) != nil {
		return nil
	}
	return keys
}

// SaveKeys replaces the copy of the keys.
func (f *Folder) SaveKeys(keys map[string]string) error { return f.write(keysFile, keys) }
