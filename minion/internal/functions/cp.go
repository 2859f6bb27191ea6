package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

func init() {
	define("cp.get_file", InAgent, "Put a file from the master in place, whole or not at all, and return its path.", getFile)
}

type getFileArgs struct {
	Path     string `arg:"path,required"`
	Dest     string `arg:"dest,required"`
	MakeDirs bool   `arg:"makedirs,keyword"`
	Mode     string `arg:"mode,keyword"`
	// Owner is USER or USER:GROUP.
	Owner string `arg:"owner,keyword"`
	User  string `arg:"user,keyword"`
	Group string `arg:"group,keyword"`
}

func noFile(source string) error {
	return fmt.Errorf("the master sent no file for %.80q; write brine://PATH, or give the file with --file", source)
}

func getFile(ctx context.Context, env Env, args getFileArgs) (Result, error) {
	dest := args.Dest
	switch {
	case env.File == "":
		return Result{}, noFile(args.Path)
	case env.SudoUser != "":
		return Result{}, errors.New("cp.get_file writes as the minion's user, so it cannot go through sudo; drop that executor")
	case !filepath.IsAbs(dest):
		return Result{}, fmt.Errorf("dest: %.80q is not an absolute path; write one", dest)
	case strings.HasSuffix(dest, "/") || isDir(dest):
		dest = filepath.Join(dest, path.Base(args.Path))
	}
	want, err := args.attributes(ctx, dest)
	if err == nil && args.MakeDirs {
		err = os.MkdirAll(filepath.Dir(dest), 0o755) //nolint:gosec // As mkdir makes them.
	}
	if err == nil && !isDir(filepath.Dir(dest)) {
		err = fmt.Errorf("there is no folder %s; add makedirs=true", filepath.Dir(dest))
	}
	if err == nil {
		err = place(env.File, dest, want)
	}
	return Result{Return: dest}, err
}

// attributes are a file's mode and owner. An id of -1 is left as it comes.
type attributes struct {
	mode     uint32
	uid, gid int
}

// attributes returns those asked for, or else those of the file that is replaced.
func (args getFileArgs) attributes(ctx context.Context, dest string) (attributes, error) {
	want := attributes{0o644, -1, -1}
	var old syscall.Stat_t
	if syscall.Stat(dest, &old) == nil {
		if old.Mode&syscall.S_IFMT != syscall.S_IFREG {
			return want, fmt.Errorf("dest: %s is not a plain file; name another", dest)
		}
		// The new content must not inherit the right to run as its owner.
		want = attributes{uint32(old.Mode) & 0o777, int(old.Uid), int(old.Gid)} //nolint:unconvert // It is narrower on macOS.
	}
	if args.Mode != "" {
		mode, err := strconv.ParseUint(strings.TrimPrefix(args.Mode, "0o"), 8, 12)
		if want.mode = uint32(mode); err != nil {
			return want, fmt.Errorf("mode: %.20q is not a mode in octal; write one like 0644", args.Mode)
		}
	}
	name, group, _ := strings.Cut(args.Owner, ":")
	var err error
	if name = cmp.Or(args.User, name); name != "" {
		if want.uid, want.gid, err = ownerIDs(ctx, name, want.gid); err != nil {
			return want, fmt.Errorf("this minion has no user %.40q; name one that it has", name)
		}
	}
	if group = cmp.Or(args.Group, group); group != "" {
		if want.gid, err = groupID(ctx, group); err != nil {
			return want, fmt.Errorf("this minion has no group %.40q; name one that it has", group)
		}
	}
	return want, nil
}

// ownerIDs returns a user's id and own group, or for a bare number that and the group given.
func ownerIDs(ctx context.Context, name string, group int) (uid, gid int, err error) {
	if uid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(uid), group, nil
	}
	account, _, err := lookUp(ctx, name)
	if err == nil {
		_, err = fmt.Sscan(account.Uid+" "+account.Gid, &uid, &gid)
	}
	return uid, gid, err
}

func groupID(ctx context.Context, name string) (int, error) {
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	} else if fields, err := getent(ctx, "group", name); err == nil && len(fields) > 2 {
		name = fields[2]
	}
	gid, err := strconv.ParseUint(name, 10, 31)
	return int(gid), err
}

// place copies beside the destination and renames, so that no reader sees part of the file, or the wrong mode.
func place(source, dest string, want attributes) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	dir := filepath.Dir(dest)
	to, err := renameio.NewPendingFile(dest, renameio.WithTempDir(dir), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = to.Cleanup() }()
	if _, err := io.Copy(to.File, from); err != nil {
		return err
	}
	if err := to.Chown(want.uid, want.gid); err != nil {
		return fmt.Errorf("%w; only a minion that runs as root can give a file away", err)
	}
	if err := syscall.Fchmod(int(to.Fd()), want.mode); err != nil {
		return err
	}
	if err := to.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}
