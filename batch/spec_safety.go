package batch

import (
	"errors"
	"slices"
	"strings"
)

const maxBreakGlass = 500

// Overrides take a job past what keeps the fleet safe. Each needs a right of its own, and is audited.
type Overrides struct {
	// IncludeHeld runs the job on minions that are held, too.
	IncludeHeld bool `json:"include_held,omitempty"`
	// BreakGlass is the reason to go past policies and freezes.
	BreakGlass string `json:"break_glass,omitempty" blank:"refuse"`
}

// CheckOverrides refuses a reason that says nothing, or too much.
func CheckOverrides(o Overrides) error {
	if o.BreakGlass != "" && strings.TrimSpace(o.BreakGlass) == "" || len(o.BreakGlass) > maxBreakGlass {
		return errors.New("break_glass: give the reason, in up to 500 bytes")
	}
	return nil
}

// readOnly are the built-in functions that change nothing on a machine, and those that end a call.
var readOnly = []string{
	"data.get", "data.items", Fetch, "file.stats", "grains.get", "grains.item", "grains.items", "network.connect",
	"pkg.list_pkgs", "pkg.list_upgrades", "pkg.version",
	"saltutil.find_job", "saltutil.kill_job", "saltutil.refresh_grains", "saltutil.running", "saltutil.term_job",
	"service.status", "sys.doc", "sys.list_functions", "system.reboot_required",
	"test.arg", "test.echo", "test.ping", "test.version",
}

// Changers returns the functions by which a call could change something. A shell command counts as cmd.run.
func (c Call) Changers() (functions []string) {
	if !c.isReadOnly() {
		functions = append(functions, c.Fun)
	}
	if len(c.guards()) > 0 || c.Fun == fileManaged && c.Keyword("validate") != "" {
		functions = append(functions, "cmd.run")
	}
	return functions
}

func (c Call) isReadOnly() bool {
	if c.Fun != "http.query" {
		return slices.Contains(readOnly, c.Fun)
	}
	method := strings.ToUpper(c.Keyword("method"))
	return c.Keyword("data") == "" && (method == "" || method == "GET" || method == "HEAD")
}
