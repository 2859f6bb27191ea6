package minion

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/brine/brine/bus"
)

// A keptID is the id under which a master last admitted the folder's key.
type keptID struct {
	ID string `json:"id"`
	// Machine tells a renamed host, which keeps the id, from a clone, which must not take it.
	// It is empty for a machine that has no machine id.
	Machine string `json:"machine"`
}

// readKeptID returns the zero value for a folder that has not been admitted.
func readKeptID(dataDir string) (kept keptID, err error) {
	err = readJSON(filepath.Join(dataDir, idFile), &kept)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return keptID{}, err
	}
	return kept, nil
}

func thisMachine() string { return machineOf("/etc/machine-id", "/sys/class/dmi/id/product_uuid") }

// machineOf returns a hash of the machine ids in some files, or "" if the files hold no id.
// Renaming the host does not change the hash.
func machineOf(paths ...string) string {
	var ids []byte
	for _, path := range paths {
		id, _ := os.ReadFile(path) // Not every machine has each.
		// An image has a blank, or systemd's word for one, until it is booted.
		if text := strings.TrimSpace(string(id)); text != "" && text != "uninitialized" {
			ids = append(ids, id...)
		}
	}
	if len(ids) == 0 {
		return ""
	}
	return bus.Fingerprint(ids)
}

// choose returns the id to use and, if that may surprise the operator, why.
func (kept keptID) choose(configured, host, machine string) (id, notice string) {
	switch {
	case configured != "" && kept.ID != "" && configured != kept.ID:
		return configured, fmt.Sprintf("this minion enrolled as %s, and its config now sets the id %s; "+
			"to rename it run `brine keys delete %[1]s` and accept it again, or else remove the id",
			kept.ID, configured)
	case configured != "":
		return configured, ""
	case kept.ID == "" || kept.ID == host:
		return host, ""
	case kept.Machine == "" || machine == "":
		return host, fmt.Sprintf("the data folder enrolled as %s, "+
			"and no machine id shows that it was on this machine, "+
			"so this one asks under its host name; "+
			"empty the folder if this is a clone, or else set `id: %[1]s`", kept.ID)
	case kept.Machine != machine:
		return host, fmt.Sprintf("the data folder enrolled as %s on another machine, "+
			"so this one asks under its host name; "+
			"empty the folder if this is a clone, or else set `id: %[1]s`", kept.ID)
	default:
		return kept.ID, fmt.Sprintf("the host is named %s, and keeps the id %s that it enrolled with; "+
			"set id to change that", host, kept.ID)
	}
}

func (a *agent) explainID() {
	if a.idNotice != "" {
		a.log.Warn().Msg(a.idNotice)
	}
}

// keepID notes the id, once a master has admitted the minion under it. A failure is tried again at the next connection.
func (a *agent) keepID() {
	current := keptID{ID: a.cfg.ID, Machine: thisMachine()}
	if err := writeJSON(filepath.Join(a.cfg.DataDir, idFile), current); err != nil {
		a.log.Error().Err(err).Msg("cannot note the id, so a change of the host's name would lock this minion out")
	}
}

// A renamedError ends an agent that took its id from the host's name, when the master knows it by an earlier one.
type renamedError struct{ id string }

func (e renamedError) Error() string { return "this minion enrolled as " + e.id }
