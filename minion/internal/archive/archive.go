// Package archive extracts a tar, tar.gz, tar.zst or zip into a folder, and writes only the entries that differ.
//
// It reads the whole archive before it writes anything. No entry leads out of the folder: not by its name, not
// through a link, and not as a link. An archive's owners and its setuid and setgid bits are not taken over.
package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

const (
	maxEntries = 500_000
	// maxName is Linux's limit on a path, and on a link's target.
	maxName = 4096
)

var errTooLarge = errors.New("it unpacks to more than max_size; raise that")

// Options say how an archive is extracted.
type Options struct {
	// Strip is how many of the first parts of each name are dropped.
	Strip int `json:"strip,omitempty"`
	// MaxSize bounds the files' sizes together.
	MaxSize int64 `json:"max_size"`
	// UID and GID, if set, own all that is extracted.
	UID *uint32 `json:"uid,omitempty"`
	GID *uint32 `json:"gid,omitempty"`
}

// MaxStream bounds an archive with its headers.
func (o Options) MaxStream() int64 { return o.MaxSize + min(o.MaxSize+1<<20, maxEntries*2<<10) }

// A Plan is an archive that has been checked, and how it differs from a folder.
type Plan struct {
	Options
	file *os.File
	dir  string
	// items has every name, also that of a folder which the archive only implies.
	items map[string]*item
	size  int64
	count int
}

// An item is what the last entry with some name says.
type item struct {
	entry
	// number counts the entries from 1. It is 0 for a folder that is only implied.
	number  int
	differs bool
}

// Compare checks an archive, and compares it with a folder, which need not be there.
func Compare(ctx context.Context, file *os.File, dir string, options Options) (*Plan, error) {
	p := &Plan{Options: options, file: file, dir: dir, items: map[string]*item{}}
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err = read(file, p.MaxStream(), func(e entry) error {
		if err := p.add(root, e); err != nil {
			return fmt.Errorf("the entry %.200q: %w", e.name, err)
		}
		return ctx.Err()
	})
	if err == nil && len(p.items) == 0 {
		err = errors.New("no entry is left to extract; check the archive and strip_components")
	}
	return p, err
}

// Differing returns the names that are to be written, in order.
func (p *Plan) Differing() []string {
	names := slices.Sorted(maps.Keys(p.items))
	return slices.DeleteFunc(names, func(name string) bool { return !p.items[name].differs })
}

// localName returns a name within the folder, or "" if stripping leaves none.
func (p *Plan) localName(name string) (string, error) {
	parts := partsOf(name)
	if path.IsAbs(name) || slices.Contains(parts, "..") {
		return "", errors.New("it leads out of the folder; pack the archive with relative names")
	}
	return path.Join(parts[min(p.Strip, len(parts)):]...), nil
}

// add checks an entry. The root is nil if there is no folder yet.
func (p *Plan) add(root *os.Root, e entry) (err error) {
	p.count++
	p.size += e.size
	switch {
	case p.count > maxEntries || len(p.items) > maxEntries:
		return fmt.Errorf("there are more than %d entries; split the archive", maxEntries)
	case len(e.name) > maxName || len(e.link) > maxName:
		return errors.New("its name is longer than any path can be; leave it out of the archive")
	case e.size < 0 || e.size > p.MaxSize || p.size > p.MaxSize:
		return errTooLarge
	}
	e.name, err = p.localName(e.name)
	if err != nil || e.name == "" {
		return err
	}
	if err := p.addParents(root, e.name); err != nil {
		return err
	}
	if earlier := p.items[e.name]; earlier != nil && (earlier.mode.Type() != e.mode.Type() || e.isHardLink) {
		return errors.New("another entry has that name, and is of another kind; pack the archive again")
	}
	if err := p.checkLink(&e); err != nil {
		return err
	}
	differs, err := p.differs(root, e)
	e.content = nil
	p.items[e.name] = &item{e, p.count, differs}
	return err
}

