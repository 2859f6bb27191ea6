package render

import (
	"fmt"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// followed is how far a minion's output has been shown.
type followed struct {
	try            batch.Try
	stdout, stderr int64 // The bytes of each that have been shown.
	broken         bool  // Some was left out.
}

// output shows what a command has just written, and marks what was left out before it.
func (v *View) output(event bus.Event) {
	var d bus.OutputData
	if bus.Decode(event.Data, &d) != nil || v.opts.NoStream {
		return
	}
	f := v.followed[d.ID]
	if f == nil || f.try != d.Try {
		f = &followed{try: d.Try}
		v.followed[d.ID] = f
	}
	shown := &f.stdout
	if d.Stderr {
		shown = &f.stderr
	}
	if d.To <= *shown { // A new agent starts from the beginning.
		return
	}
	var lines strings.Builder
	if gap := d.From - *shown; gap > 0 {
		f.broken = true
		fmt.Fprintf(&lines, "%s: [%s of output %s left out here]\n", d.ID, Count(gap, "byte"), agree(gap, "is", "are"))
	} else {
		d.Text = d.Text[min(-gap, int64(len(d.Text))):]
	}
	for line := range strings.Lines(Clean(d.Text)) {
		fmt.Fprintf(&lines, "%s: %s\n", d.ID, strings.TrimSuffix(line, "\n"))
	}
	*shown = d.To
	if ForPeople(v.opts.Format) {
		v.pending.WriteString(lines.String())
	} else {
		v.say(strings.TrimSuffix(lines.String(), "\n"))
	}
}

// repeats reports whether a minion's result is only the output that has been shown already.
func (v *View) repeats(id string, m *bus.MinionRecord) bool {
	f := v.followed[id]
	if f == nil || f.broken || len(m.Calls) > 0 || !ForPeople(v.opts.Format) {
		return false
	}
	text, isText := decode(m.Return).(string)
	return isText && int64(len(text)) <= f.stdout
}
