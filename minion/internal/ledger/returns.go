package ledger

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/brine/brine/bus"
)

// Large returns are files of their own, because the database never shrinks.

func (l *Ledger) returnPath(x bus.Execution) string { return filepath.Join(l.dir, "returns", Key(x)) }

func (l *Ledger) writeReturn(x bus.Execution, data []byte) error {
	file, err := os.OpenFile(l.returnPath(x), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Chunk reads one chunk of a large return.
func (l *Ledger) Chunk(x bus.Execution, number int) ([]byte, error) {
	file, err := os.Open(l.returnPath(x))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, int64(number)*bus.ChunkSize, bus.ChunkSize))
}
