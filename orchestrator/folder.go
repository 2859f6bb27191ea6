package orchestrator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// What a master's data folder holds.
const (
	useFile     = "folder.json" // Its format, and how it is used.
	secretFile  = "secret.pem"  // The CA and the admin's key.
	profileFile = "admin.yaml"
	keysFile    = "keys.json"  // A copy of the accepted keys.
	backupFile  = "restore.gz" // A backup that is still to be imported.
	storeDir    = "store"      // JetStream's files.
)

// folderFormat is that of the folder's own files. The journal has its own.
const folderFormat = 1

var errHeld = errors.New("another process holds the data folder")

// A folder is a master's data folder, which one process holds at a time.
type folder struct {
	path    string
	lock    *flock.Flock
	use     folderUse
	profile bus.Profile // As it is in the file.
}

type folderUse struct {
	Format int `json:"format"`
	// Member is the master's name in its cluster, and empty for a lone master.
	Member     string `json:"member,omitempty"`
	HasJournal bool   `json:"has_journal,omitempty"`
}

// openFolder locks a folder. It writes nothing to one that it cannot read.
func openFolder(path string) (*folder, error) {
	f := &folder{path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY))}
	err := os.MkdirAll(path, 0o700)
	locked := false
	if err == nil {
		locked, err = f.lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; make the folder for this user, or choose another with --data-dir", err)
	case !locked:
		return nil, fmt.Errorf("%w %s; stop it, or choose another with --data-dir", errHeld, path)
	}
	if err := f.readUse(); err != nil {
		f.close()
		return nil, err
	}
	f.profile = readProfile(f.profilePath())
	return f, nil
}

func (f *folder) readUse() error {
	f.use = folderUse{Format: folderFormat}
	err := f.read(useFile, &f.use)
	if f.use.Format != folderFormat {
		return fmt.Errorf("%w: %s is in format %d and this release reads format %d; upgrade brine-master",
			journal.ErrFormat, f.path, f.use.Format, folderFormat)
	}
	return err
}

func (f *folder) close() { _ = f.lock.Unlock() }

func (f *folder) profilePath() string { return filepath.Join(f.path, profileFile) }
func (f *folder) storePath() string   { return filepath.Join(f.path, storeDir) }
func (f *folder) backupPath() string  { return filepath.Join(f.path, backupFile) }

func (f *folder) hasBackup() bool {
	_, err := os.Stat(f.backupPath())
	return err == nil
}

// read reads a file of JSON, if it exists.
func (f *folder) read(name string, into any) error {
	data, err := os.ReadFile(filepath.Join(f.path, name))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s in %s: %w; restore the folder from a backup", name, f.path, err)
	}
	return nil
}

func (f *folder) write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(f.path, name), append(data, '\n'), 0o600)
}

func (f *folder) hasStore() bool {
	_, err := os.Stat(f.storePath())
	return err == nil
}

// earlierMember returns the name under which a folder's journal is part of a cluster, if it is.
func earlierMember(path string) string {
	f := &folder{path: path}
	if f.readUse() != nil || !f.hasStore() { // Opening the folder reports the fault.
		return ""
	}
	return f.use.Member
}

// checkMember refuses to use a journal in another way than it was made for.
// NATS would take a stream that its cluster does not know for an orphan, and delete it.
func (f *folder) checkMember(member string) error {
	if !f.hasStore() || f.use.Member == member {
		return nil
	}
	describe := func(name string) string { return cmp.Or(name, "a lone master") }
	return fmt.Errorf("the journal in %s is that of %s, not of %s; to change that, use `brine-master backup` and `restore`",
		f.path, describe(f.use.Member), describe(member))
}

// claim notes whose folder it is.
func (f *folder) claim(member string) error {
	if f.hasStore() {
		return f.checkMember(member)
	}
	f.use.Member = member
	return f.write(useFile, f.use)
}

func (f *folder) noteJournal() error {
	if f.use.HasJournal {
		return nil
	}
	f.use.HasJournal = true
	return f.write(useFile, f.use)
}

func readSecret(path string) (pem []byte, secret *broker.Secret, err error) {
	if pem, err = os.ReadFile(path); err != nil {
		return nil, nil, fmt.Errorf("%w; name a master's folder with --data-dir, or its cluster's key with --cluster-key", err)
	}
	if secret, err = broker.ParseSecret(pem); err != nil {
		return nil, nil, fmt.Errorf("%s: %w; copy it again", path, err)
	}
	return pem, secret, nil
}

// secret returns the folder's secret. One that has none gets the cluster's, or a new one.
func (f *folder) secret(clusterKey string) (*broker.Secret, error) {
	path := filepath.Join(f.path, secretFile)
	pem, err := broker.NewSecret()
	var shared *broker.Secret
	if clusterKey != "" {
		pem, shared, err = readSecret(clusterKey)
	}
	if _, missing := os.Stat(path); err == nil && errors.Is(missing, fs.ErrNotExist) {
		if shared == nil && f.use.HasJournal {
			return nil, fmt.Errorf("%s is missing, and minions trust no other; put it back, or restore a backup", path)
		}
		err = renameio.WriteFile(path, pem, 0o600)
	}
	if err != nil {
		return nil, err
	}
	_, own, err := readSecret(path)
	if err != nil {
		return nil, err
	}
	return own, f.checkClusterKey(clusterKey)
}

// checkClusterKey refuses a key that cannot be read, or that differs from a secret which the folder has.
func (f *folder) checkClusterKey(clusterKey string) error {
	if clusterKey == "" {
		return nil
	}
	_, shared, err := readSecret(clusterKey)
	if err != nil {
		return err
	}
	_, own, err := readSecret(filepath.Join(f.path, secretFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && shared.Fingerprint() != own.Fingerprint():
		return fmt.Errorf("%s is not the secret in %s; make the cluster's key from that with "+
			"`brine-master keygen FILE --data-dir %[2]s`", clusterKey, f.path)
	}
	return err
}

// keys returns the copy of the keys. The journal replaces it soon, so a damaged one counts as empty.
func (f *folder) keys() (keys map[string]string) {
	_ = f.read(keysFile, &keys)
	return keys
}

func (f *folder) saveKeys(keys map[string]string) error { return f.write(keysFile, keys) }

// probe checks that the disk takes a write.
func (f *folder) probe() error {
	path := filepath.Join(f.path, "probe")
	if err := errors.Join(renameio.WriteFile(path, make([]byte, 256<<10), 0o600, renameio.WithTempDir(f.path)), os.RemoveAll(path)); err != nil {
		return fmt.Errorf("the disk of %s is full or failing (%w); free it or mend it", f.path, err)
	}
	return nil
}

// room says why there is none for a new job. The reserve is for the returns of those that are running.
func (f *folder) room(reserve int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(f.path, &disk); err != nil {
		return fmt.Errorf("the master's disk is failing: %w", err)
	}
	if free := float64(disk.Bavail) * float64(disk.Bsize); free < float64(reserve) {
		return fmt.Errorf("the master's disk is nearly full, with %.0f MiB free and min_free_bytes at %d MiB; free some, or lower keep_jobs_bytes",
			free/(1<<20), reserve>>20)
	}
	return nil
}
