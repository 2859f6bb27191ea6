package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// InOrder returns steps as their jobs were made, and then those that have none.
func InOrder(steps map[string]bus.StepRecord) (list []bus.NamedStep) {
	for name, step := range steps {
		list = append(list, bus.NamedStep{Name: name, StepRecord: step})
	}
	slices.SortFunc(list, func(a, b bus.NamedStep) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.JID, "~"), cmp.Or(b.JID, "~")), batch.CompareIDs(a.Name, b.Name))
	})
	return list
}

func statusWord(s bus.StepRecord) string {
	if s.Kept {
		return "kept"
	}
	return string(s.Status)
}

func detail(s bus.StepRecord) string {
	text := cmp.Or(s.Reason, s.Counts.String())
	if s.Changed != nil {
		text += fmt.Sprintf("; %d with changes", *s.Changed)
	}
	if s.Provider != "" {
		text = strings.TrimSpace(text + " at " + s.Provider)
	}
	return withNewcomers(text, s.Newcomers)
}

func withNewcomers(text string, newcomers bus.SomeMinions) string {
	if newcomers.Count == 0 {
		return text
	}
	shown := newcomers.Minions[:min(len(newcomers.Minions), 10)]
	return fmt.Sprintf("%s; newly matched, and left for --catch-up: %s", text, firstOf(shown, newcomers.Count))
}

// firstOf lists the first of so many minions.
func firstOf(ids []string, count int) string {
	if count > len(ids) {
		return fmt.Sprintf("%s and %d more", strings.Join(ids, " "), count-len(ids))
	}
	return strings.Join(ids, " ")
}

func stepLine(s bus.NamedStep) string {
	if s.Status == batch.StatusRunning {
		return oneLine(fmt.Sprintf("Step %s: job %s", s.Name, s.JID))
	}
	line := fmt.Sprintf("Step %s: %s, %s", s.Name, statusWord(s.StepRecord), detail(s.StepRecord))
	return oneLine(strings.TrimSuffix(line, ", "))
}

func stepRows(steps map[string]bus.StepRecord) [][]string {
	rows := [][]string{{"STEP", "STATUS", "JID", "RESULT"}}
	for _, s := range InOrder(steps) {
		rows = append(rows, []string{s.Name, statusWord(s.StepRecord), cmp.Or(s.JID, "-"), detail(s.StepRecord)})
	}
	return rows
}

// steps writes a workflow's result: a table for people, and otherwise its record.
func (r results) steps(record *bus.Record) error {
	if !ForPeople(r.format) {
		return JSON(r.w, record)
	}
	return Table(r.w, stepRows(record.Steps))
}

// Flow writes a named workflow.
func Flow(w io.Writer, flow bus.Flow) error {
	rows := [][]string{
		{"Workflow:", flow.Name},
		{"Current:", fmt.Sprintf("%s, %s by %s", flow.Current, flow.Op, flow.User)},
		{"Status:", strings.TrimSuffix(fmt.Sprintf("%s (%s)", flow.Status, flow.Reason), " ()")},
		{"Last success:", cmp.Or(flow.Good, "none")},
	}
	for _, name := range slices.Sorted(maps.Keys(flow.Inputs)) {
		value, _ := bus.Encode(flow.Inputs[name]) // It was decoded from JSON.
		rows = append(rows, []string{"Input " + name + ":", Shorten(string(value), 200)})
	}
	return cmp.Or(Table(w, append(rows, nil)), Table(w, stepRows(flow.Steps)))
}

// FlowPlan writes what a workflow job would do.
func FlowPlan(w io.Writer, plan bus.FlowPlan) error {
	rows := [][]string{{"ACTION", "STEP", "WHY", "ON"}}
	for _, s := range plan.Steps {
		why := withNewcomers(s.Reason, s.Newcomers)
		rows = append(rows, []string{s.Action, s.Name, why, firstOf(s.Minions, s.Count)})
	}
	var bound [][]string
	for _, line := range bindingLines(plan.Bindings) {
		bound = append(bound, []string{"Bound by:", line})
	}
	return cmp.Or(Table(w, rows), Table(w, bound))
}

// HistoryRows returns the table of a named workflow's applies.
func HistoryRows(applies []bus.GoodApply) [][]string {
	rows := [][]string{{"JID", "ENDED", "USER", "VERSION", "CURRENT", "INPUTS"}}
	for _, apply := range applies {
		ended := "-"
		if !apply.Ended.IsZero() {
			ended = apply.Ended.Local().Format(time.DateTime)
		}
		current := ""
		if apply.Current {
			current = "*"
		}
		var inputs []string
		for _, name := range slices.Sorted(maps.Keys(apply.Inputs)) {
			value, _ := bus.Encode(apply.Inputs[name]) // It was decoded from JSON.
			inputs = append(inputs, name+"="+string(value))
		}
		shown := Shorten(strings.Join(inputs, " "), 200)
		rows = append(rows, []string{apply.JID, ended, cmp.Or(apply.User, "-"), apply.Version, current, shown})
	}
	return rows
}

func statusColour(status batch.Status) string {
	switch status {
	case batch.StatusSuccess:
		return green
	case batch.StatusError:
		return red
	case bus.StepPending:
		return dim
	default:
		return yellow
	}
}

// tree draws a line for each step, or for as many as fit, from the first that has not ended.
func tree(steps []bus.NamedStep, width, height int, colours palette) (lines []string) {
	if len(steps) > height {
		ended := 0
		for _, s := range steps {
			if s.Status.Ended() {
				ended++
			}
		}
		heading := fmt.Sprintf("%d of %s %s ended", ended, Count(len(steps), "step"), agree(ended, "has", "have"))
		lines = []string{Shorten(heading, width)}
		passed := func(s bus.NamedStep) bool { return s.Status == batch.StatusSuccess }
		steps = slices.DeleteFunc(slices.Clone(steps), passed)
		steps = steps[:min(len(steps), max(height-1, 0))]
	}
	labels := make([]string, len(steps))
	labelWidth := 0
	for i, s := range steps {
		depth := strings.Count(s.Name, "/")
		ownName := s.Name[strings.LastIndexByte(s.Name, '/')+1:]
		labels[i] = Shorten(strings.Repeat("  ", depth)+oneLine(ownName), width/3)
		labelWidth = max(labelWidth, len([]rune(labels[i])))
	}
	barWidth := min(20, width/4)
	for i, s := range steps {
		counts := s.Counts
		if len(counts) == 0 && s.Status == batch.StatusSuccess {
			counts = batch.Counts{batch.OK: 1}
		}
		status := oneLine(fmt.Sprintf(" %-9s %s", statusWord(s.StepRecord), detail(s.StepRecord)))
		status = colours.paint(statusColour(s.Status), Shorten(status, width-labelWidth-1-barWidth))
		lines = append(lines, fmt.Sprintf("%-*s %s%s", labelWidth, labels[i], bar(counts, barWidth, colours), status))
	}
	return lines
}