// addParents makes sure that only real folders lead to a name, in the archive and on the disk.
func (p *Plan) addParents(root *os.Root, name string) error {
	parent := path.Dir(name)
	if known := p.items[parent]; parent == "." || known != nil && known.mode.IsDir() {
		return nil
	} else if known != nil {
		return fmt.Errorf("it lies under %.200q, which is no folder; pack the archive again", parent)
	}
	if err := p.addParents(root, parent); err != nil {
		return err
	}
	info, err := existing(root, parent, true)
	p.items[parent] = &item{entry: entry{name: parent, mode: fs.ModeDir | 0o755}, differs: info == nil}
	return err
}

// staysInside allows .. only at the start of a link's target, since after another link it could lead anywhere.
func staysInside(name, target string) bool {
	parts := partsOf(target)
	for range strings.Count(name, "/") {
		if len(parts) > 0 && parts[0] == ".." {
			parts = parts[1:]
		}
	}
	return target != "" && !path.IsAbs(target) && !slices.Contains(parts, "..")
}

func partsOf(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
}

func (p *Plan) checkLink(e *entry) (err error) {
	switch {
	case e.isHardLink:
		e.link, err = p.localName(e.link)
		if earlier := p.items[e.link]; err == nil && (earlier == nil || !earlier.mode.IsRegular()) {
			return errors.New("it is a hard link to no earlier file; pack the archive again")
		}
		return err
	case e.mode&fs.ModeSymlink != 0:
		if !staysInside(e.name, e.link) {
			const text = "it is a link to %.200q, which may lead out of the folder; make it with file.symlink"
			return fmt.Errorf(text, e.link)
		}
		return nil
	case e.mode.IsRegular() || e.mode.IsDir():
		return nil
	default:
		return errors.New("it is a device, a pipe or a socket; leave it out of the archive")
	}
}

// existing returns what the folder has under a name, or nil. That must be a folder if, and only if, the entry is.
func existing(root *os.Root, name string, isDir bool) (fs.FileInfo, error) {
	if root == nil {
		return nil, nil
	}
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && info.IsDir() != isDir:
		return nil, fmt.Errorf("the folder has something of another kind at %.200q; remove that first", name)
	default:
		return info, err
	}
}

// differs reads all of an entry's content, so that damage shows before anything is written.
func (p *Plan) differs(root *os.Root, e entry) (bool, error) {
	wanted, err := digestOf(e.content)
	if err != nil {
		return false, damaged(err)
	}
	info, err := existing(root, e.name, e.mode.IsDir())
	switch {
	case err != nil:
		return false, err
	case info == nil || info.Mode().Type() != e.mode.Type() || !p.owns(info):
		return true, nil
	case e.isHardLink:
		other, err := root.Lstat(e.link)
		return p.items[e.link].differs || err != nil || !os.SameFile(info, other), nil
	case e.mode&fs.ModeSymlink != 0:
		target, err := root.Readlink(e.name)
		return target != e.link, err
	case info.Mode().Perm() != e.perm():
		return true, nil
	case e.mode.IsDir():
		return false, nil
	case info.Size() != e.size:
		return true, nil
	}
	file, err := root.OpenFile(e.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false, err
	}
	defer file.Close()
	has, err := digestOf(file)
	return has != wanted, err
}

func digestOf(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return string(hash.Sum(nil)), err
}

func (o Options) owns(info fs.FileInfo) bool {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return (o.UID == nil || *o.UID == stat.Uid) && (o.GID == nil || *o.GID == stat.Gid)
}

// perm lets nobody else write, as an archive from a careless umask would, and always lets the owner into a folder.
func (e entry) perm() fs.FileMode {
	if e.mode.IsDir() {
		return e.mode.Perm()&^0o002 | 0o700
	}
	return e.mode.Perm() &^ 0o002
}

func (e entry) fromWindows() entry {
	e.name = strings.ReplaceAll(e.name, `\`, "/")
	if e.mode.IsDir() || strings.HasSuffix(e.name, "/") {
		e.mode = fs.ModeDir | 0o755
	} else {
		e.mode = 0o644
	}
	return e
}
