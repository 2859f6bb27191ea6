package workflows

import (
	"maps"
	"slices"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// What a history keeps. The last two definitions stay whatever their size.
const (
	maxApplies         = 100
	maxDefinitions     = 10
	maxDefinitionBytes = 1 << 20
)

// previous names, in place of a jid, the version before the one that was applied last.
const previous = "previous"

// A history has the applies of a named workflow that have succeeded, oldest first, and their definitions by version.
type history struct {
	Applies     []bus.GoodApply            `json:"applies,omitempty"`
	Definitions map[string]*traversal.Plan `json:"definitions,omitempty"`
}

// startHistory enters the last success of a record that the first release has written.
func (n *named) startHistory() {
	if n.Good != nil {
		n.add(bus.GoodApply{JID: n.Flow.Good}, n.Good)
	}
}

func (h *history) find(jid string) *bus.GoodApply {
	if i := slices.IndexFunc(h.Applies, func(a bus.GoodApply) bool { return a.JID == jid }); i >= 0 {
		return &h.Applies[i]
	}
	return nil
}

// before returns the last apply before one that was of another version, if there is any.
func (h *history) before(jid string) *bus.GoodApply {
	from := h.find(jid)
	for i, apply := range slices.Backward(h.Applies) {
		if from != nil && apply.JID < jid && apply.Version != from.Version {
			return &h.Applies[i]
		}
	}
	return nil
}

func (h *history) add(apply bus.GoodApply, definition *traversal.Plan) {
	if h.find(apply.JID) != nil { // A crash has had its end written again.
		return
	}
	apply.Version = definition.Version()
	h.Applies = append(h.Applies, apply)
	all := map[string]*traversal.Plan{apply.Version: definition}
	maps.Copy(all, h.Definitions)
	h.Definitions = h.newestOf(all)
	h.Applies = slices.DeleteFunc(h.Applies, func(a bus.GoodApply) bool { return h.Definitions[a.Version] == nil })
	if len(h.Applies) > maxApplies {
		h.dropOneRepeat()
	}
}

// newestOf returns as many definitions as are kept, of the latest applies.
func (h *history) newestOf(all map[string]*traversal.Plan) map[string]*traversal.Plan {
	kept := map[string]*traversal.Plan{}
	size := 0
	for _, apply := range slices.Backward(h.Applies) {
		if kept[apply.Version] != nil {
			continue
		}
		size += len(wire.Encode(all[apply.Version]))
		if len(kept) == maxDefinitions || len(kept) >= 2 && size > maxDefinitionBytes {
			break
		}
		kept[apply.Version] = all[apply.Version]
	}
	return kept
}

// dropOneRepeat drops the oldest apply whose version has another, so that a nightly apply pushes no version out.
func (h *history) dropOneRepeat() {
	count := map[string]int{}
	for _, apply := range h.Applies {
		count[apply.Version]++
	}
	i := slices.IndexFunc(h.Applies, func(a bus.GoodApply) bool { return count[a.Version] > 1 })
	h.Applies = slices.Delete(h.Applies, i, i+1)
}

// destination returns the apply that a user has named for a rollback.
func (n *named) destination(to string) (*bus.GoodApply, error) {
	apply := n.find(to)
	if to == previous {
		apply = n.before(n.Flow.Good)
		if current := n.summary(); current.Op == bus.OpApply && current.Current != n.Flow.Good {
			apply = n.find(n.Flow.Good) // The version that was applied last has not succeeded.
		}
	}
	if apply == nil {
		const text = "to: the history has no apply %.40q; `brine flow history %s` shows those that are kept"
		return nil, wire.Refuse(bus.CodeNotFound, text, to, n.summary().Name)
	}
	return apply, nil
}

// History returns the applies of a named workflow that have succeeded, newest first.
func (w *Workflows) History(name string) (applies []bus.GoodApply, err error) {
	n := w.named[name]
	if n == nil {
		return nil, noSuchName(name)
	}
	for _, apply := range slices.Backward(n.Applies) {
		apply.Inputs = n.Definitions[apply.Version].Inputs
		apply.Current = apply.JID == n.Flow.Good
		applies = append(applies, apply)
	}
	return applies, nil
}
