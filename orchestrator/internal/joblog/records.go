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
	// Gate makes it one check of the gate of that policy. Nobody sees such a job, and it is purged once it has ended.
	Gate string `json:"gate,omitempty"`

	// Pays has, for a job that pays pending cleanups, where each cleanup of its plan comes from.
	Pays    []Debt                 `json:"pays,omitempty"`
	Origins map[string]*Submission `json:"origins,omitempty"`

	// Reaches and Undos are what a workflow would do, if some policy asked for approvals at its submission.
	Reaches []Reach      `json:"reaches,omitempty"`
	Undos   []batch.Spec `json:"undos,omitempty"`
	// Authors have had a hand in the job beside its user, and so cannot approve it.
	Authors []string `json:"authors,omitempty"`
}

// A Debt is a cleanup of an earlier job: the job, and the cleanup's index among that job's calls.
type Debt struct {
	JID  string `json:"jid"`
	Call int    `json:"call"`
}

// A Reach is some functions that can change things, and the minions on which a job would call them.
type Reach struct {
	Functions []string `json:"functions"`
	// Minions are sorted as text.
	Minions []string `json:"minions"`
}

// OriginOf returns the job whose files, secrets and manner a try has, and the same try of that job.
// That is the job itself, unless it pays another's cleanup.
func (s *Submission) OriginOf(try batch.Try) (*Submission, batch.Try) {
	if len(s.Pays) == 0 || !s.Plan.IsCleanup(try.Call) {
		return s, try
	}
	debt := s.Pays[try.Call-s.Plan.FirstCleanup()]
	return s.Origins[debt.JID], batch.Try{Call: debt.Call, Attempt: try.Attempt}
}

// IsMastersOwn reports whether the job is a provider's task or a gate's check.
func (s *Submission) IsMastersOwn() bool { return s.Task != nil || s.Gate != "" }

// IsExclusive reports whether the job takes turns on a minion with other such jobs. One with cleanups does,
// or its cleanup could put a machine back in service while another job is still at work there.
func (s *Submission) IsExclusive() bool { return s.Spec.Exclusive || len(s.Plan.OwedBy) > 0 }

// AddFiles adds the SHA-256 of every file that a batch needs to a set.
func (s *Submission) AddFiles(used map[string]bool) {
	for _, file := range s.Files {
		used[file.SHA256] = true
	}
	for _, origin := range s.Origins {
		origin.AddFiles(used)
	}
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
	// Recovered marks the return of a minion that held its slot when a new leader took the job over.
	Recovered bool `json:"recovered,omitempty"`
	// Request is the id of the request that resumed the job.
	Request string `json:"request,omitempty"`
	// State and Obstacle go with [Placed], and Priority with [Prioritized].
	State    queue.State  `json:"state,omitempty"`
	Obstacle bus.Obstacle `json:"obstacle,omitzero"`
	Priority int          `json:"priority,omitempty"`
	// Unlocked, with [Placed], says that the job has given back its locks.
	Unlocked bool `json:"unlocked,omitempty"`
	// Stage goes with a canary stage that waits for approval, and with the resume that approves it.
	Stage int `json:"stage,omitempty"`
	// Digest and ByAdmin go with [Approved].
	Digest  string `json:"digest,omitempty"`
	ByAdmin bool   `json:"by_admin,omitempty"`
	// Provider goes with the minions that are enlisted.
	Provider string `json:"provider,omitempty"`
	// Flow is the rest of a workflow's change.
	Flow traversal.Detail `json:"flow,omitzero"`
	// Outcomes, at the end, lists the targets by outcome. Changed and Cleanups are then those of its record.
	Outcomes map[batch.Outcome][]string `json:"outcomes,omitempty"`
	Changed  *int                       `json:"changed,omitempty"`
	Cleanups bus.SomeMinions            `json:"cleanups,omitzero"`
}

// Approval returns what an entry of the kind [Approved] says.
func (e Entry) Approval() bus.Approval {
	return bus.Approval{User: e.By, Time: bus.Time{Time: e.At}, Comment: e.Reason, Digest: e.Digest}
}

// Append adds an entry of a job to some writes.
func Append(writes []journal.Write, jid string, e Entry) []journal.Write {
	return journal.AppendLine(writes, LogSubject(jid), wire.Encode(&e))
}
