package render

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// Formats are the ways to show a job's results, the default first.
var Formats = []string{"nested", "json", "yaml", "txt", "grouped", "raw", "record"}

// ForPeople reports whether a format leaves room for anything but results.
func ForPeople(format string) bool {
	return format == "nested" || format == "txt" || format == "grouped"
}

// streams reports whether a format can show each return as it comes.
func streams(format string) bool { return format == "nested" || format == "yaml" || format == "txt" }

// results writes minions' results in one format.
type results struct {
	w      io.Writer
	format string
	palette
}

func sortedIDs(record *bus.Record) []string {
	return slices.SortedFunc(maps.Keys(record.Minions), batch.CompareIDs)
}

// returned is a minion's return, or the text that stands for none.
func returned(m *bus.MinionRecord) json.RawMessage {
	if m.Returned != nil {
		return m.Return
	}
	return fmt.Appendf(nil, `"Minion did not return. [%s]"`, m.Outcome)
}

// all writes the results of the given minions.
func (r results) all(record *bus.Record, ids []string) error {
	switch r.format {
	case "record":
		return JSON(r.w, record)
	case "json":
		document := []byte{'{'} // By hand, since a map would lose the natural order.
		for _, id := range ids {
			document = fmt.Appendf(document, "%q:%s,", id, returned(record.Minions[id]))
		}
		return JSON(r.w, json.RawMessage(append(bytes.TrimSuffix(document, []byte{','}), '}')))
	case "grouped":
		r.grouped(record, ids)
	default:
		for _, id := range ids {
			if err := r.one(id, record.Minions[id]); err != nil {
				return err
			}
		}
	}
	return nil
}

// one writes one minion's result, in a format that streams.
func (r results) one(id string, m *bus.MinionRecord) error {
	switch r.format {
	case "yaml":
		var text strings.Builder
		if err := writeYAML(&text, id, decode(returned(m))); err != nil {
			return err
		}
		// By now what is unsafe is inside double quotes, where this escape is YAML's own.
		fmt.Fprint(r.w, escape(text.String()))
	case "txt":
		text := scalar(decode(returned(m)))
		if note := reasonOf(m.Returned); note != "" {
			text += "\n" + note
		}
		if m.Late != nil {
			text += "\n" + lateHeading(m) + "\n" + scalar(decode(m.Late.Return))
		}
		for line := range strings.SplitSeq(text, "\n") {
			fmt.Fprintf(r.w, "%s: %s\n", id, line)
		}
	default:
		fmt.Fprintf(r.w, "%s:\n", r.paint(colourOf(m.Outcome), id))
		body(r.w, m)
	}
	return nil
}

func lateHeading(m *bus.MinionRecord) string {
	return fmt.Sprintf("It returned late, with retcode %d:", m.Late.Retcode)
}

// reasonOf returns the line that follows a return, if one does.
func reasonOf(r *bus.Returned) string {
	if r == nil || r.Reason == "" {
		return ""
	}
	return "[" + oneLine(r.Reason) + "]"
}

func body(w io.Writer, m *bus.MinionRecord) {
	calls(w, m.Calls, "")
	if m.Returned == nil || len(m.Calls) == 0 {
		nested(w, decode(returned(m)), "    ", "")
		if note := reasonOf(m.Returned); note != "" {
			nested(w, note, "    ", "")
		}
	}
	calls(w, m.OnFailure, "on failure, ")
	if m.Late != nil {
		nested(w, lateHeading(m), "    ", "")
		nested(w, decode(m.Late.Return), "        ", "")
	}
}

// calls shows each of a minion's calls under a heading.
func calls(w io.Writer, all []bus.CallRecord, prefix string) {
	for _, call := range all {
		heading := prefix + cmp.Or(call.Name, call.Fun)
		if call.Cleanup {
			heading = "cleanup, " + heading
		}
		if call.RunOn != "" {
			heading += " on " + call.RunOn
		}
		heading += ": " + string(call.Outcome)
		if call.Returned != nil && call.Retcode != 0 {
			heading += fmt.Sprintf(", retcode %d", call.Retcode)
		}
		nested(w, oneLine(heading), "    ", "")
		if call.Returned != nil {
			nested(w, decode(call.Return), "        ", "")
		}
		if note := reasonOf(call.Returned); note != "" {
			nested(w, note, "        ", "")
		}
	}
}

// grouped folds equal results together. The rarest come last, nearest the reader's prompt.
func (r results) grouped(record *bus.Record, ids []string) {
	var groups [][]string
	places := map[[sha256.Size]byte]int{}
	for _, id := range ids {
		likeness := record.Minions[id].WithoutPIDs(record.Spec).Likeness()
		if _, known := places[likeness]; !known {
			places[likeness] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[likeness]] = append(groups[places[likeness]], id)
	}
	slices.SortStableFunc(groups, func(a, b []string) int { return cmp.Compare(len(b), len(a)) })
	for _, members := range groups {
		m := record.Minions[members[0]]
		if len(members) > 1 {
			m = m.WithoutPIDs(record.Spec)
		}
		verdict := string(m.Outcome)
		if m.Returned != nil && m.Retcode != 0 {
			verdict += fmt.Sprintf(", retcode %d", m.Retcode)
		}
		heading := fmt.Sprintf("%s (%d %s)", strings.Join(members, ","), len(members), verdict)
		fmt.Fprintf(r.w, "%s:\n", r.paint(colourOf(m.Outcome), heading))
		body(r.w, m)
	}
}

// ReturnFile returns the content of a file with one minion's return: text as it is, and all else as JSON.
func ReturnFile(m *bus.MinionRecord, format string) []byte {
	var content bytes.Buffer
	text, isText := decode(m.Return).(string)
	switch {
	case format == "record":
		_ = JSON(&content, m) // All of it was decoded from JSON.
	case format == "json" || !isText:
		_ = JSON(&content, m.Return)
	case text != "":
		content.WriteString(strings.TrimSuffix(text, "\n") + "\n")
	}
	return content.Bytes()
}
