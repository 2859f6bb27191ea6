package datadir

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/google/renameio/v2"
)

const probeSize = 256 << 10

// Probe checks that the disk takes a write.
func (f *Folder) Probe() error {
	path := f.file("probe")
	err := renameio.WriteFile(path, make([]byte, probeSize), 0o600, renameio.WithTempDir(f.path))
	if err := errors.Join(err, os.RemoveAll(path)); err != nil {
		return fmt.Errorf("the disk of %s is full or failing (%w); free it or mend it", f.path, err)
	}
	return nil
}

// CheckRoom returns an error unless so many bytes are free.
func (f *Folder) CheckRoom(bytes int64) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(f.path, &disk); err != nil {
		return fmt.Errorf("the master's disk is failing: %w", err)
	}
	free := float64(disk.Bavail) * float64(disk.Bsize)
	if free >= float64(bytes) {
		return nil
	}
	const text = "the master's disk is nearly full, with %.0f MiB free and min_free_bytes at %d MiB; " +
		"free some, or lower keep_jobs_bytes"
	return fmt.Errorf(text, free/(1<<20), bytes>>20)
}

// syncDir makes the names in a folder outlast a power loss.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
