package joblog

import (
	"cmp"
	"maps"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/journal"
	"github.com/brine/brine/orchestrator/internal/values"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A Submission is all about a job that never changes.
type Submission struct {
	JID      string     `json:"jid"`
	PingJID  string     `json:"ping_jid"`
	User     string     `json:"user"`
	Received time.Time  `json:"received"`
	Spec     batch.Spec `json:"spec"`
	Plan     batch.Plan `json:"plan"`
	Notices  []string   `json:"notices,omitempty"`
	RetryOf  string     `json:"retry_of,omitempty"`
	// Files are what the calls' sources stood for at submission.
	Files map[string]bus.File `json:"files,omitempty"`

	// Sealed has the values of its secrets, encrypted. A step has its workflow's.
	Sealed []byte `json:"sealed,omitempty"`
	// StoredSecrets are those that a batch names and that are for all minions, each sealed, as at its submission.
	StoredSecrets [][]byte `json:"stored_secrets,omitempty"`
	// Values are the data and the secrets that differ by minion, as they were then.
	Values *values.Set `json:"values,omitempty"`
	// Terms are what a schedule or a trigger has fired it on.
	Terms FiringTerms `json:"terms,omitzero"`

	// Flow makes it a workflow. Its Spec then has only a priority and locks, and its Plan is empty.
	Flow *Flow `json:"flow,omitempty"`
	bus.Lineage
	// Root is the outermost workflow of a step. Its trace is named after that, so every leader continues it.
	Root string `json:"root,omitempty"`
	// Scope is the workflow that holds a step's locks for it, if one does.
	Scope string `json:"scope,omitempty"`
	// Inherits says that a step's priority is its workflow's.
	Inherits bool `json:"inherits,omitempty"`
	// Loan is what a step borrows in place of the targets of its Plan, which has none.
	Loan *batch.Nodes `json:"loan,omitempty"`
	// Task makes it the master's own job, which makes or deletes a machine.
	Task *nodes.Task `json:"task,omitempty"`
}

// FiringTerms are what only the master needs to know of the job of a schedule or a trigger.
type FiringTerms struct {
	// StartWithin is a schedule's.
	StartWithin batch.Duration `json:"start_within,omitempty"`
	// Through is the serial of the last event that a trigger's job takes.
	Through int64 `json:"through,omitempty"`
}

// A Flow is what a workflow job is to do.
type Flow struct {
	bus.FlowInfo
	Plan traversal.Plan `json:"plan"`
	// To is the apply that a rollback goes back to, if the user has chosen one.
	To string `json:"to,omitempty"`
	// Beside is the job that it supersedes, if it need not wait for all the steps of that job.
	Beside string `json:"beside,omitempty"`
}

// FlowInfo returns the name and the operation of a workflow job, and nil for a batch.
func (s *Submission) FlowInfo() *bus.FlowInfo {
	if s.Flow == nil {
		return nil
	}
	return &s.Flow.FlowInfo
}

// What is [bus.Record.What].
func (s *Submission) What() string {
	record := bus.Record{Spec: s.Spec, Flow: s.FlowInfo()}
	return record.What()
}

// RootJID returns the outermost workflow of a step, and for any other job its own jid.
func (s *Submission) RootJID() string { return cmp.Or(s.Root, s.JID) }

// Metadata returns the metadata of the job's events.
func (s *Submission) Metadata() map[string]any {
	metadata := make(map[string]any, len(s.Spec.Metadata)+2)
	maps.Copy(metadata, s.Spec.Metadata)
	metadata["batch_jid"] = s.JID
	metadata["ping_jid"] = s.PingJID
	return metadata
}

// An Entry is one change to a job, with all that its event needs.
type Entry struct {
	At time.Time `json:"at"`
	// Seq is the number of its last event, if it has any.
	Seq int `json:"seq,omitempty"`
	batch.Change
	// Agents, in a dispatch, are those addressed, one for each minion.
	Agents []string `json:"agents,omitempty"`
	// Result has a Size in place of a return that is stored in chunks. From is the try that gave it.
	Result *bus.Result `json:"result,omitempty"`
	From   batch.Try   `json:"from,omitzero"`
	// Request is the id of the request that resumed the job.
	Request string `json:"request,omitempty"`
	// State and Obstacle go with [Placed], and Priority with [Prioritized].
	State    queue.State  `json:"state,omitempty"`
	Obstacle bus.Obstacle `json:"obstacle,omitzero"`
	Priority int          `json:"priority,omitempty"`
	// Provider goes with the minions that are enlisted.
	Provider string `json:"provider,omitempty"`
	// Flow is the rest of a workflow's change.
	Flow traversal.Detail `json:"flow,omitzero"`
	// Outcomes, at the end, lists the targets by outcome. Changed is then that of the job's record.
	Outcomes map[batch.Outcome][]string `json:"outcomes,omitempty"`
	Changed  *int                       `json:"changed,omitempty"`
}

// Append adds an entry of a job to some writes.
func Append(writes []journal.Write, jid string, e Entry) []journal.Write {
	return journal.AppendLine(writes, LogSubject(jid), wire.Encode(e))
}
