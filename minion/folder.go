package minion

import (
	"bytes"
	"fmt"
	"os"

	"github.com/google/renameio/v2"

	"github.com/brine/brine/bus"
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
	return renameio.WriteFile(path, data, 0o600)
}
