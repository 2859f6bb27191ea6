package dashboard

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
)

const (
	// A page gets so much of each distinct output until it has had outputBudget, and then only a little.
	outputLength = 64 << 10
	outputBudget = 16 << 20
	shortLength  = 256
	// A return of up to maxFetched is read until the large ones add up to fetchBudget, and then none over a chunk.
	maxFetched  = 8 << 20
	fetchBudget = 64 << 20
)

// An output is a return as a page shows it: as one text, or as the Parts of a command's or a file's result.
type output struct {
	Text  string `json:"text,omitempty"`
	Parts []part `json:"parts,omitempty"`
	// TooLarge says that it has not been read, and so is like no other.
	TooLarge bool `json:"too_large,omitempty"`
}

// A part is one field of a return.
type part struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// outputs numbers a job's distinct returns. That spares the page from getting any twice, and the master from
// holding any.
type outputs struct {
	numbers  map[[sha256.Size]byte]int
	numbered map[*bus.Returned]bool
	count    int
	sent     int
	fetched  int
}

// number replaces each of a minion's returns by its number, and returns the outputs of the numbers that are new.
func (o *outputs) number(m *bus.MinionRecord) (added []output) {
	if o.numbers == nil {
		o.numbers = map[[sha256.Size]byte]int{}
		o.numbered = map[*bus.Returned]bool{}
	}
	all := []*bus.Returned{m.Returned, m.Late}
	for _, call := range slices.Concat(m.Calls, m.OnFailure) {
		all = append(all, call.Returned)
	}
	for _, r := range all {
		if r == nil || o.numbered[r] {
			continue
		}
		if len(r.Return) > bus.ChunkSize {
			o.fetched += len(r.Return)
		}
		sum := sha256.Sum256(r.Return)
		number, known := o.numbers[sum]
		if !known || r.Return == nil {
			number = o.count
			o.count++
			o.numbers[sum] = number
			added = append(added, o.outputOf(r.Return))
		}
		r.Return = strconv.AppendInt(nil, int64(number), 10)
		o.numbered[r] = true
	}
	return added
}

// maxReturn returns the size of the largest return that is still worth reading.
func (o *outputs) maxReturn() int {
	if o.fetched >= fetchBudget {
		return bus.ChunkSize
	}
	return maxFetched
}

// textFields are those of a return that hold what a program or a file says, in the order in which they are shown.
var textFields = []string{"diff", "body", "stdout", "stderr"}

const maxParts = 20

func (o *outputs) outputOf(value json.RawMessage) output {
	if value == nil {
		return output{TooLarge: true}
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(value, &fields) // Any other value has no fields.
	hasText := slices.ContainsFunc(textFields, func(name string) bool { return fields[name] != nil })
	if !hasText || len(fields) > maxParts {
		return output{Text: o.text(value)}
	}
	names := slices.Sorted(maps.Keys(fields))
	slices.SortStableFunc(names, func(a, b string) int {
		return slices.Index(textFields, a) - slices.Index(textFields, b)
	})
	var parts []part
	for _, name := range names {
		parts = append(parts, part{shorten(name, shortLength), o.text(fields[name])})
	}
	return output{Parts: parts}
}

// text leaves out the middle of a long value, since a command says last how it ended.
func (o *outputs) text(value json.RawMessage) (text string) {
	if value[0] != '"' || json.Unmarshal(value, &text) != nil {
		text = indented(value)
	}
	length := outputLength
	if o.sent >= outputBudget {
		length = shortLength
	}
	if len(text) > length {
		text = strings.ToValidUTF8(fmt.Sprintf("%s\n[… %d bytes left out; `brine jobs show` has them …]\n%s",
			text[:length/4], len(text)-length, text[len(text)-length*3/4:]), "")
	}
	o.sent += len(text)
	return text
}

func indented(value json.RawMessage) string {
	var text bytes.Buffer
	_ = json.Indent(&text, value, "", "  ") // The master has checked that it is valid JSON.
	return text.String()
}
