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
	stdout, stderr followedStream
	broken         bool // Some was left out.
}

type followedStream struct {
	received int64
	// unfinished is the start of a line, which is shown once the line is whole.
	unfinished string
}

// output shows what a command has just written, and marks what was left out before it.
func (v *View) output(event bus.Event) {
	var d bus.OutputData
	if bus.Decode(event.Data, &d) != nil || v.opts.NoStream {
		return
	}
	f := v.followed[d.ID]
	if f == nil || f.try != d.Try {
		v.finishLines(d.ID)
		f = &followed{try: d.Try}
		v.followed[d.ID] = f
	}
	stream := &f.stdout
	if d.Stderr {
		stream = &f.stderr
	}
	if d.To <= stream.received { // A new agent starts from the beginning.
		return
	}
	if gap := d.From - stream.received; gap > 0 {
		f.broken = true
		v.finishLines(d.ID)
		v.showLines(d.ID, fmt.Sprintf("[%s of output %s left out here]", Count(gap, "byte"), agree(gap, "is", "are")))
	} else {
		d.Text = d.Text[min(-gap, int64(len(d.Text))):]
	}
	stream.received = d.To
	text := stream.unfinished + d.Text
	end := strings.LastIndexByte(text, '\n') + 1
	if len(text)-end >= maxUnfinished {
		end = len(text)
	}
	stream.unfinished = text[end:]
	v.showLines(d.ID, text[:end])
}

const maxUnfinished = 4 << 10

// finishLines shows a minion's unfinished lines, as no more of them will come.
func (v *View) finishLines(id string) {
	f := v.followed[id]
	if f == nil {
		return
	}
	for _, stream := range []*followedStream{&f.stdout, &f.stderr} {
		v.showLines(id, stream.unfinished)
		stream.unfinished = ""
	}
}

func (v *View) showLines(id, text string) {
	var lines strings.Builder
	for line := range strings.Lines(Clean(text)) {
		fmt.Fprintf(&lines, "%s: %s\n", id, strings.TrimSuffix(line, "\n"))
	}
	if ForPeople(v.opts.Format) {
		v.pending.WriteString(lines.String())
	} else if text != "" {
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
	return isText && v.spool.length(text) <= f.stdout.received
}
