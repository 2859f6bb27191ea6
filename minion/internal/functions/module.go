package functions

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/brine/brine/bus"
)

// Executable returns the path of a program in a folder, or "" if it has none by that name.
func Executable(dir, name string) string {
	if dir == "" || name == "" || name[0] == '.' || strings.ContainsRune(name, '/') {
		return ""
	}
	path := filepath.Join(dir, name)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return ""
	}
	if info.Mode()&0o002 != 0 { // A program that anybody may write would let anybody act as the minion.
		return ""
	}
	return path
}

// CheckProgram says why a module or a returner could not be run, if its first line tells.
func CheckProgram(path string) error {
	_, err := interpreterOf(path)
	// A program that is executable but not readable may still run, as a binary or through sudo.
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}

func (env Env) hasModule(name string) bool { return Executable(env.ModulesDir, name) != "" }

func (env Env) modules() (names []string) {
	entries, _ := os.ReadDir(env.ModulesDir) // There may be none.
	for _, entry := range entries {
		if env.hasModule(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// moduleInput is what an operator's own function reads.
type moduleInput struct {
	ID     string         `json:"id"`
	Target string         `json:"target"`
	JID    string         `json:"jid"`
	Fun    string         `json:"fun"`
	Arg    []any          `json:"arg"`
	Kwarg  map[string]any `json:"kwarg"`
}

// module returns a function that runs an executable from the modules' folder.
func module(name string) Function {
	run := func(ctx context.Context, env Env, args anyArgs) (Result, error) {
		args = args.filled()
		input, err := bus.Encode(moduleInput{env.ID(), env.Target, env.JID, name, args.Args, args.Kwargs})
		if err != nil {
			return Result{}, err
		}
		path := filepath.Join(env.ModulesDir, name)
		r, err := env.run(ctx, program{
			label:   name,
			argv:    []string{path},
			stdin:   string(input) + "\n",
			prepare: func(*program) error { return CheckProgram(path) },
		})
		switch {
		case json.Valid([]byte(r.Stdout)):
			result := r.as(json.RawMessage(r.Stdout))
			var says struct {
				Changed *bool `json:"changed"`
			}
			if json.Unmarshal([]byte(r.Stdout), &says) == nil {
				result.Changed = says.Changed
			}
			return result, err
		case r.Retcode != 0:
			return r.as(r.output()), err
		case r.Stdout == "":
			return r.as(nil), err
		default:
			return Result{}, fmt.Errorf("%s succeeded, but its stdout is not one JSON value; "+
				"have it print anything else to stderr:\n%s", name, r.Stdout)
		}
	}
	return newFunction(name, Supervised, "A program in this minion's modules_dir.", run)
}
