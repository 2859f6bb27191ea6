package render

import (
	"slices"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// withCutOutput returns the minions that have not kept all the output of a call.
func withCutOutput(record *bus.Record) (ids []string) {
	isCut := func(r *bus.Returned) bool { return r != nil && len(r.Cut) > 0 }
	hasCut := func(call bus.CallRecord) bool { return isCut(call.Returned) }
	for id, m := range record.Minions {
		if isCut(m.Returned) || isCut(m.Late) || slices.ContainsFunc(slices.Concat(m.Calls, m.OnFailure), hasCut) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, batch.CompareIDs)
	return ids
}
