package traversal

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A State is what the steps of a workflow have left on the machines. Nil is an empty one.
// Once it has left its traversal it never changes, and nor does an [Applied], so any goroutine may read them.
type State struct {
	// Generation counts the traversals that have begun.
	Generation int `json:"generation"`
	// Locks are those of the last definition, for its undoing.
	Locks []batch.Lock        `json:"locks,omitempty"`
	Steps map[string]*Applied `json:"steps"`
}

// Applied is what the steps of one name have left.
type Applied struct {
	// Digest is that of the version last tried, by the job JID.
	Digest string `json:"digest"`
	JID    string `json:"jid,omitempty"`
	Passed bool   `json:"passed,omitempty"`
	// PassedWithin is set in place of Passed by a traversal that had a scope, and is that scope's digest.
	PassedWithin string `json:"passed_within,omitempty"`
	// Provider is the one that lent it its machines, if it borrowed them.
	Provider string `json:"provider,omitempty"`
	Rank
	// Minions are all on which a version has run, and Versions those by their digests.
	Minions  map[string]Mark    `json:"minions,omitempty"`
	Versions map[string]Version `json:"versions,omitempty"`
	// Behind are the targets of the last version that are not ok. It is nil if the marks say the same.
	Behind []string `json:"behind,omitzero"`
	// Nested is what a nested workflow has left.
	Nested *State `json:"nested,omitempty"`
	// Owed says that some of that is still to be undone, and when.
	Owed *Rank `json:"owed,omitempty"`
}

// A Rank orders the undoing of steps across definitions. A traversal reaches a step only after those that
// it needs, so each of them is of a later generation, or of the same and less deep.
type Rank struct {
	Generation int `json:"generation"`
	Depth      int `json:"depth"`
}

func (r Rank) undoneBefore(other Rank) int {
	return cmp.Or(r.Generation-other.Generation, other.Depth-r.Depth)
}

// A Version is a step with its references resolved.
type Version struct {
	// Target is the digest of whom it was for.
	Target string      `json:"target"`
	Undo   *batch.Spec `json:"undo,omitempty"`
	// Rank is the step's when it last was this version.
	Rank Rank `json:"rank"`
}

// A Mark says which version last ran on a minion, and how.
type Mark struct {
	Version string `json:"version"`
	OK      bool   `json:"ok,omitempty"`
	// At is when that ended, in Unix microseconds. The first release did not note it.
	At int64 `json:"at,omitempty"`
	// Stale says that the step has since passed with another target, which leaves this minion out.
	Stale  bool            `json:"stale,omitempty"`
	Return json.RawMessage `json:"return,omitempty"`
	// Values is the digest of the data and the secrets that it was given, if any.
	Values string `json:"values,omitempty"`
	// Large says that it returned more than was kept.
	Large bool `json:"large,omitempty"`
}

func (s *State) clone() *State {
	c := State{Steps: map[string]*Applied{}}
	if s != nil {
		c.Generation = s.Generation
		c.Locks = s.Locks
		maps.Copy(c.Steps, s.Steps)
	}
	return &c
}

// Applied yields every step, and after a nested workflow its own, named like "web/restart".
func (s *State) Applied() iter.Seq2[string, *Applied] {
	return func(yield func(string, *Applied) bool) {
		if s == nil {
			return
		}
		for _, name := range slices.SortedFunc(maps.Keys(s.Steps), batch.CompareIDs) {
			if !yield(name, s.Steps[name]) {
				return
			}
			for inner, a := range s.Steps[name].Nested.Applied() {
				if !yield(name+"/"+inner, a) {
					return
				}
			}
		}
	}
}

func (a *Applied) clone() *Applied {
	c := new(Applied)
	if a != nil {
		*c = *a
	}
	c.Minions = maps.Collect(maps.All(c.Minions))
	c.Versions = maps.Collect(maps.All(c.Versions))
	return c
}

// where returns the minions whose marks match, in order.
func (a *Applied) where(match func(Mark) bool) (ids []string) {
	if a == nil {
		return nil
	}
	for id, mark := range a.Minions {
		if match(mark) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, batch.CompareIDs)
	return ids
}

// prune drops the versions that are on no minion.
func (a *Applied) prune() {
	used := map[string]bool{}
	for _, mark := range a.Minions {
		used[mark.Version] = true
	}
	maps.DeleteFunc(a.Versions, func(digest string, _ Version) bool { return !used[digest] })
}

