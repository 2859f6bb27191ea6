package functions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/brine/brine/minion/internal/process"
)

const (
	// scriptLink, in a call's folder, leads to the folder that has the copy of its script.
	scriptLink   = "script"
	scriptPrefix = "brine-script-"
)

// sharedDirs are those that every user can reach, in the order in which they are tried.
var sharedDirs = []string{"/tmp", "/var/tmp", "/run", "/dev/shm"}

func init() {
	define("cmd.script", Supervised, "Run a script from the master, and return as cmd.run_all does.", script)
}

type scriptArgs struct {
	Source string `arg:"source,required"`
	Args   string `arg:"args"`
	shellOptions
}

// script goes through the shell, which reads its arguments as Salt's does, and runs a script that has no #! line.
func script(ctx context.Context, env Env, args scriptArgs) (Result, error) {
	if env.File == "" {
		return Result{}, noFile(args.Source)
	}
	p, err := args.program(args.Source)
	if err != nil {
		return Result{}, err
	}
	if !args.usesShell() {
		words, err := shellquote.Split(args.Args)
		if err != nil {
			return Result{}, fmt.Errorf("args: %w; close the quotes", err)
		}
		args.Args = shellquote.Join(words...)
	}
	p.prepare = func(p *program) error {
		words, err := env.stageScript(ctx, args, *p)
		p.argv = env.inShell(*p, "exec "+shellquote.Join(words...)+" "+args.Args)
		return err
	}
	r, err := env.run(ctx, p)
	if ctx.Err() == nil { // Or it still runs, and the next agent gets here.
		env.removeScript()
	}
	if name := missedByEnv(env.File, r); name != "" {
		r.Stderr = addLine(r.Stderr, fmt.Sprintf("The script %s %s", args.Source, lacksInterpreter(name)))
	}
	return args.result(r, func(r commandResult) any { return r }), err
}

// missedByEnv returns the interpreter of a script that starts with #!/usr/bin/env, if env has not found it.
// That cannot be known sooner, since the call and sudo both have a say in the PATH.
func missedByEnv(script string, r commandResult) string {
	const notFound = 127
	words, _ := interpreterOf(script) // Its faults have been reported.
	if r.Retcode != notFound || len(words) < 2 {
		return ""
	}
	if path.Base(words[0]) != "env" || !strings.HasPrefix(r.output(), words[0]+":") {
		return ""
	}
	return strings.TrimPrefix(words[1], "-S ")
}

func lacksInterpreter(name string) error {
	return fmt.Errorf("needs the interpreter %s, which this minion lacks; install it, or change the #! line", name)
}

// stageScript gives a script a file under its own name that its user can read, and returns the words that run it.
func (env Env) stageScript(ctx context.Context, args scriptArgs, p program) ([]string, error) {
	interpreter, err := interpreterOf(env.File)
	if err != nil {
		return nil, fmt.Errorf("not run: the script %s %w", args.Source, err)
	}
	dirs := append([]string{env.Dir}, sharedDirs...)
	owner := os.Geteuid()
	if name := cmp.Or(p.runAs, env.SudoUser); name != "" {
		a, err := lookUpUser(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("runas: %w", err)
		}
		if a.uid != 0 && int(a.uid) != owner { // That user cannot enter the minion's folder.
			if owner != 0 {
				return nil, fmt.Errorf("only a minion that runs as root can hand a script to %s; run it as root", name)
			}
			dirs = sharedDirs
			owner = int(a.uid)
		}
	}
	// A script may well run itself again, so a folder that allows that is best.
	for _, mustRun := range []bool{true, false} {
		for _, dir := range dirs {
			var staged string
			staged, err = env.copyScript(dir, path.Base(strings.TrimPrefix(args.Source, "brine://")), owner)
			switch {
			case err != nil:
			case unix.Access(staged, unix.X_OK) == nil:
				return []string{staged}, nil
			case !mustRun && interpreter != nil:
				return append(interpreter, staged), nil
			case !mustRun && !isBinary(staged):
				return []string{p.shell, staged}, nil
			default:
				err = errors.New("they are mounted noexec")
			}
			env.removeScript()
		}
	}
	return nil, fmt.Errorf("not run: %s cannot be run from any of %s: %w", args.Source, strings.Join(dirs, ", "), err)
}

// copyScript copies the call's file into a new folder under dir, where only its owner can read it.
func (env Env) copyScript(dir, name string, owner int) (string, error) {
	folder, err := os.MkdirTemp(dir, scriptPrefix)
	if err != nil {
		return "", err
	}
	if err := os.Symlink(folder, filepath.Join(env.Dir, scriptLink)); err != nil {
		return "", errors.Join(err, os.Remove(folder))
	}
	staged := filepath.Join(folder, name)
	to, err := os.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	err = errors.Join(copyFrom(env.File, to), to.Chmod(0o500), to.Chown(owner, -1), to.Close())
	if err != nil {
		return "", err
	}
	// The folder stays the agent's, so nobody can put anything in it.
	return staged, os.Chmod(folder, 0o755) //nolint:gosec // Interpreters list a script's folder.
}

func copyFrom(source string, to io.Writer) error {
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, from)
	return err
}

func (env Env) removeScript() {
	link := filepath.Join(env.Dir, scriptLink)
	folder, err := os.Readlink(link)
	// After a reboot that has emptied /tmp, another user may have taken the name.
	if err == nil && strings.HasPrefix(filepath.Base(folder), scriptPrefix) && isOwnDir(folder) {
		_ = os.RemoveAll(folder)
	}
	_ = os.Remove(link)
}

// head returns as much of a file's start as the kernel reads to run it.
func head(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 256))
}

func isBinary(path string) bool {
	start, _ := head(path) // It has just been written.
	return bytes.IndexByte(start, 0) >= 0
}

// interpreterOf returns the words of a program's #! line, if it has one.
// Its error completes a sentence that starts with the file's name, and says why the program could not run.
func interpreterOf(path string) ([]string, error) {
	start, err := head(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	words, err := readShebang(start)
	if err == nil && words != nil {
		if _, missing := process.LookPath(words[0], nil); missing != nil {
			err = lacksInterpreter(words[0])
		}
	}
	return words, err
}

// readShebang splits a #! line as Linux does: into a program and at most one argument.
func readShebang(start []byte) ([]string, error) {
	line, _, _ := strings.Cut(string(start), "\n")
	hasMark := func(mark string) bool { return strings.HasPrefix(line, mark) }
	switch {
	case len(start) == 0:
		return nil, errors.New("is empty; check what has written it")
	case slices.ContainsFunc([]string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}, hasMark):
		return nil, errors.New("starts with a byte order mark (BOM), which no shell reads; " +
			"save it as UTF-8 without one")
	case strings.HasSuffix(line, "\r") && !strings.Contains(line, "\x00"):
		return nil, errors.New("has Windows line endings (CRLF), which no shell reads; save it with LF")
	case !hasMark("#!"):
		return nil, nil
	}
	line = strings.Trim(line[len("#!"):], " \t")
	if i := strings.IndexAny(line, " \t"); i >= 0 {
		return []string{line[:i], strings.TrimLeft(line[i:], " \t")}, nil
	}
	if line == "" {
		return nil, nil
	}
	return []string{line}, nil
}
