package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/brine/brine/minion/internal/replace"
)

func init() {
	define("cp.get_file", InAgent, "Put a file from the master in place, and return its path.", getFile)
}

type getFileArgs struct {
	Path     string `arg:"path,required"`
	Dest     string `arg:"dest,required"`
	MakeDirs bool   `arg:"makedirs,keyword"`
	modeArgs
	FollowSymlinks bool `arg:"follow_symlinks,keyword"`
}

type modeArgs struct {
	Mode string `arg:"mode,keyword"`
	ownerArgs
}

type ownerArgs struct {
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
		return Result{}, errors.New("cp.get_file writes as the minion's user, so it cannot go through sudo; " +
			"drop that executor")
	case !filepath.IsAbs(dest):
		return Result{}, fmt.Errorf("dest: %.80q is not an absolute path; write one", dest)
	case strings.HasSuffix(dest, "/") || isDir(dest):
		dest = filepath.Join(dest, path.Base(args.Path))
	}
	options, err := args.options(ctx)
	if err != nil {
		return Result{}, err
	}
	options.FollowLinks = args.FollowSymlinks
	if args.MakeDirs {
		if err := replace.MakeDirs(filepath.Dir(dest)); err != nil {
			return Result{}, err
		}
	}
	if !isDir(filepath.Dir(dest)) {
		return Result{}, fmt.Errorf("there is no folder %s; add makedirs=true", filepath.Dir(dest))
	}
	return Result{Return: dest}, replace.File(dest, env.File, options)
}

func (args modeArgs) mode() (*uint32, error) {
	if args.Mode == "" {
		return nil, nil
	}
	mode, err := strconv.ParseUint(strings.TrimPrefix(args.Mode, "0o"), 8, 12)
	if err != nil {
		return nil, fmt.Errorf("mode: %.20q is not a mode in octal; write one like 0644", args.Mode)
	}
	return new(uint32(mode)), nil
}

func (args modeArgs) options(ctx context.Context) (replace.Options, error) {
	mode, err := args.mode()
	if err != nil {
		return replace.Options{}, err
	}
	options, err := args.owners(ctx)
	options.Mode = mode
	return options, err
}

func (args ownerArgs) owners(ctx context.Context) (options replace.Options, err error) {
	user, group, _ := strings.Cut(args.Owner, ":")
	user = cmp.Or(args.User, user)
	group = cmp.Or(args.Group, group)
	if uid, err := strconv.ParseUint(user, 10, 31); err == nil { // A number need not have an account.
		options.UID = new(uint32(uid))
	} else if user != "" {
		a, err := lookUpUser(ctx, user)
		if err != nil {
			return options, err
		}
		options.UID = &a.uid
		options.GID = &a.gid
	}
	if group != "" {
		gid, err := lookUpGroup(ctx, group)
		if err != nil {
			return options, err
		}
		options.GID = &gid
	}
	return options, nil
}
