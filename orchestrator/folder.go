package orchestrator

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/broker"
	"github.com/brine/brine/orchestrator/internal/journal"
)

// A folder is a master's data folder, which one process holds at a time:
//
//	format       the version of all that is stored
//	secret.pem   the CA and the admin's key
//	admin.yaml   the admin's profile
//	store/       JetStream's files
type folder struct {
	path string
	lock *flock.Flock
}

func openFolder(path string) (*folder, error) {
	f := &folder{path: path, lock: flock.New(path, flock.SetFlag(os.O_RDONLY))}
	err := os.MkdirAll(path, 0o700)
	locked := false
	if err == nil {
		locked, err = f.lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; choose a folder that this user can write with --data-dir", err)
	case !locked:
		return nil, fmt.Errorf("another process holds the data folder %s; stop it, or choose another with --data-dir", path)
	}
	want := strconv.Itoa(journal.Format)
	format, err := f.readOrMake("format", func() ([]byte, error) { return []byte(want + "\n"), nil })
	if got := strings.TrimSpace(string(format)); err == nil && got != want {
		err = fmt.Errorf("%w: %s is in format %.20s and this release reads format %s; upgrade brine-master", journal.ErrFormat, path, got, want)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) close() { _ = f.lock.Unlock() }

func (f *folder) readOrMake(name string, content func() ([]byte, error)) ([]byte, error) {
	path := filepath.Join(f.path, name)
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = content(); err != nil {
		return nil, err
	}
	return data, renameio.WriteFile(path, data, 0o600)
}

func (f *folder) secret() (*broker.Secret, error) {
	data, err := f.readOrMake("secret.pem", broker.NewSecret)
	if err != nil {
		return nil, err
	}
	secret, err := broker.ParseSecret(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it from a backup", filepath.Join(f.path, "secret.pem"), err)
	}
	return secret, nil
}

func (f *folder) profilePath() string { return filepath.Join(f.path, "admin.yaml") }

// writeProfile keeps the profile true, and keeps the settings that its user has added.
func (f *folder) writeProfile(p bus.Profile) error {
	var old bus.Profile
	if data, err := os.ReadFile(f.profilePath()); err == nil && document.Decode("", data, &old) == nil &&
		slices.Equal(old.Masters, p.Masters) && old.CA == p.CA && old.Key == p.Key {
		return nil
	}
	var text strings.Builder
	text.WriteString("# Whoever holds this file can run anything on every minion.\nmasters:\n")
	for _, address := range p.Masters {
		fmt.Fprintf(&text, "  - %q\n", address)
	}
	fmt.Fprintf(&text, "user: %s\nkey: %s\nca: |\n", p.User, p.Key)
	for line := range strings.Lines(p.CA) {
		text.WriteString("  " + line)
	}
	if old.ReconnectTries != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_tries: %d\n", old.ReconnectTries)
	}
	if old.ReconnectInterval != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_interval: %s\n", old.ReconnectInterval)
	}
	return renameio.WriteFile(f.profilePath(), []byte(text.String()), 0o600, renameio.IgnoreUmask())
}
