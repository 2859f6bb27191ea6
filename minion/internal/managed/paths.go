package managed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/brine/brine/minion/internal/replace"
)

// maxLinks is the kernel's limit.
const maxLinks = 40

// lstat returns nil for a path at which there is nothing.
func lstat(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	return info, err
}

func isLink(info fs.FileInfo) bool { return info != nil && info.Mode()&fs.ModeSymlink != 0 }

// An ownership is a file's mode, as chmod(1) takes it, and its owners.
type ownership struct{ Mode, UID, GID uint32 }

func ownershipOf(info fs.FileInfo) ownership {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return ownership{uint32(stat.Mode) & 0o7777, stat.Uid, stat.Gid} //nolint:unconvert // It is narrower on macOS.
}

func (o ownership) with(options replace.Options) ownership {
	return ownership{*cmp.Or(options.Mode, &o.Mode), *cmp.Or(options.UID, &o.UID), *cmp.Or(options.GID, &o.GID)}
}

// diff has lines like git's.
func (o ownership) diff(wanted ownership) (lines string) {
	if o.Mode != wanted.Mode {
		lines += fmt.Sprintf("old mode %04o\nnew mode %04o\n", o.Mode, wanted.Mode)
	}
	if o.UID != wanted.UID || o.GID != wanted.GID {
		lines += fmt.Sprintf("old owner %d:%d\nnew owner %d:%d\n", o.UID, o.GID, wanted.UID, wanted.GID)
	}
	return lines
}

// follow moves the order's path to what a link there leads to, and returns what is at the path.
// Whoever may make a link must not thereby choose what root writes, so only root's and the minion's own are followed.
func (w *worker) follow() (fs.FileInfo, error) {
	for range maxLinks {
		w.Path = inRealFolder(w.Path)
		info, err := lstat(w.Path)
		if err != nil || !isLink(info) || w.Follow != nil && !*w.Follow {
			return info, err
		}
		if owner := ownershipOf(info).UID; w.Follow == nil && owner != 0 && int(owner) != os.Geteuid() {
			const text = "%s is a link of the user %d; name what it leads to, or set follow_symlinks"
			return nil, fmt.Errorf(text, w.Path, owner)
		}
		target, err := os.Readlink(w.Path)
		if err != nil {
			return nil, err
		}
		w.Path = besideLink(w.Path, target)
	}
	return nil, fmt.Errorf("%s is a link that leads in a circle; remove it", w.Path)
}

// inRealFolder resolves the links on the way to a path, as far as its folders exist. So a file has one name, under
// which its secrecy is remembered and it is put back, though a link such as "current" is switched meanwhile.
func inRealFolder(path string) string {
	dir, name := filepath.Split(strings.TrimRight(path, "/"))
	if dir == "" {
		return "/"
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		resolved = inRealFolder(dir)
	}
	return filepath.Join(resolved, name)
}

// besideLink returns the path of a link's target. It is not cleaned, since a .. may follow another link.
func besideLink(link, target string) string {
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Dir(link) + "/" + target
}

// needParent makes the folder of the order's path if it may, and otherwise checks that it is there.
func (w *worker) needParent() error {
	dir := filepath.Dir(w.Path)
	info, err := os.Stat(dir)
	switch {
	case err == nil && info.IsDir():
		return nil
	case !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is not a folder that can be used; check the path", dir)
	case !w.MakeDirs:
		return w.lacks("there is no folder %s; add makedirs=true", dir)
	case w.Test:
		return nil
	}
	w.report.Changed = true
	return replace.MakeDirs(dir)
}

func (w *worker) directory(context.Context) error {
	info, err := w.follow()
	switch {
	case err != nil:
		return err
	case info == nil:
		return w.newDirectory()
	case !info.IsDir():
		return fmt.Errorf("%s is there, and is not a folder; remove it with file.absent", w.Path)
	}
	has := ownershipOf(info)
	if !w.differs(has.diff(has.with(w.Options))) {
		return nil
	}
	return w.ownDirectory()
}

