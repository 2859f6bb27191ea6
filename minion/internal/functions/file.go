package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/jinja"
	"github.com/brine/brine/minion/internal/managed"
)

func init() {
	defineTestable("file.managed", "Give a file its content, mode and owner, and return what differed.", fileManaged)
	defineTestable("file.directory", "Make a folder with a mode and owner, and return what differed.", fileDirectory)
	defineTestable("file.symlink", "Make a link or switch it at once, and return what differed.", fileSymlink)
	defineTestable("file.absent", "Remove a file, a link, or a folder with all that is in it.", fileAbsent)
}

type pathArgs struct {
	Name string `arg:"name,required"`
}

// checkPath refuses what an empty or a hostile input would make of a path.
func (args pathArgs) checkPath() error {
	parts := strings.Split(args.Name, "/")
	switch {
	case !filepath.IsAbs(args.Name):
		return fmt.Errorf("name: %.200q is not an absolute path; write one", args.Name)
	case slices.Contains(parts[1:], "") || slices.Contains(parts, ".") || slices.Contains(parts, ".."):
		return fmt.Errorf("name: %.200q has an empty part, a . or a .., as an input may leave it; "+
			"write the plain path, with no / at its end", args.Name)
	default:
		return nil
	}
}

// manage has a worker carry out an order. Complete adds to it what is not needed again if the call is being resumed.
func (env Env) manage(ctx context.Context, o managed.Order, complete func(*managed.Order) error) (Result, error) {
	if env.SudoUser != "" {
		return Result{}, errors.New("it writes as the minion's user, so it cannot go through sudo; drop that executor")
	}
	o.Test = env.Test
	o.Source = env.File
	o.Secrets = slices.Collect(maps.Values(env.Secrets))
	o.Dir = env.Dir
	o.Store = env.Store
	o.Cache = env.Cache
	o.JID = env.JID
	o.Call = env.Call
	refused := false
	r, err := env.run(ctx, program{label: o.Path, worker: managed.Worker, merge: true, prepare: func(p *program) error {
		if err := complete(&o); err != nil {
			refused = true
			return err
		}
		input, err := bus.Encode(o)
		p.stdin = string(input)
		return err
	}})
	if refused && ctx.Err() == nil {
		return Result{Return: err.Error(), Retcode: 1, Aborted: true, Changed: new(false)}, nil
	}
	if err != nil {
		return Result{}, err
	}
	report, err := managed.ReadReport(env.Dir)
	if err != nil {
		r.Retcode = cmp.Or(r.Retcode, 1)
		return r.as(addLine(r.output(), "It was ended before it could say what it has changed.")), nil
	}
	if r.aborted {
		report.Error = addLine(report.Error, cmp.Or(r.note, "It was ended by a signal."))
	}
	r.Cut = nil // The return is the report, not the output.
	return r.as(report).withChanged(report.Changed), nil
}

// setOptions looks up an order's owners. In a test, an earlier call may not have made them.
func (args modeArgs) setOptions(ctx context.Context, o *managed.Order) (err error) {
	mode, err := args.mode()
	if err != nil {
		return err
	}
	o.Options, err = args.owners(ctx)
	o.Options.Mode = mode
	if err != nil && o.Test {
		o.Warnings = append(o.Warnings, managed.LackWarning(err))
		return nil
	}
	return err
}

type managedArgs struct {
	pathArgs
	Source   string  `arg:"source,keyword"`
	Contents *string `arg:"contents,keyword"`
	Template string  `arg:"template,keyword"`
	modeArgs
	MakeDirs        bool   `arg:"makedirs,keyword"`
	Validate        string `arg:"validate,keyword"`
	RevertOnFailure bool   `arg:"revert_on_failure,keyword"`
	ShowChanges     *bool  `arg:"show_changes,keyword"`
	FollowSymlinks  *bool  `arg:"follow_symlinks,keyword"`
	TrimBlocks      bool   `arg:"trim_blocks,keyword"`
	LStripBlocks    bool   `arg:"lstrip_blocks,keyword"`
}

