// Package compat says which calls a minion of an earlier release cannot make.
package compat

import "slices"

// Level is what a minion of this release can do, and says so in its hello. One that says nothing is at 0.
const Level = 1

// Functions are the built-in ones that a minion at level 0 lacks.
// A module or Salt may already do the work under their names, and goes on to at any level.
var Functions = []string{"pkg.hold", "pkg.list_pkgs", "pkg.unhold", "saltutil.refresh_grains", "system.reboot_required"}

var shellKeywords = []string{
	"clean_env", "group", "hide_output", "ignore_retcode", "output_loglevel", "prepend_path", "python_shell",
	"redirect_stderr", "rstrip", "success_retcodes", "umask",
}

var commandKeywords = append(slices.Clone(shellKeywords), "bg")

// Keywords are those that a minion at level 0 lacks, of the functions that it has.
var Keywords = map[string][]string{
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
