package ledger

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/bus/transfer"
)

// Large returns are files of their own, because the database never shrinks.

func (l *Ledger) returnPath(x bus.Execution) string { return filepath.Join(l.dir, "returns", Key(x)) }

// ErrTooLarge means that a return is larger than [bus.MaxReturn].
var ErrTooLarge = fmt.Errorf("it is larger than %d MiB as JSON; send the output to a file", bus.MaxReturn>>20)

// WriteReturn syncs the large return that write makes. It counts once an entry is recorded with that size and sum.
func (l *Ledger) WriteReturn(x bus.Execution, write func(io.Writer) error) (size int, sum uint32, err error) {
	file, err := os.OpenFile(l.returnPath(x), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, 0, err
	}
	w := &returnWriter{file: file}
	err = errors.Join(write(w), file.Sync(), file.Close(), SyncDir(filepath.Dir(file.Name())))
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return w.size, w.sum, err
}

type returnWriter struct {
	file *os.File
	size int
	sum  uint32
}

func (w *returnWriter) Write(data []byte) (int, error) {
	w.size += len(data)
	if w.size > bus.MaxReturn {
		return 0, ErrTooLarge
	}
	w.sum = crc32.Update(w.sum, crc32.IEEETable, data)
	return w.file.Write(data)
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
