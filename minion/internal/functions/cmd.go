package functions

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/brine/brine/batch"
)

func init() {
	define("cmd.run", Supervised, "Run a shell command, and return its stdout and stderr together.",
		shell(true, func(r commandResult) any { return r.Stdout }))
	define("cmd.run_all", Supervised, "Run a shell command, and return its pid, retcode, stdout and stderr.",
		shell(false, func(r commandResult) any { return r }))
	define("cmd.retcode", Supervised, "Run a shell command, and return its exit status.",
		shell(true, func(r commandResult) any { return r.Retcode }))
	define("cmd.script", Supervised, "Run a script from the master, and return as cmd.run_all does.", script)
}

type shellOptions struct {
	Cwd     string            `arg:"cwd,keyword"`
	Env     map[string]string `arg:"env,keyword"`
	Stdin   string            `arg:"stdin,keyword"`
	RunAs   string            `arg:"runas,keyword"`
	Shell   string            `arg:"shell,keyword"`
	Timeout batch.Duration    `arg:"timeout,keyword"`
}

func (o shellOptions) program(label string, words ...string) program {
	return program{
		label: label, argv: append([]string{cmp.Or(o.Shell, "/bin/sh"), "-c"}, words...),
		cwd: o.Cwd, env: o.Env, stdin: o.Stdin, runAs: o.RunAs, timeout: time.Duration(o.Timeout),
	}
}

type commandArgs struct {
	Cmd string `arg:"cmd,verbatim"`
	shellOptions
}

func shell(merge bool, shape func(commandResult) any) func(context.Context, Env, commandArgs) (Result, error) {
	return func(ctx context.Context, env Env, args commandArgs) (Result, error) {
		p := args.program(args.Cmd, args.Cmd)
		p.merge = merge
		r, err := env.run(ctx, p)
		return r.as(shape(r)), err
	}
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
	if user := cmp.Or(args.RunAs, env.SudoUser); env.SudoUser != "" && user != "root" {
		return Result{}, fmt.Errorf("through sudo, %s cannot read a script in the minion's folder; drop that executor and give runas", user)
	}
	p := args.program(args.Source, `exec "$0" `+args.Args, env.File)
	if args.RunAs != "" && env.SudoUser == "" { // That user cannot enter the minion's folder.
		p.inherit, p.argv[len(p.argv)-1] = env.File, "/dev/fd/3"
	}
	r, err := env.run(ctx, p)
	return r.as(r), err
}
