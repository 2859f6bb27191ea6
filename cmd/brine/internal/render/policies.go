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

// Some names the first few of some minions.
func Some(s bus.SomeMinions) string {
	shown := s.Minions[:min(len(s.Minions), namesShown)]
	return firstOf(shown, s.Count)
}

// PolicyRow returns a policy's row in the list.
func PolicyRow(p bus.Policy) []string {
	var now []string
	if len(p.Full) > 0 {
		now = append(now, "no room in "+strings.Join(p.Full, ", "))
	}
	if !p.Opens.IsZero() {
		now = append(now, "closed until "+p.Opens.Local().Format(time.RFC3339))
	}
	if check := p.Gate; check != nil && check.Outcome != batch.OK {
		text := fmt.Sprintf("gate %s at %s: %s", check.Outcome, When(check.Time), check.Output)
		now = append(now, strings.TrimSuffix(text, ": "))
	}
	state := cmp.Or(strings.Join(now, "; "), "-")
	return []string{p.Name, fmt.Sprint(p.Minions), fmt.Sprint(p.Unavailable), strings.Join(p.Rules, "; "), state}
}

func bindingLines(bindings []bus.Binding) (lines []string) {
	for _, b := range bindings {
		rules := strings.Join(b.Rules, "; ")
		lines = append(lines, fmt.Sprintf("%s %s, on %s: %s", b.Kind, b.Name, Count(b.Minions, "minion"), rules))
	}
	return lines
}

// Review returns all that an approval of a job binds. Nothing in it is cut short.
func Review(r bus.Review) string {
	rows := [][]string{{"Job:", r.JID}, {"Minions:", fmt.Sprintf("%d: %s", len(r.Items), strings.Join(r.Items, " "))}}
	for _, need := range r.Needs {
		from := cmp.Or(strings.Join(need.From, ", "), "the admins")
		text := fmt.Sprintf("%s needs %d of %s, and has %d", need.Policy, need.Count, from, len(need.Given))
		rows = append(rows, []string{"Policy:", text})
	}
	work, _ := bus.Encode(r.Work) // It was decoded from JSON.
	var text strings.Builder
	_ = writeYAML(&text, "work", decode(work)) // A builder takes everything.
	_ = Table(&text, slices.Concat([][]string{nil}, rows, approvalRows(r.Approvals), [][]string{{"Digest:", r.Digest}}))
	return text.String()
}

// ScheduleReview returns all that an approval of a schedule binds.
func ScheduleReview(r bus.ScheduleReview) string {
	var text strings.Builder
	for _, d := range []bus.Document{r.Schedule, r.Runbook} {
		fmt.Fprintf(&text, "# The %s, version %d, by %s\n%s\n", d.DocumentName, d.Version, d.AppliedBy, d.Text)
		for _, path := range slices.Sorted(maps.Keys(d.Includes)) {
			fmt.Fprintf(&text, "# It includes %s\n%s\n", oneLine(path), d.Includes[path])
		}
	}
	var rows [][]string
	for _, path := range slices.Sorted(maps.Keys(r.Runbook.Files)) {
		rows = append(rows, []string{"File:", path + " sha256:" + r.Runbook.Files[path]})
	}
	_ = Table(&text, slices.Concat(rows, approvalRows(r.Approvals), [][]string{{"Digest:", r.Digest}}))
	return text.String()
}

func approvalRows(approvals []bus.Approval) (rows [][]string) {
	for _, a := range approvals {
		text := fmt.Sprintf("by %s at %s: %s", a.User, When(a.Time), a.Comment)
		rows = append(rows, []string{"Approved:", strings.TrimSuffix(text, ": ")})
	}
	return rows
}

// pendingCleanups is empty unless a job has left any.
func pendingCleanups(record *bus.Record) string {
	if record.Cleanups.Count == 0 {
		return ""
	}
	return "left pending for " + Some(record.Cleanups) + "; `brine cleanups list` shows those that still are"
}

// imposedWaits are those that a workflow's own file does not explain.
var imposedWaits = []batch.ReasonCode{
	batch.ReasonWaitingForApproval, batch.ReasonWaitingForFreeze, batch.ReasonWaitingForGate,
	batch.ReasonWaitingForHold, batch.ReasonWaitingForRoom, batch.ReasonWaitingForWindow,
}

// tellWaits says in full why a step waits, which the live display has no room for.
func (v *View) tellWaits(steps []bus.NamedStep) {
	for _, s := range steps {
		if slices.Contains(imposedWaits, s.ReasonCode) && v.waits[s.JID] != s.Reason && !v.closed {
			v.waits[s.JID] = s.Reason
			v.say(oneLine(fmt.Sprintf("Step %s is %s.", s.Name, s.Reason)))
		}
	}
}
