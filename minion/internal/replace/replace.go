// Package replace gives a file new content, and keeps all else that it had: its owner, mode, ACL, extended
// attributes, flags and other names.
//
// Where it can, it renames a finished copy into place, so that no reader and no crash sees part of the content.
// Where that would fail or lose something, it writes into the file itself, as an editor does.
package replace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Options say what changes beside the content. What is nil stays, and a new file is the caller's, with mode 0644.
type Options struct {
	Mode     *uint32
	UID, GID *uint32
	// FollowLinks replaces the file that a symbolic link leads to. Otherwise the link itself is replaced.
	FollowLinks bool
}

// File gives the file at path the content of the file source. The folder must exist.
func File(path, source string, options Options) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return Content(path, io.NewSectionReader(file, 0, info.Size()), options)
}

// Content is [File] for content from anywhere.
func Content(path string, source *io.SectionReader, options Options) error {
	if options.FollowLinks {
		target, err := filepath.EvalSymlinks(path)
		if err != nil && isLink(path) {
			return fmt.Errorf("%s is a link that leads nowhere: %w; name the file itself", path, err)
		} else if err == nil {
			path = target
		}
	}
	old, err := readMetadata(path)
	if err != nil {
		return err
	}
	wanted := old.with(options)
	if old.names > 1 {
		// A program that is running cannot be written to. Its other names then keep the old content.
		if err := overwrite(path, source, wanted); !errors.Is(err, syscall.ETXTBSY) {
			return err
		}
	}
	err = renameOver(path, source, wanted)
	if old.names == 1 && isRefusal(err) {
		return overwrite(path, source, wanted)
	}
	return err
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// isRefusal reports whether a rename failed for a reason that may not hold for the file itself: the folder is
// closed, the file is a mount point, or a copy cannot be given what the file has.
func isRefusal(err error) bool {
	refusals := []error{fs.ErrPermission, syscall.EROFS, syscall.EBUSY, syscall.EXDEV, errors.ErrUnsupported}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

func renameOver(path string, source *io.SectionReader, wanted metadata) error {
	dir := filepath.Dir(path)
	// The name does not include the file's own, which may be as long as a name can be.
	file, err := os.CreateTemp(dir, ".brine-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(file.Name()) }() // It is gone if the rename has worked.
	defer file.Close()
	// Some flags can only be given to an empty file.
	if err := addFlags(file, wanted.flags); err != nil {
		return err
	}
	if err := fill(file, source); err != nil {
		return err
	}
	if err := wanted.apply(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return fmt.Errorf("cannot replace %s: %w", path, errors.Unwrap(err))
	}
	return SyncDir(dir)
}

// overwrite writes into the file itself. What can be known to fail does so before the content is touched.
func overwrite(path string, source *io.SectionReader, wanted metadata) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := reserve(file, source.Size()); err != nil {
		return fmt.Errorf("there is no room for %s: %w", path, err)
	}
	if err := wanted.apply(file); err != nil {
		return err
	}
	if err := errors.Join(fill(file, source), file.Truncate(source.Size())); err != nil {
		return fmt.Errorf("%s is only partly written: %w; mend that, and send it again", path, err)
	}
	// A write takes away capabilities and the setuid bit.
	if err := wanted.apply(file); err != nil {
		return err
	}
	return file.Sync()
}

func fill(file *os.File, source *io.SectionReader) error {
	_, err := io.Copy(file, io.NewSectionReader(source, 0, source.Size()))
	return err
}

// SyncDir makes a folder's names outlast a loss of power.
func SyncDir(dir string) error {
	folder, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) { // It can be written and not read.
		return nil
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// MakeDirs makes folders that all can read, whatever the agent's umask.
func MakeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	const mode = 0o755
	err := os.Mkdir(dir, mode)
	if errors.Is(err, fs.ErrExist) { // Another call has just made it.
		return nil
	}
	if err != nil {
		return err
	}
	made, err := os.Stat(dir)
	if err != nil {
		return err
	}
	return os.Chmod(dir, made.Mode()&fs.ModeSetgid|mode)
}
