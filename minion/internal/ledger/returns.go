package ledger

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// Large returns are files of their own, because the database never shrinks.

func (l *Ledger) returnPath(x bus.Execution) string { return filepath.Join(l.dir, "returns", Key(x)) }

func (l *Ledger) writeReturn(x bus.Execution, data []byte) error {
	file, err := os.OpenFile(l.returnPath(x), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close(), SyncDir(filepath.Dir(file.Name())))
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// SyncDir makes the names in a folder outlast a power loss.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (l *Ledger) dropReturnIfDamaged(entry Entry) {
	if entry.ReturnSum == 0 {
		return
	}
	file, err := os.Open(l.returnPath(entry.Execution))
	if err != nil {
		return
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err == nil && sum.Sum32() != entry.ReturnSum {
		_ = os.Remove(file.Name())
	}
}

// ReadReturn reads a piece of a large return. The piece is short if the return ends within it.
func (l *Ledger) ReadReturn(x bus.Execution, piece transfer.Piece) ([]byte, error) {
	file, err := os.Open(l.returnPath(x))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, piece.Length)
	n, err := file.ReadAt(data, piece.Offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}
