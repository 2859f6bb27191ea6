// Package compat says which calls a minion of an earlier release cannot make.
package compat

import "slices"

// Level returns what a minion of this release can do. It says so in its hello, and one that says nothing is at 0.
func Level() int { return 1 }

// IsNewFunction reports whether a built-in function is one that a minion at level 0 lacks.
// A module or Salt may already do the work under its name, and goes on to at any level.
func IsNewFunction(name string) bool { return slices.Contains(newFunctions, name) }

// NewKeywords returns those of a function that a minion at level 0 lacks, though it has the function.
func NewKeywords(function string) []string { return slices.Clone(newKeywords[function]) }

var newFunctions = []string{
	"pkg.hold",
	"pkg.list_pkgs",
	"pkg.unhold",
	"saltutil.refresh_grains",
	"system.reboot_required",
}

var shellKeywords = []string{
	"clean_env", "group", "hide_output", "ignore_retcode", "output_loglevel", "prepend_path", "python_shell",
	"redirect_stderr", "rstrip", "success_retcodes", "umask",
}

var commandKeywords = append(slices.Clone(shellKeywords), "bg")

var newKeywords = map[string][]string{
	"cmd.retcode":   commandKeywords,
	"cmd.run":       commandKeywords,
	"cmd.run_all":   commandKeywords,
	"cmd.script":    shellKeywords,
	"cp.get_file":   {"follow_symlinks"},
	"pkg.install":   {"only_upgrade", "sources"},
	"pkg.remove":    {"version"},
	"pkg.upgrade":   {"name", "pkgs", "security", "with_new_pkgs"},
	"system.reboot": {"if_required"},
}
