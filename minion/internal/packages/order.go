package packages

import (
	"maps"
	"slices"

	"github.com/brine/brine/minion/internal/process"
)

// An Action is what an order is for.
type Action string

// The actions.
const (
	Install      Action = "install"
	Upgrade      Action = "upgrade"
	Remove       Action = "remove"
	Hold         Action = "hold"
	Unhold       Action = "unhold"
	ListUpgrades Action = "list_upgrades"
	Refresh      Action = "refresh"
)

// An Order is the worker's input.
type Order struct {
	Manager Manager `json:"manager"`
	Action  Action  `json:"action"`
	// Packages are what it is about. An upgrade with none is of all.
	Packages []Wanted `json:"packages,omitempty"`
	// Refresh fetches the repositories' lists first.
	Refresh bool `json:"refresh,omitempty"`
	// Test only finds what would change, by the lists as they are.
	Test bool `json:"test,omitempty"`
	// OnlyUpgrade leaves out of an install the packages that are not there yet.
	OnlyUpgrade bool `json:"only_upgrade,omitempty"`
	// An upgrade of all may be of security fixes alone, may add packages, or as a Dist upgrade may also remove some.
	Security bool `json:"security,omitempty"`
	WithNew  bool `json:"with_new,omitempty"`
	Dist     bool `json:"dist,omitempty"`

	// Sudo stands before each of the manager's commands.
	Sudo []string `json:"sudo,omitempty"`
	// Mask has the secrets that must not reach the report.
	Mask []string `json:"mask,omitempty"`
	// Dir is the folder for the report.
	Dir string `json:"dir"`
}

func (o Order) hasFiles() bool {
	return slices.ContainsFunc(o.Packages, func(wanted Wanted) bool { return wanted.File != "" })
}

// A Change is a package's versions before and after, where "" is none.
type Change struct {
	Old string `json:"old"`
	New string `json:"new"`
}

// Changes returns how two readings of the package database differ.
func Changes(before, after Versions) map[string]Change {
	changes := map[string]Change{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		if before[name] != after[name] {
			changes[name] = Change{before[name], after[name]}
		}
	}
	return changes
}

// A Report is what came of an order. Packages may have changed though it has errors.
type Report struct {
	Changes map[string]Change `json:"changes"`
	// KeptBack are the newer versions that were asked for, and that the manager has left out.
	KeptBack Versions `json:"kept_back,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Errors   []string `json:"errors,omitempty"`

	Upgrades     Versions     `json:"upgrades"`
	Repositories Repositories `json:"repositories"`
}

const (
	reportFile = "report"
	// beforeFile has the [Versions] from before a change. Agents of format 1 write and read nothing else.
	beforeFile = "packages"
)

// ReadReport returns the report that a worker has left in a folder.
func ReadReport(dir string) (Report, error) { return process.ReadNote[Report](dir, reportFile) }

// ReadBefore returns what was installed when a change began, which is known even if its worker has left no report.
func ReadBefore(dir string) (Versions, error) { return process.ReadNote[Versions](dir, beforeFile) }
