package functions

import (
	"context"
	"fmt"
	"io/fs"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func init() {
	define("file.stats", ReadOnly, "Return a file's type, mode, owner, size and times.", fileStats)
}

type statsArgs struct {
	Path           string `arg:"path,required"`
	FollowSymlinks *bool  `arg:"follow_symlinks,keyword"`
}

type fileFacts struct {
	Type  string `json:"type"`
	Mode  string `json:"mode"`
	User  string `json:"user"`
	Group string `json:"group"`
	UID   uint32 `json:"uid"`
	GID   uint32 `json:"gid"`
	Size  int64  `json:"size"`
	Inode uint64 `json:"inode"`
	// The times are in Unix seconds.
	Accessed float64 `json:"atime"`
	Modified float64 `json:"mtime"`
	Changed  float64 `json:"ctime"`
	// Target is the path with all its links resolved.
	Target string `json:"target"`
}

var fileTypes = map[uint32]string{
	unix.S_IFREG: "file", unix.S_IFDIR: "dir", unix.S_IFLNK: "link", unix.S_IFCHR: "char",
	unix.S_IFBLK: "block", unix.S_IFIFO: "pipe", unix.S_IFSOCK: "socket",
}

func fileStats(_ context.Context, _ Env, args statsArgs) (Result, error) {
	if !filepath.IsAbs(args.Path) {
		return Result{}, fmt.Errorf("path: %.200q is not an absolute path; write one", args.Path)
	}
	read := unix.Stat
	if args.FollowSymlinks != nil && !*args.FollowSymlinks {
		read = unix.Lstat
	}
	var stat unix.Stat_t
	if err := read(args.Path, &stat); err != nil {
		fault := fs.PathError{Op: "cannot find", Path: args.Path, Err: err}
		return Result{Return: fault.Error(), Retcode: 1}.withChanged(false), nil
	}
	mode := uint32(stat.Mode) //nolint:unconvert // It is narrower on macOS.
	seconds := func(t unix.Timespec) float64 { return float64(t.Nano()) / 1e9 }
	facts := fileFacts{
		Type:     fileTypes[mode&unix.S_IFMT],
		Mode:     fmt.Sprintf("%04o", mode&0o7777),
		User:     fmt.Sprint(stat.Uid),
		Group:    fmt.Sprint(stat.Gid),
		UID:      stat.Uid,
		GID:      stat.Gid,
		Size:     stat.Size,
		Inode:    stat.Ino,
		Accessed: seconds(stat.Atim),
		Modified: seconds(stat.Mtim),
		Changed:  seconds(stat.Ctim),
	}
	if owner, err := user.LookupId(facts.User); err == nil {
		facts.User = owner.Username
	}
	if group, err := user.LookupGroupId(facts.Group); err == nil {
		facts.Group = group.Name
	}
	facts.Target, _ = filepath.EvalSymlinks(args.Path) // A link that leads nowhere has none.
	return Result{Return: facts}.withChanged(false), nil
}
