package process

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// An Answer is what a program has said.
type Answer struct {
	Code           int
	Stdout, Stderr string
}

// Query runs, with no supervisor, a quick program that changes nothing. An exit status is no error.
func Query(ctx context.Context, limit time.Duration, env []string, argv ...string) (Answer, error) {
	path, err := LookPath(argv[0], env)
	if err != nil {
		return Answer{}, err
	}
	bounded, done := context.WithTimeout(ctx, limit)
	defer done()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(bounded, path, argv[1:]...)
	cmd.Env = env
	cmd.Dir = "/"
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err = cmd.Run()
	switch {
	case ctx.Err() != nil:
		return Answer{}, ctx.Err()
	case cmd.ProcessState == nil || !cmd.ProcessState.Exited():
		return Answer{}, fmt.Errorf("%s gave no answer: %w; check that it works on this minion", argv[0], err)
	default:
		return Answer{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}, nil
	}
}

// LookPath finds a program by the PATH among a command's variables, where [exec.LookPath] would take the agent's.
func LookPath(name string, env []string) (string, error) {
	var candidates []string
	for _, pair := range env {
		if dirs, isPath := strings.CutPrefix(pair, "PATH="); isPath {
			for _, dir := range filepath.SplitList(dirs) {
				candidates = append(candidates, filepath.Join(dir, name))
			}
		}
	}
	if strings.Contains(name, "/") {
		candidates = []string{name}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("this minion has no program %.80q that it can run; install it, or name one that it has", name)
}
