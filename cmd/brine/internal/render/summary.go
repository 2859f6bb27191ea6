package render

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

const namesShown = 20

var troubles = []batch.Outcome{batch.Failed, batch.Interrupted, batch.TimedOut, batch.Down, batch.Skipped, batch.Held}

func withOutcome(record *bus.Record, outcomes ...batch.Outcome) (ids []string) {
	for id, m := range record.Minions {
		if slices.Contains(outcomes, m.Outcome) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, batch.CompareIDs)
	return ids
}

// verdict says on one line how a job ended, and names who was not ok.
func verdict(record *bus.Record, p palette) string {
	took := fmt.Sprintf("Job %s took %s: ", record.JID, brief(record.Ended.Sub(record.Received.Time)))
	if record.Spec.Test {
		took = "Test" + strings.TrimPrefix(took, "Job")
	}
	if record.Flow != nil {
		return took + p.paint(statusColour(record.Status), string(record.Status)) + ", " + oneLine(record.Reason)
	}
	var named []string
	for _, outcome := range troubles {
		if ids := withOutcome(record, outcome); len(ids) > 0 {
			count := p.paint(colourOf(outcome), fmt.Sprintf("%d %s", len(ids), outcome))
			named = append(named, count+": "+Names(ids, namesShown))
		}
	}
	if len(record.Minions) == 0 {
		return took + oneLine(record.Reason)
	}
	line := p.paint(green, fmt.Sprintf("%d ok", record.Counts[batch.OK]))
	if len(named) > 0 {
		line += ", " + strings.Join(named, "; ")
	}
	counts := record.Reason
	if stop := strings.LastIndex(record.Reason, ": "); stop > 0 {
		line += " (" + oneLine(record.Reason[:stop]) + ")"
		counts = record.Reason[stop:]
	}
	if _, why, isExplained := strings.Cut(counts, " ("); isExplained && len(named) > 0 {
		line += " (" + oneLine(why)
	}
	if changed := changedCount(record.Changed, record.Spec.Test); changed != "" {
		line += "; " + changed
	}
	return took + line
}

// changedCount is empty if no call could tell.
func changedCount(count *int, test bool) string {
	switch {
	case count == nil:
		return ""
	case test:
		return fmt.Sprintf("%d would change", *count)
	default:
		return fmt.Sprintf("%d changed", *count)
	}
}

// brief rounds a duration to what a person cares for.
func brief(d time.Duration) time.Duration {
	d = max(d, 0)
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond)
	default:
		return d.Round(time.Second)
	}
}

const rule = "-------------------------------------------"

// saltSummary writes the block that Salt's --summary does.
func saltSummary(w io.Writer, record *bus.Record) {
	silent := withOutcome(record, troubles[1:]...)
	failed := withOutcome(record, batch.Failed)
	fmt.Fprintf(w, "\n%s\nSummary\n%[1]s\n", rule)
	fmt.Fprintf(w, "# of minions targeted: %d\n", len(record.Minions))
	fmt.Fprintf(w, "# of minions returned: %d\n", len(record.Minions)-len(silent))
	fmt.Fprintf(w, "# of minions that did not return: %d\n", len(silent))
	fmt.Fprintf(w, "# of minions with errors: %d\n", len(failed))
	if record.Changed != nil {
		fmt.Fprintf(w, "# of minions changed: %d\n", *record.Changed)
	}
	if len(silent) > 0 {
		fmt.Fprintf(w, "Minions not responding: %s\n", strings.Join(silent, " "))
	}
	if len(failed) > 0 {
		fmt.Fprintf(w, "Minions with failures: %s\n", strings.Join(failed, " "))
	}
	fmt.Fprintln(w, rule)
}

// When shows a time in the local zone.
func When(t bus.Time) string { return t.Local().Format(time.DateTime) }

// Job writes a job as it stands. People get a heading before its results.
func Job(out *os.File, record *bus.Record, format string) error {
	var text strings.Builder
	if ForPeople(format) {
		if err := Table(&text, append(jobHeading(record), nil)); err != nil {
			return err
		}
	}
	r := results{w: &text, format: format, palette: paletteFor(out)}
	var err error
	if record.Flow != nil {
		err = r.steps(record)
	} else {
		err = r.all(record, sortedIDs(record))
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, text.String())
	return err
}

func jobHeading(record *bus.Record) [][]string {
	status := string(record.Status)
	if record.Reason != "" {
		status += " (" + record.Reason + ")"
	}
	rows := [][]string{
		{"Job:", record.JID},
		{"Status:", status},
		{"Call:", Work(record)},
		{"Target:", Shorten(record.Spec.Target.String(), 200)},
		{"Narrowed:", strings.Join(record.Spec.Narrowing(), ", ")},
		{"User:", record.User},
		{"Cause:", Cause(record.Cause)},
		{"Received:", When(record.Received)},
	}
	if record.Status.Ended() {
		rows = append(rows, []string{"Took:", brief(record.Ended.Sub(record.Received.Time)).String()})
	}
	if record.Priority != 0 {
		rows = append(rows, []string{"Priority:", fmt.Sprint(record.Priority)})
	}
	if len(record.Spec.Locks) > 0 {
		rows = append(rows, []string{"Locks:", strings.Trim(fmt.Sprint(record.Spec.Locks), "[]")})
	}
	if record.Parent != "" {
		rows = append(rows, []string{"Step:", record.Step + " of " + record.Parent})
	}
	if record.RetryOf != "" {
		rows = append(rows, []string{"Retry of:", record.RetryOf})
	}
	for _, retry := range record.Retries {
		text := fmt.Sprintf("%s, by %s: %s, %s", retry.JID, retry.User, retry.Status, retry.Counts)
		rows = append(rows, []string{"Retried as:", strings.TrimSuffix(text, ", ")})
	}
	if record.Window > 0 {
		rows = append(rows, []string{"Window:", fmt.Sprint(record.Window)})
	}
	rows = append(rows, []string{"Minions:", record.Counts.String()})
	rows = append(rows, approvalRows(record.Approvals)...)
	rows = append(rows, []string{"Break glass:", record.Spec.BreakGlass})
	rows = append(rows, []string{"Cleanups:", pendingCleanups(record)})
	rows = append(rows, []string{"Changes:", changedCount(record.Changed, record.Spec.Test)})
	for _, notice := range record.Notices {
		rows = append(rows, []string{"Notice:", notice})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}
