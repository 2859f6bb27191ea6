package functions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/minion/internal/packages"
	"github.com/brine/brine/minion/internal/process"
)

// queryTime bounds a command that only looks something up.
const queryTime = time.Minute

// A program is what a supervised function runs.
type program struct {
	label string // Names it in a time-out.
	// before are run first, and must each succeed.
	before [][]string
	argv   []string
	// shell, if it is run by one, is that shell.
	shell string
	// usersOwn says that the user has named the program itself.
	usersOwn bool

	cwd, stdin   string
	runAs, group string
	env          map[string]string
	cleanEnv     bool // It gets none of the agent's variables.
	prependPath  string
	umask        *int
	timeout      time.Duration

	merge      bool // Its stderr goes to stdout.
	keepSpace  bool // White space at the end of its output stays.
	hidden     bool // Its output is not kept, or streamed.
	background bool
	// worker, in place of argv, is a name under which this very program does some work. It calls sudo by itself.
	worker string
	// prepare, if set, completes the program. It is not called if an earlier agent has started the program.
	prepare func(*program) error
}

type commandResult struct {
	PID     int       `json:"pid"`
	Retcode int       `json:"retcode"`
	Stdout  string    `json:"stdout"`
	Stderr  string    `json:"stderr"`
	Cut     []bus.Cut `json:"cut,omitempty"`
	aborted bool
	// note is what Brine has added to the end of stdout.
	note string
}

// as returns a result with the command's retcode.
func (r commandResult) as(value any) Result {
	return Result{Return: value, Retcode: r.Retcode, Aborted: r.aborted, Cut: r.Cut}
}

// output is both streams, for a message.
func (r commandResult) output() string { return strings.TrimSpace(addLine(r.Stdout, r.Stderr)) }

// run runs a call's one program under a supervisor.
func (env Env) run(ctx context.Context, p program) (commandResult, error) {
	exit, err := env.Command(ctx, func() (process.Command, error) {
		if p.prepare != nil {
			if err := p.prepare(&p); err != nil {
				return process.Command{}, err
			}
		}
		return env.command(ctx, p)
	})
	if err != nil {
		return commandResult{}, err
	}
	refused := env.SudoUser != "" && env.sudoRefused(ctx, p, &exit)
	r := commandResult{
		PID:     exit.PID,
		Retcode: exit.Code,
		Stdout:  p.text(exit.Stdout),
		Stderr:  p.text(exit.Stderr),
		Cut:     slices.Concat(cuts("stdout", exit.Stdout), cuts("stderr", exit.Stderr)),
		aborted: exit.TimedOut || exit.Killed || refused,
	}
	switch {
	case exit.TimedOut:
		r.Retcode = 1
		r.note = timedOut(p.label, env.within(p.timeout))
	case exit.Killed: // It was cut short, even if it left politely.
		r.Retcode = cmp.Or(r.Retcode, 1)
	case p.background:
		r.note = fmt.Sprintf("Started in the background, with pid %d; how it ends is not known", exit.PID)
	}
	if len(exit.Survivors) > 0 {
		r.note = addLine(r.note, fmt.Sprintf("These processes could not be ended, and still run: %v", exit.Survivors))
	}
	if r.note != "" {
		r.Stdout = addLine(r.Stdout, r.note)
	}
	return r, ctx.Err()
}

// callVariables returns the variables that a program gets from its call, rather than from the agent.
func (env Env) callVariables(p program) map[string]string {
	vars := map[string]string{}
	maps.Copy(vars, p.env)
	maps.Copy(vars, env.Vars)
	maps.Copy(vars, env.Secrets)
	vars["BRINE_MINION_ID"] = env.ID()
	vars["BRINE_TARGET_ID"] = env.Target
	vars["BRINE_JID"] = env.JID
	if env.FailedCall != "" {
		vars["BRINE_FAILED_CALL"] = env.FailedCall
		vars["BRINE_TARGET_LOST"] = strconv.FormatBool(env.TargetLost)
	}
	return vars
}