func (w *worker) newDirectory() error {
	if err := w.needParent(); err != nil || !w.differs("new folder "+w.Path+"\n") {
		return err
	}
	// It is never more open than it is to be. An error is ignored if another call has just made it.
	err := os.Mkdir(w.Path, fs.FileMode(*cmp.Or(w.Options.Mode, new(uint32(0o755))))&fs.ModePerm)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	w.report.Changed = true
	return errors.Join(w.ownDirectory(), replace.SyncDir(filepath.Dir(w.Path)))
}

func (w *worker) ownDirectory() error {
	dir, err := os.OpenFile(w.Path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	has := ownershipOf(info)
	wanted := has.with(w.Options)
	if has.UID != wanted.UID || has.GID != wanted.GID {
		if err := dir.Chown(int(wanted.UID), int(wanted.GID)); err != nil {
			return fmt.Errorf("cannot set the owner: %w; only a minion that runs as root can give a folder away", err)
		}
		w.report.Changed = true
	}
	if has.Mode != wanted.Mode {
		if err := syscall.Fchmod(int(dir.Fd()), wanted.Mode); err != nil {
			return fmt.Errorf("cannot set the mode of %s: %w", w.Path, err)
		}
		w.report.Changed = true
	}
	return nil
}

func (w *worker) symlink(context.Context) error {
	w.Path = inRealFolder(w.Path)
	info, err := lstat(w.Path)
	if err != nil {
		return err
	}
	diff := fmt.Sprintf("+%s -> %s\n", w.Path, w.Target)
	if info != nil {
		old, err := os.Readlink(w.Path)
		if err != nil {
			return fmt.Errorf("%s is there, and is not a link; remove it with file.absent", w.Path)
		}
		diff = fmt.Sprintf("-%s -> %s\n", w.Path, old) + diff
		if old == w.Target {
			diff = ""
		}
	}
	if err := w.needParent(); err != nil {
		return err
	}
	if _, err := os.Stat(besideLink(w.Path, w.Target)); err != nil {
		const text = "the link would lead nowhere, as there is no %s; put that there first"
		if err := w.lacks(text, w.Target); err != nil {
			return err
		}
	}
	if !w.differs(diff) {
		return nil
	}
	if err := w.keepOld(info); err != nil {
		return err
	}
	if err := switchLink(w.Path, w.Target); err != nil {
		return err
	}
	w.report.Changed = true
	return replace.SyncDir(filepath.Dir(w.Path))
}

// switchLink leaves no moment in which there is no link.
func switchLink(path, target string) error {
	temporary := filepath.Join(filepath.Dir(path), ".brine-"+rand.Text())
	if err := os.Symlink(target, temporary); err != nil {
		return fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), errors.Unwrap(err))
	}
	err := os.Rename(temporary, path)
	if err != nil {
		_ = os.Remove(temporary) // The first error says more.
	}
	return err
}

func (w *worker) absent(context.Context) error {
	info, err := lstat(w.Path)
	if err != nil || info == nil {
		return err
	}
	diff := "removed " + w.Path + "\n"
	if info.IsDir() {
		if err := refuseMounts(w.Path); err != nil {
			return err
		}
		diff = "removed " + w.Path + ", with all that is in it\n"
	}
	if !w.differs(diff) {
		return nil
	}
	err = os.RemoveAll(w.Path)
	w.report.Changed = err == nil || info.IsDir()
	return cmp.Or(err, replace.SyncDir(filepath.Dir(w.Path)))
}

// refuseMounts keeps a removal from reaching into another file system, such as a share.
func refuseMounts(dir string) error {
	deviceOf := func(info fs.FileInfo) string {
		stat, _ := info.Sys().(*syscall.Stat_t)
		return fmt.Sprint(stat.Dev) // Its type differs by platform.
	}
	parent, err := os.Stat(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && deviceOf(info) != deviceOf(parent) {
			return fmt.Errorf("%s is on another file system, so nothing was removed; unmount it first", path)
		}
		return err
	})
}
