package batches

import (
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/compat"
	"github.com/brine/brine/bus"
)

// TestLevel is the level from which a minion knows test, revert_on_failure and changed.
const TestLevel = 1

// Needs returns the level that a minion must be at to make a call as it is meant, and what in the call needs that.
// getsFile says whether the master sends a file with the call.
//
// A newer function needs no level, since a module or Salt may do its work on any minion.
func Needs(plan *batch.Plan, call batch.Call, getsFile bool) (level int, what []string) {
	switch {
	case plan.Test:
		return TestLevel, []string{"test"}
	case call.Reverts():
		return TestLevel, []string{"revert_on_failure"}
	}
	goesToSalt := plan.Salt && !plan.Direct && call.Fun != batch.Reboot && !getsFile
	if goesToSalt {
		return 0, nil
	}
	words := call.Words
	if call.Fun == "cmd.script" {
		words = nil // Planning has named its keywords. In a plan of the first release, such a word is the script's own.
	} else if call.IsCommand() && len(words) > 0 {
		words = words[1:] // The command may look like a keyword.
	}
	for name, since := range compat.NewKeywords(call.Fun) {
		_, named := call.Kwarg[name]
		if named || slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, name+"=") }) {
			level = max(level, since)
			what = append(what, name)
		}
	}
	isPositional := func(word string) bool { return !strings.Contains(word, "=") }
	if call.Fun == "pkg.upgrade" && (len(call.Arg) > 0 || slices.ContainsFunc(words, isPositional)) {
		level = max(level, 1)
		what = append(what, "names of packages")
	}
	canTell := strings.HasPrefix(call.Fun, "pkg.") || strings.HasPrefix(call.Fun, "service.")
	asks := func(later batch.Call) bool { return slices.Contains(later.IfChanged, call.Name) }
	if canTell && slices.ContainsFunc(plan.Calls, asks) { // An older minion would seem to change something every time.
		level = max(level, TestLevel)
		what = append(what, "an if_changed that names it")
	}
	return level, what
}

// versionFor returns the version of a try's dispatch. A minion below the try's level cannot read that
// version, and so fails the call unrun, where it might otherwise ignore a field that it does not know.
func (r *runner) versionFor(try batch.Try) bus.Versioned {
	getsFile := r.file(try) != nil
	origin, try := r.job.OriginOf(try)
	plan := &origin.Plan
	if plan.Runs(try) == 0 { // It is the call's onlyif or unless.
		return bus.Current()
	}
	if plan.IsRevert(try.Call) {
		return bus.Versioned{V: bus.Version + TestLevel}
	}
	level, _ := Needs(plan, plan.Calls[try.Call], getsFile)
	return bus.Versioned{V: bus.Version + level}
}
