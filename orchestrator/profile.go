package orchestrator

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
)

// readProfile returns as much as can be read. The master writes what is missing.
func readProfile(path string) (profile bus.Profile) {
	if data, err := os.ReadFile(path); err == nil {
		_ = document.Decode(path, data, &profile)
	}
	return profile
}

// writeProfile keeps the profile true, and keeps the settings that its user has added.
func (f *folder) writeProfile(p bus.Profile) error {
	if old := f.profile; slices.Equal(old.Masters, p.Masters) && old.CA == p.CA && old.User == p.User && old.Key == p.Key {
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
	added := readProfile(f.profilePath())
	if added.ReconnectTries != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_tries: %d\n", added.ReconnectTries)
	}
	if added.ReconnectInterval != 0 {
		fmt.Fprintf(&text, "subscriber_reconnect_interval: %s\n", added.ReconnectInterval)
	}
	err := renameio.WriteFile(f.profilePath(), []byte(text.String()), 0o600, renameio.IgnoreUmask())
	if err == nil {
		f.profile = p
	}
	return err
}