func (args managedArgs) check(env Env) error {
	switch {
	case (args.Source == "") == (args.Contents == nil):
		return errors.New("it takes either source or contents; give one of the two")
	case args.Source != "" && env.File == "":
		return noFile(args.Source)
	case args.Template != "" && args.Template != "jinja":
		return fmt.Errorf("template: %.40q is unknown; write jinja", args.Template)
	case args.Template != "" && env.Values == nil:
		return errNoValues
	case args.Validate != "" && !strings.Contains(args.Validate, "%s"):
		return errors.New("validate: it has no %s, so it would not see the new content; write it like nginx -t -c %s")
	default:
		return args.checkPath()
	}
}

func fileManaged(ctx context.Context, env Env, args managedArgs) (Result, error) {
	o := managed.Order{
		Action:   managed.WriteFile,
		Path:     args.Name,
		MakeDirs: args.MakeDirs,
		Follow:   args.FollowSymlinks,
		Label:    cmp.Or(args.Source, "contents"),
		Validate: args.Validate,
		HideDiff: args.ShowChanges != nil && !*args.ShowChanges,
		KeepOld:  args.RevertOnFailure,
	}
	if args.Contents != nil && *args.Contents != "" {
		o.Contents = strings.TrimSuffix(*args.Contents, "\n") + "\n"
	}
	return env.manage(ctx, o, func(o *managed.Order) error {
		if err := args.check(env); err != nil {
			return err
		}
		if args.Template != "" {
			o.Template = &jinja.Template{TrimBlocks: args.TrimBlocks, LStripBlocks: args.LStripBlocks}
			o.Template.Secrets = env.Secrets
			o.Template.Values = env.templateValues()
		}
		return args.setOptions(ctx, o)
	})
}

type directoryArgs struct {
	pathArgs
	modeArgs
	MakeDirs       bool  `arg:"makedirs,keyword"`
	FollowSymlinks *bool `arg:"follow_symlinks,keyword"`
}

func fileDirectory(ctx context.Context, env Env, args directoryArgs) (Result, error) {
	o := managed.Order{Action: managed.Directory, Path: args.Name, MakeDirs: args.MakeDirs, Follow: args.FollowSymlinks}
	return env.manage(ctx, o, func(o *managed.Order) error { return cmp.Or(args.checkPath(), args.setOptions(ctx, o)) })
}

type symlinkArgs struct {
	pathArgs
	// Target is only a keyword, since Salt's function of this name takes its two paths in the other order.
	Target          string `arg:"target,keyword"`
	MakeDirs        bool   `arg:"makedirs,keyword"`
	RevertOnFailure bool   `arg:"revert_on_failure,keyword"`
}

func fileSymlink(ctx context.Context, env Env, args symlinkArgs) (Result, error) {
	o := managed.Order{Action: managed.Symlink, Path: args.Name, Target: args.Target, MakeDirs: args.MakeDirs}
	o.KeepOld = args.RevertOnFailure
	return env.manage(ctx, o, func(*managed.Order) error {
		if args.Target == "" {
			return errors.New("target is missing; write target=PATH")
		}
		return args.checkPath()
	})
}

func fileAbsent(ctx context.Context, env Env, args pathArgs) (Result, error) {
	return env.manage(ctx, managed.Order{Action: managed.Absent, Path: args.Name}, func(*managed.Order) error {
		if filepath.Dir(args.Name) == "/" && isDir(args.Name) {
			return fmt.Errorf("name: %s is a folder at the top, and may be a mistake; use cmd.run", args.Name)
		}
		return args.checkPath()
	})
}

// revert is the call that a plan has for revert_on_failure.
func revert(ctx context.Context, env Env, _ noArgs) (Result, error) {
	return env.manage(ctx, managed.Order{Action: managed.Revert}, func(*managed.Order) error { return nil })
}
