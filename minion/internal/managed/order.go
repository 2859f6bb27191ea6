// Package managed brings a file, a folder, a link or an archive's content to what it should be, and says what differed.
//
// The work is done by a worker: this program under another name, and under a supervisor. So it outlives the agent,
// and what it takes of memory is given back.
package managed

import (
	"context"
	"errors"
	"fmt"

	"github.com/brine/brine/minion/internal/archive"
	"github.com/brine/brine/minion/internal/cache"
	"github.com/brine/brine/minion/internal/jinja"
	"github.com/brine/brine/minion/internal/process"
	"github.com/brine/brine/minion/internal/replace"
)

// Worker is the name under which this program carries out the [Order] on its stdin.
const Worker = "brine-files"

func init() { process.BecomeWorker(Worker, work) }

// An Action is what an order is for.
type Action string

// The actions.
const (
	WriteFile Action = "file"
	Directory Action = "directory"
	Symlink   Action = "symlink"
	Absent    Action = "absent"
	Extract   Action = "extract"
	Revert    Action = "revert"
)

// An Order is the worker's input.
type Order struct {
	Action Action `json:"action"`
	Path   string `json:"path"`
	// Test changes nothing, and runs nothing.
	Test     bool            `json:"test,omitempty"`
	MakeDirs bool            `json:"makedirs,omitempty"`
	Options  replace.Options `json:"options"`
	// Follow says whether a link at Path stands for what it leads to. By default that depends on its owner.
	Follow *bool `json:"follow,omitempty"`

	// Source is a file of the minion's own folder. Without one, a file gets Contents and an archive comes from URL.
	Source   string `json:"source,omitempty"`
	Contents string `json:"contents,omitempty"`
	// Template, with the text of those, is rendered. Label names it in a fault.
	Template *jinja.Template `json:"template,omitempty"`
	Label    string          `json:"label,omitempty"`
	Validate string          `json:"validate,omitempty"`
	HideDiff bool            `json:"hide_diff,omitempty"`
	// Target is a link's.
	Target  string          `json:"target,omitempty"`
	URL     string          `json:"url,omitempty"`
	SHA256  string          `json:"sha256,omitempty"`
	Archive archive.Options `json:"archive"`

	// Secrets must not reach the report.
	Secrets []string `json:"secrets,omitempty"`
	// Warnings are the start of the report's.
	Warnings []string `json:"warnings,omitempty"`

	// Dir is the call's own folder, and Store what the minion keeps between calls.
	Dir   string      `json:"dir"`
	Store Store       `json:"store"`
	Cache cache.Cache `json:"cache"`
	// JID and Call say whose old file is kept, if KeepOld is set.
	JID     string `json:"jid"`
	Call    int    `json:"call"`
	KeepOld bool   `json:"keep_old,omitempty"`
}

// A Report is what came of an order. Something may have changed though it has a fault.
type Report struct {
	Changed  bool     `json:"changed"`
	Diff     string   `json:"diff"`
	Warnings []string `json:"warnings,omitempty"`
	Error    string   `json:"error,omitempty"`
}

const reportFile = "report"

// ReadReport returns the report that a worker has left in a folder.
func ReadReport(dir string) (Report, error) { return process.ReadNote[Report](dir, reportFile) }

func work(ctx context.Context, o Order) (status int) {
	report := o.carryOut(ctx)
	if err := process.WriteNote(o.Dir, reportFile, report); err != nil {
		fmt.Println("cannot write the report:", err)
		return 1
	}
	if report.Error != "" {
		return 1
	}
	return 0
}

// A worker carries out one order.
type worker struct {
	Order
	report Report
}

func (o Order) carryOut(ctx context.Context) Report {
	w := worker{Order: o, report: Report{Warnings: o.Warnings}}
	actions := map[Action]func(context.Context) error{
		WriteFile: w.writeFile,
		Directory: w.directory,
		Symlink:   w.symlink,
		Absent:    w.absent,
		Extract:   w.extract,
		Revert:    w.revert,
	}
	err := actions[o.Action](ctx)
	if errors.Is(err, context.Canceled) {
		err = errors.New("it was stopped before it was done")
	}
	if err != nil {
		w.report.Error = process.Mask(err.Error(), o.Secrets)
	}
	w.report.Diff = process.Mask(w.report.Diff, o.Secrets)
	return w.report
}

// differs notes what is to change, and reports whether to go on and change it.
func (w *worker) differs(diff string) (change bool) {
	w.report.Diff = diff
	w.report.Changed = w.report.Changed || w.Test && diff != ""
	return diff != "" && !w.Test
}

// lacks is an error, but only a warning in a test, where an earlier call may not have made what is missing.
func (w *worker) lacks(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if !w.Test {
		return err
	}
	w.report.Warnings = append(w.report.Warnings, LackWarning(err))
	return nil
}

// LackWarning tells of something that is missing in a test.
func LackWarning(lack error) string {
	return "this fails unless an earlier call mends it: " + lack.Error()
}
