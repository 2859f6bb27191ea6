package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/brine/brine/bus"
)

// Why writes what the failed minions of a job have in common.
func Why(w io.Writer, why bus.Why) error {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintln(&out, oneLine(fmt.Sprintf(format, args...))) }
	if why.Step != "" {
		line("In the step %s, which is job %s:", why.Step, why.StepJID)
	}
	for _, f := range why.Findings {
		line("%s (%s).", f.Text, chance(f.P))
		for _, phrase := range f.Alike {
			line("  The same minions %s.", phrase)
		}
		if f.MoreAlike > 0 {
			line("  They share %s.", Count(f.MoreAlike, "more trait"))
		}
		if f.Exclude == "" {
			line("  No target names just those, and they are too many to list.")
		} else {
			line("  To leave them out of a run or a retry: --exclude %s", shellWord(f.Exclude))
		}
	}
	line("%s", why.Summary)
	_, err := io.WriteString(w, out.String())
	return err
}

func chance(p float64) string {
	if p < 0.001 {
		return "p < 0.001"
	}
	return fmt.Sprintf("p = %.3f", p)
}

// shellWord quotes text as one word for a POSIX shell.
func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
