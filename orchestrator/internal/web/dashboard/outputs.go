package dashboard

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brine/brine/bus"
)

// A page gets so much of each distinct output until it has had outputBudget, and then only a little.
const (
	outputLength = 64 << 10
	outputBudget = 16 << 20
	shortLength  = 256
)

// outputs numbers a job's distinct returns. That folds equal ones together, and spares the master from holding any.
type outputs struct {
	numbers  map[[sha256.Size]byte]int
	numbered map[*bus.Returned]bool
	sent     int
}

// number replaces each of a minion's returns by its number, and returns the texts of the numbers that are new.
func (o *outputs) number(m *bus.MinionRecord) (texts []string) {
	if o.numbers == nil {
		o.numbers = map[[sha256.Size]byte]int{}
		o.numbered = map[*bus.Returned]bool{}
	}
	all := []*bus.Returned{m.Returned, m.Late}
	for _, call := range slices.Concat(m.Calls, m.OnFailure) {
		all = append(all, call.Returned)
	}
	for _, r := range all {
		if r == nil || r.Return == nil || o.numbered[r] {
			continue
		}
		sum := sha256.Sum256(r.Return)
		number, known := o.numbers[sum]
		if !known {
			number = len(o.numbers)
			o.numbers[sum] = number
			texts = append(texts, o.text(r.Return))
		}
		r.Return = strconv.AppendInt(nil, int64(number), 10)
		o.numbered[r] = true
	}
	return texts
}

// text leaves out the middle of a long value, since a command says last how it ended.
func (o *outputs) text(value json.RawMessage) (text string) {
	if value[0] != '"' || json.Unmarshal(value, &text) != nil {
		var indented bytes.Buffer
		_ = json.Indent(&indented, value, "", "  ") // The master has checked that it is valid JSON.
		text = indented.String()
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
