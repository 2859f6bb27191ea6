package datadir

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// ReadProfile returns as much of the admin's profile in a data folder as can be read. The master writes the rest.
func ReadProfile(path string) (profile bus.Profile) {
	file := filepath.Join(path, profileFile)
	if data, err := os.ReadFile(file); err == nil {
		_ = document.Decode(file, data, &profile)
	}
	return profile
}

// ProfilePath returns where the admin's profile is.
func (f *Folder) ProfilePath() string { return f.file(profileFile) }

// ProfileMasters returns the addresses in the admin's profile.
func (f *Folder) ProfileMasters() []string { return f.profile.Masters }

// WriteProfile updates the addresses, CA, user and key in the admin's profile. It keeps what the admin has added.
func (f *Folder) WriteProfile(p bus.Profile) error {
	old := f.profile
	if slices.Equal(old.Masters, p.Masters) && old.CA == p.CA && old.User == p.User && old.Key == p.Key {
		return nil
	}
	edited := ReadProfile(f.path)
	p.ReconnectTries = edited.ReconnectTries
	p.ReconnectInterval = edited.ReconnectInterval
	text := p.YAML("Whoever holds this file can run anything on every minion.")
	if err := renameio.WriteFile(f.ProfilePath(), text, 0o600, renameio.IgnoreUmask()); err != nil {
		return err
	}
	f.profile = p
	return nil
}
