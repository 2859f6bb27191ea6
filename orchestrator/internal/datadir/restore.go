package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Stage puts a backup and its secret in a folder that no master has used. The master imports the backup when it leads.
func Stage(path string, secret []byte, backup io.Reader) error {
	for _, name := range []string{storeDir, usageFile, secretFile} {
		if _, err := os.Stat(filepath.Join(path, name)); !errors.Is(err, fs.ErrNotExist) {
			const text = "%s is a master's folder already; move all of it away, or name an empty one with --data-dir"
			return fmt.Errorf(text, path)
		}
	}
	f, err := Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.replace(secretFile, secret); err != nil {
		return err
	}
	return ReplaceFile(f.file(backupFile), func(to io.Writer) error {
		_, err := io.Copy(to, backup)
		return err
	})
}

// HasBackup reports whether the folder has a backup that is still to be imported.
func (f *Folder) HasBackup() bool { return f.has(backupFile) }

// OpenBackup opens that backup.
func (f *Folder) OpenBackup() (*os.File, error) { return os.Open(f.file(backupFile)) }

// DropBackup deletes that backup.
func (f *Folder) DropBackup() error { return os.Remove(f.file(backupFile)) }

// ReplaceFile writes a private file whole, or leaves it as it was.
func ReplaceFile(path string, write func(io.Writer) error) error {
	beside := renameio.WithTempDir(filepath.Dir(path))
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), beside)
	if err != nil {
		return fmt.Errorf("%w; name a file in a folder that you can write", err)
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}
