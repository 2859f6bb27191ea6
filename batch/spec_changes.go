package batch

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
)

const (
	// Fetch is the function that hands files to a client.
	Fetch = "fetch"

	fileManaged      = "file.managed"
	fileSymlink      = "file.symlink"
	archiveExtracted = "archive.extracted"
	// fileRevert labels the call that a plan gets for revert_on_failure. No spec can make that call.
	fileRevert = "file.revert"

	maxEnvFrom = 64
)

// Keyword returns the value of a keyword as text, or "" if the call has none.
func (c Call) Keyword(name string) string {
	for _, word := range c.Words {
		if value, named := strings.CutPrefix(word, name+"="); named {
			return value
		}
	}
	if c.Kwarg[name] == nil {
		return ""
	}
	return fmt.Sprint(c.Kwarg[name])
}

// managedSource leaves out a URL, which the minion fetches by itself.
func (c Call) managedSource() string {
	source := c.Keyword("source")
	if strings.Contains(strings.TrimPrefix(source, "brine://"), "://") {
		return ""
	}
	return source
}

// IsTemplate reports whether the call renders a template.
func (c Call) IsTemplate() bool { return c.Fun == fileManaged && c.Keyword("template") != "" }

// Reverts reports whether the call has revert_on_failure. It reads the keyword as a minion does.
func (c Call) Reverts() (reverts bool) {
	if c.Fun != fileManaged && c.Fun != fileSymlink {
		return false
	}
	value, _ := json.Marshal(document.Word(c.Keyword("revert_on_failure"))) // A word always encodes.
	_ = document.Decode("", value, &reverts)                                // The minion names a fault.
	return reverts
}

// ReadsData reports whether the call is sent its minion's data.
func (c Call) ReadsData() bool { return c.IsTemplate() || c.Fun == "data.get" || c.Fun == "data.items" }

// checkChanges finds the faults in if_changed, revert_on_failure and env_from.
func checkChanges(f *document.FaultList, s Spec) {
	var earlier []string
	for path, call := range s.AllCalls() {
		f.Check(call.IfChanged == nil || len(call.IfChanged) > 0,
			"%sif_changed: the list is empty; name an earlier call, or remove it", path)
		for _, name := range call.IfChanged[:min(len(call.IfChanged), maxCalls)] {
			f.Check(name != "" && slices.Contains(earlier, name),
				"%sif_changed: no earlier call is named %.40q; give that call a name, and write it here", path, name)
		}
		earlier = append(earlier, call.Name)
		if call.Reverts() {
			f.Check(call.RunOn == "",
				"%srun_on: one target's revert would undo the changes of others; drop it or revert_on_failure", path)
			f.Check(!strings.HasPrefix(path, "on_failure"),
				"%sfun: nothing follows a failure of a call on failure; drop revert_on_failure", path)
		}
		checkEnvFrom(f, path, call)
	}
}

func checkEnvFrom(f *document.FaultList, path string, c Call) {
	if len(c.EnvFrom) > maxEnvFrom {
		f.Addf("%senv_from: there are more than %d variables; write a file with a template", path, maxEnvFrom)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.EnvFrom)) {
		origin, key, _ := strings.Cut(c.EnvFrom[name], ".")
		f.Check(isVariable(name), "%senv_from: %.80q is not the name of a variable, or it starts with BRINE_; "+
			"write one like PORT", path, name)
		f.Check(key != "" && (origin == "data" || origin == "grains"),
			"%senv_from.%.80s: %.80q is no source; write data.KEY or grains.KEY", path, name, c.EnvFrom[name])
		f.Check(origin != "data" || c.RunOn == "",
			"%senv_from.%.80s: a minion gets only its own data, so it cannot go to a run_on minion; use a grain",
			path, name)
	}
}

// ForTest returns a spec as it runs. A test leaves out what runs the user's own commands, and what paces a change.
func (s Spec) ForTest() Spec {
	if !s.Test {
		return s
	}
	plain := func(c Call) Call {
		c.OnlyIf = ""
		c.Unless = ""
		c.Until = nil
		c.Cleanup = nil
		return c
	}
	s.Call = plain(s.Call)
	s.Calls = slices.Clone(s.Calls)
	for i, call := range s.Calls {
		s.Calls[i] = plain(call)
	}
	s.OnFailure = nil
	s.Returners = nil
	s.Rules = Rules{}
	s.BatchDelay = 0
	s.Overrides = Overrides{}
	s.Queueing = Queueing{Priority: s.Priority}
	return s
}
