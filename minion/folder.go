package minion

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/ledger"
)

// The small files of JSON in the data folder.
const (
	mastersFile  = "masters.json"
	idFile       = "id.json"
	lastGoodFile = "last-good.json"
)

func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if err == nil {
		err = bus.Decode(data, into)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}

// writeJSON leaves alone a file that has the value already, which works on a full disk too.
func writeJSON(path string, value any) error {
	data, err := bus.Encode(value)
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	return writeDurably(path, data)
}

// writeDurably writes a private file whole, so that it outlasts a power loss.
func writeDurably(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return ledger.SyncDir(filepath.Dir(path))
}
