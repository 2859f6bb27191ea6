// Package compat says which calls a minion of an earlier release cannot make.
//
// A minion's level counts the releases up to its own that have added something. The first release is at level 0.
package compat

import (
	"iter"
	"slices"
)

// An addition is what one level has and the level before it lacks.
type addition struct {
	functions []string
	// keywords are those that functions of an earlier level have gained.
	keywords map[string][]string
}

// additions starts at level 1. A level that has been released never changes.
var additions = []addition{
	{
		functions: []string{
			"archive.extracted",
			"data.get",
			"data.items",
			"fetch",
			"file.absent",
			"file.directory",
			"file.managed",
			"file.stats",
			"file.symlink",
			"pkg.hold",
			"pkg.list_pkgs",
			"pkg.unhold",
			"saltutil.refresh_grains",
			"system.reboot_required",
		},
		keywords: map[string][]string{
			"cmd.retcode":   commandKeywords,
			"cmd.run":       commandKeywords,
			"cmd.run_all":   commandKeywords,
			"cmd.script":    shellKeywords,
			"cp.get_file":   {"follow_symlinks"},
			"pkg.install":   {"only_upgrade", "sources"},
			"pkg.remove":    {"version"},
			"pkg.upgrade":   {"name", "pkgs", "security", "with_new_pkgs"},
			"system.reboot": {"if_required"},
		},
	},
}

var shellKeywords = []string{
	"clean_env", "group", "hide_output", "ignore_retcode", "output_loglevel", "prepend_path", "python_shell",
	"redirect_stderr", "rstrip", "success_retcodes", "umask",
}

var commandKeywords = append(slices.Clone(shellKeywords), "bg")

// Level returns what a minion of this release can do. A minion says so in its hello, unless it is at level 0.
func Level() int { return len(additions) }

// FunctionLevel returns the level from which a function is built in.
// A module or Salt may already do the work under a newer function's name, and goes on to at any level.
func FunctionLevel(function string) int {
	return 1 + slices.IndexFunc(additions, func(a addition) bool { return slices.Contains(a.functions, function) })
}

// NewKeywords yields the keywords that a function has gained since level 0, each with its level.
func NewKeywords(function string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for i, added := range additions {
			for _, keyword := range added.keywords[function] {
				if !yield(keyword, i+1) {
					return
				}
			}
		}
	}
}

// IsNewKeyword reports whether a function has gained a keyword since level 0.
func IsNewKeyword(function, keyword string) bool {
	has := func(a addition) bool { return slices.Contains(a.keywords[function], keyword) }
	return slices.ContainsFunc(additions, has)
}
