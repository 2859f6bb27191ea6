// Package render turns records and events into what people and scripts read.
//
// Whatever a minion sent is data. It passes through [Clean], or is escaped by
// its format, so it cannot move a cursor or disguise itself.
package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/term"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

func unsafe(r rune) bool {
	return r != '\n' && r != '\t' && (unicode.IsControl(r) || r > 0x600 && unicode.Is(unicode.Bidi_Control, r))
}

// isPlainASCII is a quick test for most of the text that has nothing unsafe.
func isPlainASCII(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c > '~') && c != '\n' && c != '\t' {
			return false
		}
	}
	return true
}

// escape spells out the characters that a terminal would act on.
func escape(text string) string {
	if isPlainASCII(text) || !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unsafe(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Clean makes text safe for a terminal. Only line feeds and tabs keep their effect.
func Clean(text string) string {
	return escape(strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\ufffd"))
}

// oneLine is Clean for a place where a new line could pass for another's.
func oneLine(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", " ").Replace(Clean(text))
}

// JSON writes a value as an indented document.
func JSON(w io.Writer, v any) error { return writeJSON(w, v, "    ") }

// JSONLine writes a value on one line.
func JSONLine(w io.Writer, v any) error { return writeJSON(w, v, "") }

func writeJSON(w io.Writer, v any, indent string) error {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", indent)
	if err := enc.Encode(v); err != nil {
		return err
	}
	_, err := io.WriteString(w, escape(out.String()))
	return err
}

// Table writes rows in aligned columns.
func Table(w io.Writer, rows [][]string) error {
	var aligned, out strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // A builder takes everything.
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Shorten cuts text to so many characters, and marks the cut.
func Shorten(text string, most int) string {
	if runes := []rune(text); len(runes) > most {
		return string(runes[:max(most-1, 0)]) + "…"
	}
	return text
}

// Count gives a number with its noun, like "1 step" or "2 steps". The noun must make its plural with an s.
func Count[N ~int | ~int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// agree returns the form of a verb that goes with a number.
func agree[N ~int | ~int64](n N, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// Names lists ids, or the first few of many.
func Names(ids []string, most int) string {
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:most], " "), len(ids)-most)
	}
	return strings.Join(ids, " ")
}

// Work shows on one line what a job does.
func Work(record *bus.Record) string {
	if record.Flow != nil {
		return record.What()
	}
	if record.Spec.Test {
		return "test of " + Command(record.Spec)
	}
	return Command(record.Spec)
}

// Command shows a job's calls on one line: the one in full, or several by name.
func Command(spec batch.Spec) string {
	if len(spec.Calls) == 0 {
		return callText(spec.Call)
	}
	var names []string
	for _, call := range spec.Calls {
		names = append(names, cmp.Or(call.Name, call.Fun))
	}
	return oneLine(strings.Join(names, ", "))
}

func callText(call batch.Call) string {
	words := []string{call.Fun}
	for _, arg := range call.Shown() {
		text, isText := arg.(string)
		if !isText {
			data, _ := bus.Encode(arg) // It was decoded from JSON.
			text = string(data)
		} else if text == "" || strings.ContainsAny(text, " \t\n") {
			text = "'" + text + "'"
		}
		words = append(words, text)
	}
	return oneLine(strings.Join(words, " "))
}

// IsTerminal reports whether a file is a terminal that can be drawn on.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

// A palette colours text, if it is true.
type palette bool

func paletteFor(f *os.File) palette { return palette(IsTerminal(f) && os.Getenv("NO_COLOR") == "") }

// Parameters of the terminal's SGR sequence.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
	dim    = "2"
)

func (p palette) paint(colour, text string) string {
	if !p || text == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func colourOf(outcome batch.Outcome) string {
	switch outcome {
	case batch.OK:
		return green
	case batch.Failed, batch.Interrupted:
		return red
	case batch.Pending, batch.Running:
		return dim
	default:
		return yellow
	}
}
