package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/bus"
)

// zonedLayout shows a schedule's time as the schedule's own zone has it.
const zonedLayout = "Mon 2006-01-02 15:04:05 -07:00"

// CatalogChanges writes each change with its diff, and then the counts.
func CatalogChanges(out io.Writer, reply bus.CatalogReply, dryRun bool) error {
	var text strings.Builder
	for _, c := range reply.Changes {
		fmt.Fprintf(&text, "%s %s (version %d)\n%s", c.Action, c.DocumentName, c.Version, c.Diff)
		for i, due := range c.Next {
			label := ""
			if i == 0 {
				label = "Next times:"
			}
			fmt.Fprintf(&text, "%-12s%s\n", label, due.Format(zonedLayout))
		}
		text.WriteString("\n")
	}
	counts := "%d created, %d updated, %d deleted, %d unchanged.\n"
	if dryRun {
		counts = "%d to create, %d to update, %d to delete, %d unchanged. Nothing is stored.\n"
	}
	fmt.Fprintf(&text, counts, reply.Created, reply.Updated, reply.Deleted, reply.Unchanged)
	_, err := io.WriteString(out, Clean(text.String()))
	return err
}

// DocumentHistory returns each version's author and diff.
func DocumentHistory(versions []bus.Document) string {
	var parts []string
	for _, d := range versions {
		done := "applied"
		if d.Deleted {
			done = "deleted"
		}
		heading := fmt.Sprintf("Version %d, %s by %s at %s", d.Version, done, d.AppliedBy, When(d.Applied))
		parts = append(parts, heading+"\n"+d.Diff)
	}
	return strings.Join(parts, "\n")
}

// Runbook returns what a runbook's inputs take, and then its document.
func Runbook(book bus.Runbook) string {
	rows := [][]string{{"Runbook:", fmt.Sprintf("%s, version %d", book.Name, book.Version)}}
	for _, name := range slices.Sorted(maps.Keys(book.Inputs)) {
		input := book.Inputs[name]
		need := "required"
		if input.Default != nil {
			need = fmt.Sprintf("default %q", fmt.Sprint(input.Default))
		}
		line := fmt.Sprintf("%s: %s (%s). %s", name, input.Accepts(), need, input.Description)
		rows = append(rows, []string{"Input:", line})
	}
	var text strings.Builder
	_ = Table(&text, rows) // A builder takes everything.
	return text.String() + "\n" + book.Text
}

// ScheduleRow returns a schedule's row in a list.
func ScheduleRow(s bus.Schedule) []string {
	next := "never"
	if s.Paused {
		next = paused(s.Reason)
	} else if !s.Next.IsZero() {
		next = s.Next.Format(zonedLayout)
	}
	last := "-"
	if len(s.Recent) > 0 {
		last = dueTime(s.Recent[len(s.Recent)-1])
	}
	return []string{s.Name, s.Runbook, s.Timing, next, fmt.Sprint(s.Missed), last}
}

func paused(reason string) string { return "paused (" + strings.TrimPrefix(reason, "paused ") + ")" }

func dueTime(due bus.DueTime) string {
	if due.Missed > 0 {
		return fmt.Sprintf("missed %s: %s", When(due.Until), due.Reason)
	}
	return fmt.Sprintf("job %s: %s", due.JID, cmp.Or(string(due.Status), "not ended"))
}

// TriggerRow returns a trigger's row in a list.
func TriggerRow(t bus.Trigger) []string {
	state := cmp.Or(t.Reason, "on")
	if t.Paused {
		state = paused(t.Reason)
	}
	if t.StoppedFor.Count > 0 {
		minions := Count(t.StoppedFor.Count, "minion")
		state += fmt.Sprintf(", but stopped for %s: %s", minions, Names(t.StoppedFor.Minions, 3))
	}
	if t.LastIgnored != "" {
		state += "; last ignored " + t.LastIgnored
	}
	return []string{
		t.Name, strings.Join(t.When, ","), t.Runbook,
		fmt.Sprint(t.Gathered), fmt.Sprint(t.Fired), cmp.Or(t.LastJID, "-"), fmt.Sprint(t.Ignored), state,
	}
}

// NotifierRow returns a notifier's row in a list.
func NotifierRow(n bus.Notifier) []string {
	return []string{
		n.Name, n.Format, strings.Join(n.When, ","),
		fmt.Sprint(n.Waiting), fmt.Sprint(n.Delivered), fmt.Sprint(n.Dropped), n.LastError,
	}
}

// Cause says where a job of the catalog comes from. It is empty for any other job.
func Cause(cause *bus.Cause) string {
	if cause == nil {
		return ""
	}
	text := cause.String()
	if !cause.At.IsZero() {
		text += ", due at " + When(cause.At)
	}
	if cause.Event != "" {
		text += ", on " + cause.Event
	}
	if cause.Kind != "runbook" {
		text += ", with runbook " + cause.Runbook
	}
	links := []string{fmt.Sprintf("%s (version %d)", text, cause.Version)}
	for _, earlier := range slices.Backward(cause.Chain) {
		links = append(links, fmt.Sprintf("after job %s of %s", earlier.JID, earlier))
	}
	return strings.Join(links, ", ")
}
