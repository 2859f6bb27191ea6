package functions

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brine/brine/minion/internal/process"
)

// sudo returns the words that run a program through sudo.
func (env Env) sudo(p program) []string {
	// The values stay out of the arguments, which every user can see.
	names := slices.Sorted(maps.Keys(env.callVariables(p)))
	if p.prependPath != "" && !slices.Contains(names, "PATH") {
		names = append(names, "PATH")
	}
	argv := []string{"sudo", "-n", "-u", cmp.Or(p.runAs, env.SudoUser)}
	if p.group != "" {
		argv = append(argv, "-g", p.group)
	}
	return append(argv, "--preserve-env="+strings.Join(names, ","), "--")
}

// sudoHome returns the home of the user that sudo becomes, or "" if the agent cannot start a program in it.
func (env Env) sudoHome(ctx context.Context, p program) string {
	a, err := lookUpUser(ctx, cmp.Or(p.runAs, env.SudoUser))
	if err != nil || unix.Access(a.home, unix.X_OK) != nil {
		return ""
	}
	return a.home
}

// sudoKiller returns how an agent that is not root ends what a shell has started
// through sudo: by the same shell, which the same rule lets it run.
func (env Env) sudoKiller(ctx context.Context, p program) []string {
	sudo, err := process.LookPath("sudo", pairs(environment(ctx)))
	if os.Geteuid() == 0 || err != nil {
		return nil
	}
	user := cmp.Or(p.runAs, env.SudoUser)
	return []string{sudo, "-n", "-u", user, "--", cmp.Or(p.shell, "/bin/sh"), "-c", `kill "$@"`, "kill"}
}

// sudoRefused reports whether an exit is sudo's refusal, and otherwise takes sudo's warnings out of its output.
//
// A refusal is status 1 and some words, just as a command's failure may be. So sudo is asked to run nothing in the
// same shell: if it does, it has run the command too, and all that it says is a warning.
func (env Env) sudoRefused(ctx context.Context, p program, exit *process.Exit) bool {
	said := &exit.Stderr
	if p.merge {
		said = &exit.Stdout
	}
	mayBeRefused := exit.Code == 1 && len(said.Data) > 0
	if p.shell == "" || !mayBeRefused && !bytes.HasPrefix(said.Data, []byte("sudo: ")) {
		return false
	}
	vars := environment(ctx)
	maps.Copy(vars, env.callVariables(p))
	probe, err := process.Query(ctx, queryTime, pairs(vars), append(env.sudo(p), p.shell, "-c", ":")...)
	if err != nil || probe.Code != 0 {
		return mayBeRefused
	}
	said.Data = bytes.TrimPrefix(said.Data, []byte(probe.Stderr))
	return false
}
