package functions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/minion/internal/process"
)

// queryTime bounds a command that only looks something up.
const queryTime = time.Minute

// A program is what a supervised function runs.
type program struct {
	label string // Names it in a time-out.
	// before are run first, and must each succeed.
	before     [][]string
	argv       []string
	cwd, stdin string
	runAs      string
	inherit    string
	env        map[string]string
	timeout    time.Duration
	merge      bool
	// prepare, if set, completes it. It is not called if an earlier agent has started it.
	prepare func(*program) error
}

type commandResult struct {
	PID     int    `json:"pid"`
	Retcode int    `json:"retcode"`
	Stdout  string `json:"stdout"`
	Stderr  string `json:"stderr"`
	aborted bool
}

// as returns a result with the command's retcode.
func (r commandResult) as(value any) Result { return Result{value, r.Retcode, r.aborted} }

// output is both streams, for a message.
func (r commandResult) output() string { return strings.TrimSpace(addLine(r.Stdout, r.Stderr)) }

// run runs a call's one program under a supervisor.
func (env Env) run(ctx context.Context, p program) (commandResult, error) {
	timeout := env.within(p.timeout)
	exit, err := env.Command(ctx, func() (c process.Command, err error) {
		if p.prepare != nil {
			err = p.prepare(&p)
		}
		if err == nil {
			c, err = env.command(ctx, p)
		}
		c.MergeOutput, c.Timeout, c.Stdin, c.Inherit = p.merge, timeout, p.stdin, p.inherit
		return c, err
	})
	r := commandResult{exit.PID, exit.Code, text(exit.Stdout), text(exit.Stderr), exit.TimedOut || exit.Killed}
	switch {
	case exit.TimedOut:
		r.Retcode, r.Stdout = 1, addLine(r.Stdout, timedOut(p.label, timeout))
	case exit.Killed: // It was cut short, even if it left politely.
		r.Retcode = cmp.Or(r.Retcode, 1)
	case env.SudoUser != "" && r.Retcode == 1: // That is also how sudo refuses.
		r.aborted = strings.HasPrefix(r.output(), "sudo: ")
	}
	return r, err
}

func (env Env) command(ctx context.Context, p program) (c process.Command, err error) {
	vars, own := Environment(), map[string]string{}
	maps.Copy(own, p.env)
	maps.Copy(own, env.Vars)
	maps.Copy(own, env.Secrets)
	c.Mask = slices.Collect(maps.Values(env.Secrets))
	own["BRINE_MINION_ID"], own["BRINE_TARGET_ID"], own["BRINE_JID"] = env.ID(), env.Target, env.JID
	if env.FailedCall != "" {
		own["BRINE_FAILED_CALL"], own["BRINE_TARGET_LOST"] = env.FailedCall, strconv.FormatBool(env.TargetLost)
	}
	var prefix []string
	if env.SudoUser != "" {
		// The values stay out of the arguments, which every user can see.
		prefix = []string{"sudo", "-n", "-u", cmp.Or(p.runAs, env.SudoUser), "--preserve-env=" + strings.Join(slices.Sorted(maps.Keys(own)), ","), "--"}
	} else if p.runAs != "" {
		if c.User, err = become(ctx, p.runAs, vars); err != nil {
			return c, err
		}
	}
	if c.Dir = cmp.Or(p.cwd, vars["HOME"]); !isDir(c.Dir) {
		if p.cwd != "" {
			return c, fmt.Errorf("cwd: %q is not the absolute path of a folder on this minion; name one that is", p.cwd)
		}
		c.Dir = "/"
	}
	maps.Copy(vars, own)
	c.Env = Pairs(vars)
	for _, argv := range append(p.before, p.argv) {
		argv = slices.Concat(prefix, argv)
		if argv[0], err = exec.LookPath(argv[0]); err != nil {
			return c, fmt.Errorf("%w; install it, or name one that this minion has", err)
		}
		c.Before = append(c.Before, argv)
	}
	c.Before, c.Argv = c.Before[:len(p.before)], c.Before[len(p.before)]
	return c, nil
}

// Environment returns the variables that a program inherits from the agent.
func Environment() map[string]string {
	vars := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	delete(vars, "BRINE_TOKEN")
	return vars
}

// Pairs returns variables as a process is given them.
func Pairs(vars map[string]string) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		pairs = append(pairs, name+"="+vars[name])
	}
	return pairs
}

// query runs, in the agent, a quick program that changes nothing. An exit status is no error.
func (env Env) query(ctx context.Context, argv ...string) (commandResult, error) {
	bounded, done := context.WithTimeout(ctx, env.within(queryTime))
	defer done()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(bounded, argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = append(Pairs(Environment()), "LC_ALL=C"), &stdout, &stderr, time.Second
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return commandResult{}, ctx.Err()
	case cmd.ProcessState == nil || !cmd.ProcessState.Exited():
		return commandResult{}, fmt.Errorf("%s gave no answer: %w; check that it works on this minion", argv[0], err)
	default:
		return commandResult{Retcode: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}, nil
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && strings.HasPrefix(path, "/")
}

// text is output as Salt returns it, without white space at its end.
func text(out process.Output) string {
	s := strings.TrimRight(string(out.Data), " \t\r\n")
	if out.Cut > 0 {
		s = addLine(s, fmt.Sprintf("[output cut after %d bytes; %d more were dropped]", out.Kept, out.Cut))
	}
	return s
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
