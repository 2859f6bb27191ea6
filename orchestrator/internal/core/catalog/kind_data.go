package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// MaxData bounds the data of one minion, and so of one document, as JSON.
const MaxData = 256 << 10

// Data are values for the minions that match.
type Data struct {
	Header
	Target string `json:"tgt"`
	// Priority decides between documents that have the same key: the higher wins, and then the later name.
	Priority int            `json:"priority,omitempty"`
	Values   map[string]any `json:"values"`

	// Encoded is the JSON of Values.
	Encoded json.RawMessage `json:"-"`
}

func (d *Data) settle(bus.DocumentContent) error {
	d.Encoded = wire.Encode(d.Values)
	var faults document.FaultList
	faults.Check(strings.TrimSpace(d.Target) != "", "tgt: it is missing; write a compound target, or '*' for all")
	faults.Check(d.Values != nil, "values: it is missing; write a map, like {port: 8080}")
	faults.Check(len(d.Encoded) <= MaxData, "values: they are larger than %d KiB; send a file instead", MaxData>>10)
	return faults.Err()
}

func (d *Data) checkIn(v *View) error {
	_, err := v.Audience(d.Target)
	return err
}

// Data returns the documents of that kind, the weakest first. It fails if any cannot be read, as that may be the one
// which counts.
func (v *View) Data() (all []*Data, err error) {
	for d := range v.All(KindData) {
		data, _, err := Use[Data](v, KindData, d.Name)
		if err != nil {
			return nil, err
		}
		all = append(all, data)
	}
	slices.SortStableFunc(all, func(a, b *Data) int { return cmp.Compare(a.Priority, b.Priority) })
	return all, nil
}
