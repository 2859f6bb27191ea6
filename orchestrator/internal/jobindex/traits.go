package jobindex

import (
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// Traits are what filters ask of a job's record, apart from its jid. Jobs that do the same have equal traits.
type Traits struct {
	Status batch.Status
	User   string
	// Funs are those of the main calls.
	Funs Names
	// Text has, in lower case and a line for each, all in which a search looks after the jid.
	Text string
}

// TraitsOf returns the traits of a record.
func TraitsOf(r bus.Record) Traits {
	var funs []string
	for _, call := range r.Spec.MainCalls() {
		funs = append(funs, call.Fun)
	}
	return Traits{Status: r.Status, User: r.User, Funs: namesOf(funs), Text: searchText(r)}
}

func (t Traits) size() int { return len(t.Status) + len(t.User) + len(t.Funs) + len(t.Text) }

// Contains reports whether a search, in lower case, finds a job that has these traits.
func (t Traits) Contains(jid, search string) bool {
	endOfJID, startOfText, hasLines := strings.Cut(search, "\n")
	if hasLines && strings.HasSuffix(jid, endOfJID) && strings.HasPrefix(t.Text, startOfText) {
		return true
	}
	return strings.Contains(jid, search) || strings.Contains(t.Text, search)
}

func searchText(r bus.Record) string {
	lines := []string{r.What(), r.Step, r.Spec.Target.String()}
	if r.Cause != nil {
		lines = append(lines, r.Cause.Name, r.Cause.Runbook)
	}
	for _, call := range r.Spec.AllCalls() {
		words := []string{call.Fun}
		for _, argument := range call.Shown() {
			text, isText := argument.(string)
			if !isText {
				text = string(wire.Encode(argument))
			}
			words = append(words, text)
		}
		lines = append(lines, call.Name, strings.Join(words, " "))
	}
	return strings.ToLower(strings.Join(lines, "\n"))
}

// Names are a list in one string, which takes less memory than a slice and can be a map's key.
type Names string

// endOfName is not UTF-8, so no text that was read from JSON has it.
const endOfName = "\xff"

func namesOf(names []string) Names {
	return Names(strings.Join(append(slices.Clip(names), ""), endOfName))
}

func (n Names) size() int { return len(n) }

// Any reports whether some name matches.
func (n Names) Any(matches func(string) bool) bool {
	for rest := string(n); rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, endOfName)
		if matches(name) {
			return true
		}
	}
	return false
}