func (env Env) command(ctx context.Context, p program) (c process.Command, err error) {
	c = process.Command{
		Stdin:       p.stdin,
		MergeOutput: p.merge,
		Discard:     p.hidden,
		Background:  p.background,
		Timeout:     env.within(p.timeout),
		Umask:       *cmp.Or(p.umask, new(defaultUmask)),
		Mask:        slices.Collect(maps.Values(env.Secrets)),
	}
	vars := environment(ctx)
	if env.SudoUser == "" && p.runAs+p.group != "" {
		c.User, err = become(ctx, p.runAs, p.group, vars)
		if err != nil {
			return c, fmt.Errorf("runas: %w", err)
		}
	}
	home := vars["HOME"]
	var prefix []string
	if env.SudoUser != "" {
		prefix = env.sudo(p)
		home = env.sudoHome(ctx, p)
		c.Killer = env.sudoKiller(ctx, p)
	}
	c.Dir, err = p.dir(home)
	if err != nil {
		return c, err
	}
	path := vars["PATH"]
	if p.cleanEnv {
		clear(vars)
	}
	maps.Copy(vars, env.callVariables(p))
	if p.prependPath != "" {
		vars["PATH"] = strings.TrimSuffix(p.prependPath+":"+vars["PATH"], ":")
	}
	c.Env = pairs(vars)
	if p.worker == packages.Worker {
		c.Fragile = packages.Fragile
		c.Grace = env.PkgGrace
	}
	if p.worker != "" {
		c.Argv = []string{p.worker}
		c.Self = true
		return c, nil
	}
	// Any other program is found by the agent's PATH, so that a call's variables choose neither its shell nor sudo.
	if p.usersOwn && prefix == nil {
		path = cmp.Or(vars["PATH"], path)
	}
	c.Before, c.Argv, err = p.resolve(prefix, c.Dir, path)
	return c, err
}

// resolve returns the program's commands after a prefix, each with its path.
func (p program) resolve(prefix []string, dir, path string) (before [][]string, last []string, err error) {
	var all [][]string
	for _, argv := range append(p.before, p.argv) {
		argv = slices.Concat(prefix, argv)
		if strings.Contains(argv[0], "/") && !filepath.IsAbs(argv[0]) {
			argv[0] = filepath.Join(dir, argv[0])
		}
		argv[0], err = process.LookPath(argv[0], []string{"PATH=" + path})
		if err != nil {
			return nil, nil, err
		}
		all = append(all, argv)
	}
	return all[:len(p.before)], all[len(p.before)], nil
}

// dir returns the folder in which the program starts.
func (p program) dir(home string) (string, error) {
	switch {
	case p.cwd == "":
		return startDir(home), nil
	case !isDir(p.cwd):
		return "", fmt.Errorf("cwd: %q is not the absolute path of a folder on this minion; name one that is", p.cwd)
	default:
		return p.cwd, nil
	}
}

// query runs, in the agent, a quick program that changes nothing. An exit status is no error.
func (env Env) query(ctx context.Context, argv ...string) (process.Answer, error) {
	return process.Query(ctx, env.within(queryTime), queryVariables(ctx), argv...)
}

func queryVariables(ctx context.Context) []string {
	vars := environment(ctx)
	vars["LC_ALL"] = "C"
	return pairs(vars)
}

// masked blanks the call's secrets out of text that has not come through a supervisor.
func (env Env) masked(text string) string {
	return process.Mask(text, slices.Collect(maps.Values(env.Secrets)))
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && strings.HasPrefix(path, "/")
}

// text is output as Salt returns it, without white space at its end.
func (p program) text(out process.Output) string {
	s := string(out.Data)
	if !p.keepSpace {
		s = strings.TrimRight(s, " \t\r\n")
	}
	if out.Cut > 0 {
		s = addLine(s, fmt.Sprintf("[output cut after %d bytes; %d more were dropped]", out.Kept, out.Cut))
	}
	return s
}

// cuts returns the mark of a stream that is not whole, or none.
func cuts(stream string, out process.Output) []bus.Cut {
	switch {
	case out.Cut > 0:
		return []bus.Cut{{Stream: stream, Cause: bus.CutAtLimit, Kept: out.Kept}}
	case out.Open:
		return []bus.Cut{{Stream: stream, Cause: bus.CutWhileOpen, Kept: out.Kept}}
	default:
		return nil
	}
}

func addLine(text, line string) string {
	if text == "" {
		return line
	}
	return text + "\n" + line
}

func timedOut(what string, after time.Duration) string {
	return fmt.Sprintf("%s : Timed out after %g seconds", what, after.Seconds())
}
