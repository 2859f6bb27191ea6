package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// progress is what the live display knows. It is a copy, since the watcher's record keeps changing.
type progress struct {
	counts   batch.Counts
	window   int
	delay    time.Duration
	status   batch.Status
	reason   string
	running  map[string]underWay
	took     time.Duration // In all, by those that have finished.
	finished int
}

// underWay is a minion with a slot. If it has several calls, call names the one that it is at.
type underWay struct {
	started time.Time
	call    string
}

func currentCall(spec batch.Spec, m *bus.MinionRecord) string {
	n := len(m.Calls)
	switch {
	case n > 0 && m.Calls[n-1].Outcome != batch.OK && m.Calls[n-1].Outcome != batch.Skipped:
		return " (on failure)"
	case n < len(spec.Calls):
		return " (" + oneLine(cmp.Or(spec.Calls[n].Name, spec.Calls[n].Fun)) + ")"
	case n > 0 && slices.ContainsFunc(spec.MainCalls(), func(c batch.Call) bool { return c.Cleanup != nil }):
		return " (cleanup)"
	default:
		return ""
	}
}

func (p *progress) update(record *bus.Record, changed []string) {
	p.counts = maps.Clone(record.Counts)
	p.window = record.Window
	p.delay = time.Duration(record.Spec.BatchDelay)
	p.status = record.Status
	p.reason = record.Reason
	for _, id := range changed {
		if m := record.Minions[id]; m.Outcome == batch.Running {
			p.running[id] = underWay{m.Started.Time, currentCall(record.Spec, m)}
		} else if was, ok := p.running[id]; ok {
			delete(p.running, id)
			p.took += m.Ended.Sub(was.started)
			p.finished++
		}
	}
}

// lines draws the display. No line is wider than width, since one that wrapped could not be erased.
func (p *progress) lines(now time.Time, width int, colours palette) []string {
	total := sum(p.counts)
	if p.window == 0 && p.status == batch.StatusRunning {
		return []string{Shorten("Pinging "+Count(total, "minion"), width)}
	}
	if p.window == 0 && (p.status == batch.StatusQueued || p.status == batch.StatusWaiting) {
		return []string{Shorten("In the queue: "+oneLine(p.reason), width)}
	}
	done := total - p.counts[batch.Pending] - p.counts[batch.Running]
	status := fmt.Sprintf(" %d/%d  %s", done, total, p.counts)
	barWidth := min(30, width/4)
	lines := []string{bar(p.counts, barWidth, colours) + Shorten(status, width-barWidth)}

	ids := slices.SortedFunc(maps.Keys(p.running), func(a, b string) int {
		return cmp.Or(p.running[a].started.Compare(p.running[b].started), batch.CompareIDs(a, b))
	})
	var notes []string
	if len(ids) > 0 {
		elapsed := max(now.Sub(p.running[ids[0]].started), 0)
		notes = append(notes, fmt.Sprintf("Slowest: %s, %s", ids[0], elapsed.Truncate(time.Second)))
		shown := min(len(ids), 20)
		for i, id := range ids[:shown] {
			ids[i] += p.running[id].call
		}
		for shown > 1 && len("Running: "+Names(ids, shown)) > width {
			shown--
		}
		lines = append(lines, Shorten("Running: "+Names(ids, shown), width))
	}
	switch {
	case p.status == batch.StatusWaiting:
		notes = append(notes, "The job is "+oneLine(p.reason))
	case p.status != batch.StatusRunning:
		notes = append(notes, fmt.Sprintf("The job is %s: no more minions start", p.status))
	case p.finished > 0 && p.window > 0:
		notes = append(notes, fmt.Sprintf("Time left: about %s", p.left(now).Truncate(time.Second)+time.Second))
	}
	return append(lines, Shorten(strings.Join(notes, "   "), width))
}

func sum(counts batch.Counts) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

func bar(counts batch.Counts, width int, colours palette) string {
	var bar strings.Builder
	var counted, drawn int
	total := max(sum(counts), 1)
	for _, outcome := range append([]batch.Outcome{batch.OK}, troubles...) {
		counted += counts[outcome]
		cells := counted*width/total - drawn
		bar.WriteString(colours.paint(colourOf(outcome), strings.Repeat("█", cells)))
		drawn += cells
	}
	return bar.String() + colours.paint(dim, strings.Repeat("░", width-drawn))
}

// left supposes that every call takes as long as those so far did on average.
func (p *progress) left(now time.Time) time.Duration {
	average := p.took / time.Duration(p.finished)
	work := time.Duration(p.counts[batch.Pending]) * (average + p.delay)
	var longest time.Duration
	for _, m := range p.running {
		rest := min(max(average-now.Sub(m.started), 0), average)
		work += rest
		longest = max(longest, rest)
	}
	return max(work/time.Duration(p.window), longest)
}
