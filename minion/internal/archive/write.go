package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/brine/brine/minion/internal/replace"
)

func temporaryName() string { return ".brine-" + rand.Text() }

// Extract writes what differs. A new folder appears whole or not at all. In one that is there, each file does.
func (p *Plan) Extract(ctx context.Context) error {
	if _, err := os.Stat(p.dir); err == nil {
		return p.extractInto(ctx, p.dir)
	}
	parent := filepath.Dir(p.dir)
	staging := filepath.Join(parent, temporaryName())
	if err := os.Mkdir(staging, 0o700); err != nil {
		return fmt.Errorf("cannot write in %s: %w", parent, errors.Unwrap(err))
	}
	defer func() { _ = os.RemoveAll(staging) }() // It is gone if the rename has worked.
	if err := p.extractInto(ctx, staging); err != nil {
		return err
	}
	uid, gid := p.owners()
	if err := errors.Join(os.Chown(staging, uid, gid), os.Chmod(staging, 0o755)); err != nil { //nolint:gosec // As tar.
		return err
	}
	if err := os.Rename(staging, p.dir); err != nil {
		return err
	}
	return replace.SyncDir(parent)
}

// owners are as chown(2) takes them.
func (o Options) owners() (uid, gid int) {
	uid, gid = -1, -1
	if o.UID != nil {
		uid = int(*o.UID)
	}
	if o.GID != nil {
		gid = int(*o.GID)
	}
	return uid, gid
}

func (p *Plan) extractInto(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	differing := p.Differing()
	for _, name := range differing { // A folder sorts before all that is in it.
		if it := p.items[name]; it.mode.IsDir() {
			if err := p.writeDir(root, it.entry); err != nil {
				return err
			}
		}
	}
	number := 0
	err = read(p.file, p.MaxStream(), func(e entry) error {
		number++
		name, _ := p.localName(e.name) // It has been checked.
		it := p.items[name]
		if it == nil || it.number != number || !it.differs || it.mode.IsDir() {
			return ctx.Err()
		}
		return errors.Join(ctx.Err(), p.write(root, it.entry, e.content))
	})
	if err != nil {
		return err
	}
	return syncAll(root)
}

func (p *Plan) writeDir(root *os.Root, e entry) error {
	if err := root.Mkdir(e.name, e.perm()); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	uid, gid := p.owners()
	return errors.Join(root.Lchown(e.name, uid, gid), root.Chmod(e.name, e.perm()))
}

// write makes an entry under another name, and renames it.
func (p *Plan) write(root *os.Root, e entry, content io.Reader) (err error) {
	temporary := path.Join(path.Dir(e.name), temporaryName())
	defer func() { _ = root.Remove(temporary) }() // It is gone if the rename has worked.
	uid, gid := p.owners()
	switch {
	case e.isHardLink:
		err = root.Link(e.link, temporary)
	case e.mode&fs.ModeSymlink != 0:
		err = errors.Join(root.Symlink(e.link, temporary), root.Lchown(temporary, uid, gid))
	default:
		err = p.writeFile(root, temporary, e, content)
	}
	if err != nil {
		return fmt.Errorf("cannot write %.200q: %w", e.name, err)
	}
	return root.Rename(temporary, e.name)
}

func (p *Plan) writeFile(root *os.Root, name string, e entry, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	uid, gid := p.owners()
	err = errors.Join(err, file.Chown(uid, gid), file.Chmod(e.perm()), file.Close())
	return errors.Join(err, root.Chtimes(name, e.modified, e.modified))
}
