package functions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/minion/internal/process"
)

func init() {
	define("cmd.run", Supervised, "Run a shell command, and return its stdout and stderr together.",
		shell(true, func(r commandResult) any { return r.Stdout }))
	define("cmd.run_all", Supervised, "Run a shell command, and return its pid, retcode, stdout and stderr.",
		shell(false, func(r commandResult) any { return r }))
	define("cmd.retcode", Supervised, "Run a shell command, and return its exit status.",
		shell(true, func(r commandResult) any { return r.Retcode }))
}

type commandArgs struct {
	Cmd     string            `arg:"cmd,verbatim"`
	Cwd     string            `arg:"cwd,keyword"`
	Env     map[string]string `arg:"env,keyword"`
	Stdin   string            `arg:"stdin,keyword"`
	RunAs   string            `arg:"runas,keyword"`
	Shell   string            `arg:"shell,keyword"`
	Timeout batch.Duration    `arg:"timeout,keyword"`
}

type commandResult struct {
	PID     int    `json:"pid"`
	Retcode int    `json:"retcode"`
	Stdout  string `json:"stdout"`
	Stderr  string `json:"stderr"`
}

func shell(merge bool, shape func(commandResult) any) func(context.Context, Env, commandArgs) (Result, error) {
	return func(ctx context.Context, env Env, args commandArgs) (Result, error) {
		timeout := cmp.Or(time.Duration(args.Timeout), env.Deadline)
		if env.Deadline > 0 {
			timeout = min(timeout, env.Deadline)
		}
		exit, err := env.Command(ctx, func() (process.Command, error) {
			c, err := args.command(ctx, env)
			c.MergeOutput, c.Timeout = merge, timeout
			return c, err
		})
		if err != nil {
			return Result{}, err
		}
		r := commandResult{exit.PID, exit.Code, text(exit.Stdout), text(exit.Stderr)}
		switch {
		case exit.TimedOut:
			r.Retcode, r.Stdout = 1, addLine(r.Stdout, timedOut(args.Cmd, timeout))
		case exit.Killed: // It was cut short, even if it left politely.
			r.Retcode = cmp.Or(r.Retcode, 1)
		}
		return Result{shape(r), r.Retcode}, nil
	}
}

func (args commandArgs) command(ctx context.Context, env Env) (c process.Command, err error) {
	program, err := exec.LookPath(cmp.Or(args.Shell, "/bin/sh"))
	if err != nil {
		return c, fmt.Errorf("shell: %w; name one that this minion has", err)
	}
	vars := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	delete(vars, "BRINE_TOKEN")
	if args.RunAs != "" {
		if c.User, err = become(ctx, args.RunAs, vars); err != nil {
			return c, err
		}
	}
	if c.Dir = cmp.Or(args.Cwd, vars["HOME"]); !isDir(c.Dir) {
		if args.Cwd != "" {
			return c, fmt.Errorf("cwd: %q is not the absolute path of a folder on this minion; name one that is", args.Cwd)
		}
		c.Dir = "/"
	}
	maps.Copy(vars, args.Env)
	vars["BRINE_MINION_ID"], vars["BRINE_JID"] = env.ID(), env.JID
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		c.Env = append(c.Env, name+"="+vars[name])
	}
	c.Argv, c.Stdin = []string{program, "-c", args.Cmd}, args.Stdin
	return c, nil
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
