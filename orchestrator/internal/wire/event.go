package wire

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/brine/brine/bus"
)

// MaxData is the most that an event's data or a page's items take, which leaves a message room for the rest.
const MaxData = 800 << 10

// Stamped returns the time as an event's data has it.
func Stamped(at time.Time) bus.Stamped { return bus.Stamped{Stamp: bus.Stamp{Time: at}} }

// List returns a copy of ids that encodes as a list, and not as null, when it is empty.
func List(ids []string) []string { return append([]string{}, ids...) }

// Fields returns the fields of an event's data.
func Fields(e bus.Event) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(e.Data, &fields) // The data was made from a struct.
	return fields
}

// Fit leaves out an event's largest fields, and names them, until the event fits in a message.
func Fit(e bus.Event) bus.Event {
	if len(e.Data) <= MaxData {
		return e
	}
	fields := Fields(e)
	largestFirst := slices.SortedFunc(maps.Keys(fields), func(a, b string) int {
		return cmp.Or(len(fields[b])-len(fields[a]), cmp.Compare(a, b))
	})
	size := len(e.Data)
	for _, name := range largestFirst {
		if size <= MaxData {
			break
		}
		size -= len(fields[name])
		e = LeaveOut(e, name, len(fields[name]))
		delete(fields, name)
	}
	e.Data = Encode(fields)
	return e
}

// LeaveOut notes that an event lacks a field of some size, which a watcher can fetch.
func LeaveOut(e bus.Event, field string, size int) bus.Event {
	e.Truncated = append(e.Truncated, field)
	e.Sizes = maps.Collect(maps.All(e.Sizes))
	e.Sizes[field] = size
	return e
}
