package functions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/brine/brine/batch"
)

func init() {
	define("cmd.run", Supervised, "Run a shell command, and return its stdout and stderr together.",
		command(true, func(r commandResult) any { return r.Stdout }))
	define("cmd.run_all", Supervised, "Run a shell command, and return its pid, retcode, stdout and stderr.",
		command(false, func(r commandResult) any { return r }))
	define("cmd.retcode", Supervised, "Run a shell command, and return its exit status.",
		command(true, func(r commandResult) any { return r.Retcode }))
}

// shellOptions are the keywords that commands and scripts share.
type shellOptions struct {
	Cwd         string            `arg:"cwd,keyword"`
	Env         map[string]string `arg:"env,keyword"`
	Stdin       string            `arg:"stdin,keyword"`
	RunAs       string            `arg:"runas,keyword"`
	Shell       string            `arg:"shell,keyword"`
	Timeout     batch.Duration    `arg:"timeout,keyword"`
	Group       string            `arg:"group,keyword"`
	Umask       string            `arg:"umask,keyword"`
	CleanEnv    bool              `arg:"clean_env,keyword"`
	PrependPath string            `arg:"prepend_path,keyword"`
	PythonShell *bool             `arg:"python_shell,keyword"`

	SuccessRetcodes []int `arg:"success_retcodes,keyword"`
	IgnoreRetcode   bool  `arg:"ignore_retcode,keyword"`
	RedirectStderr  bool  `arg:"redirect_stderr,keyword"`
	RStrip          *bool `arg:"rstrip,keyword"`
	HideOutput      bool  `arg:"hide_output,keyword"`
	// OutputLogLevel changes nothing, since no output is ever logged.
	OutputLogLevel string `arg:"output_loglevel,keyword"`
}

func (o shellOptions) usesShell() bool { return o.PythonShell == nil || *o.PythonShell }

// program returns a program with these options. The caller adds its argv.
func (o shellOptions) program(label string) (program, error) {
	p := program{
		label:       label,
		shell:       cmp.Or(o.Shell, "/bin/sh"),
		cwd:         o.Cwd,
		stdin:       o.Stdin,
		runAs:       o.RunAs,
		group:       o.Group,
		env:         o.Env,
		cleanEnv:    o.CleanEnv,
		prependPath: o.PrependPath,
		timeout:     time.Duration(o.Timeout),
		merge:       o.RedirectStderr,
		hidden:      o.HideOutput,
		keepSpace:   o.RStrip != nil && !*o.RStrip,
	}
	if o.Umask != "" {
		umask, err := strconv.ParseUint(strings.TrimPrefix(o.Umask, "0o"), 8, 9)
		if err != nil {
			return p, fmt.Errorf("umask: %.20q is not a mask in octal; write one like 027", o.Umask)
		}
		p.umask = new(int(umask))
	}
	return p, nil
}

// inShell returns the words that have a program's shell run a command.
func (env Env) inShell(p program, command string) []string {
	if p.umask != nil && env.SudoUser != "" { // sudo adds a mask of its own.
		command = fmt.Sprintf("umask %03o; %s", *p.umask, command)
	}
	return []string{p.shell, "-c", command}
}

// result judges a command's exit as its keywords ask. None of them makes a success of a command that was cut short.
func (o shellOptions) result(r commandResult, shape func(commandResult) any) Result {
	if slices.Contains(o.SuccessRetcodes, r.Retcode) && !r.aborted {
		r.Retcode = 0
	}
	result := r.as(shape(r))
	if o.IgnoreRetcode && !r.aborted {
		result.Retcode = 0
	}
	return result
}

type commandArgs struct {
	Cmd string `arg:"cmd,verbatim"`
	shellOptions
	Background bool `arg:"bg,keyword"`
}

func (args commandArgs) program(env Env) (program, error) {
	p, err := args.shellOptions.program(args.Cmd)
	p.argv = env.inShell(p, args.Cmd)
	p.background = args.Background
	switch {
	case err != nil:
		return p, err
	case args.Background && (args.Timeout > 0 || args.Stdin != "" || env.SudoUser != ""):
		return p, errors.New("bg: nothing watches such a command, so it takes no timeout, stdin or sudo; " +
			"drop one of them")
	case args.usesShell():
		return p, nil
	case p.umask != nil && env.SudoUser != "":
		return p, errors.New("umask: sudo sets its own, and only a shell can set it again; drop python_shell")
	}
	p.shell = ""
	p.usersOwn = true
	p.argv, err = shellquote.Split(args.Cmd)
	if err != nil || len(p.argv) == 0 {
		return p, fmt.Errorf("cmd: %.80q is not a program and its words; "+
			"close its quotes, or drop python_shell", args.Cmd)
	}
	return p, nil
}

func command(merge bool, shape func(commandResult) any) func(context.Context, Env, commandArgs) (Result, error) {
	return func(ctx context.Context, env Env, args commandArgs) (Result, error) {
		p, err := args.program(env)
		if err != nil {
			return Result{}, err
		}
		p.merge = p.merge || merge
		r, err := env.run(ctx, p)
		return args.result(r, shape), err
	}
}
