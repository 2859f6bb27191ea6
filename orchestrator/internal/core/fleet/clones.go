package fleet

import (
	"slices"

	"github.com/brine/brine/batch"
)

// overlaps reports whether any two agents have both been heard since the later one appeared.
// Those of a minion that has only restarted have not.
func (m *minion) overlaps() bool {
	for i, a := range m.agents {
		for _, earlier := range m.agents[i+1:] {
			if !earlier.last.Before(a.first) {
				return true
			}
		}
	}
	return false
}

// suspect notes a minion that may have a clone.
func (f *Fleet) suspect(id string, m *minion) {
	if !m.overlaps() {
		return
	}
	if f.suspects == nil {
		f.suspects = map[string]bool{}
	}
	f.suspects[id] = true
}

// Clones returns the minions whose key several connected agents hold, in natural order.
// Its cost does not grow with the fleet, only with the minions that have had a clone.
func (f *Fleet) Clones() (ids []string) {
	for id := range f.suspects {
		switch m := f.minions[id]; {
		case m == nil || m.member == nil || !m.overlaps():
			delete(f.suspects, id)
		case f.Describe(m.member).Conflict:
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, batch.CompareIDs)
	return ids
}