// Record says how a step stands on the machines.
func (a *Applied) Record() bus.StepRecord {
	record := bus.StepRecord{JID: a.JID, Provider: a.Provider, Status: batch.StatusError, Counts: batch.Counts{}}
	if a.Passed {
		record.Status = batch.StatusSuccess
	}
	for _, mark := range a.Minions {
		if mark.Version == a.Digest && mark.OK {
			record.Counts[batch.OK]++
		} else if mark.Version == a.Digest {
			record.Counts[batch.Failed]++
		}
	}
	if others := len(a.Minions) - record.Counts[batch.OK] - record.Counts[batch.Failed]; others > 0 {
		record.Reason = fmt.Sprintf("an earlier version is on %d more", others)
		record.ReasonCode = batch.ReasonEarlierVersion
	}
	if behind := a.behind(nil); len(behind) > 0 {
		record.Behind = wire.Some(behind)
		record.Reason = strings.TrimSuffix("not ok on "+target.Names(behind)+"; "+record.Reason, "; ")
		record.ReasonCode = cmp.Or(record.ReasonCode, batch.ReasonBehind)
	}
	if a.PassedWithin != "" {
		record.Status = bus.StepPending
		reason := fmt.Sprintf("%s (%d ok); %s", onlyWithin, record.Counts[batch.OK], record.Reason)
		record.Reason = strings.TrimSuffix(reason, "; ")
		record.ReasonCode = batch.ReasonOnlyWithinLimit
	}
	return record
}

// returned gives a reference its value.
func (a *Applied) returned(ref workflow.Reference) (any, error) {
	if ref.Part == "minions" {
		ids := []any{}
		for _, id := range a.where(func(m Mark) bool { return m.Version == a.Digest }) {
			ids = append(ids, id)
		}
		return ids, nil
	}
	returns := map[string]any{}
	for _, id := range a.where(func(m Mark) bool { return m.Version == a.Digest && (m.Return != nil || m.Large) }) {
		if a.Minions[id].Large {
			return nil, fmt.Errorf("the returns of step %s were too large to keep, or it was adopted; "+
				"have it return less, or change it so that it runs again", ref.Step)
		}
		var value any
		if err := bus.Decode(a.Minions[id].Return, &value); err != nil {
			return nil, err
		}
		returns[id] = value
	}
	if ref.Part == "returns" {
		return returns, nil
	}
	if len(returns) != 1 {
		return nil, fmt.Errorf("step %s has %d returns and not one; refer to its returns, or give it one target",
			ref.Step, len(returns))
	}
	return slices.Collect(maps.Values(returns))[0], nil
}

// versionOf completes a resolved step's undo from the step: its limits, its locks and its manner.
func versionOf(s workflow.Step) Version {
	v := Version{Target: targetDigestOf(s)}
	if s.Undo == nil {
		return v
	}
	u := *s.Undo
	u.Target = s.Target
	u.TargetType = s.TargetType
	u.Delimiter = s.Delimiter
	u.Exclusive = u.Exclusive || s.Exclusive
	u.Batch = cmp.Or(u.Batch, s.Batch)
	u.BatchMode = cmp.Or(u.BatchMode, s.BatchMode)
	u.BatchDelay = cmp.Or(u.BatchDelay, s.BatchDelay)
	u.GroupBy = cmp.Or(u.GroupBy, s.GroupBy)
	u.Timeout = cmp.Or(u.Timeout, s.Timeout)
	u.GatherJobTimeout = cmp.Or(u.GatherJobTimeout, s.GatherJobTimeout)
	if u.MaxPer == nil {
		u.MaxPer = s.MaxPer
	}
	if u.Locks == nil {
		u.Locks = s.Locks
	}
	if u.Secrets == nil {
		u.Secrets = s.Secrets
	}
	if u.StoredSecrets == nil {
		u.StoredSecrets = s.StoredSecrets
	}
	if u.Executors == nil {
		u.Executors = s.Executors
		u.ExecutorOpts = cmp.Or(u.ExecutorOpts, s.ExecutorOpts)
	}
	v.Undo = &u
	return v
}

// UndoOf returns the batch that undoes a resolved step, if it has one.
func UndoOf(s workflow.Step) *batch.Spec { return versionOf(s).Undo }
