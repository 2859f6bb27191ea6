package jobs

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/core/workflows/traversal"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A job has three subjects in the journal:
//
//	job.<jid>.new.<request>.<spec>   its Submission; the hashes make the subjects alone an index of requests
//	job.<jid>.log                    its entries, one a line, many to a record
//	job.<jid>.end                    its bus.Record without minions, once its done event has gone out
const (
	// Subjects matches the subjects of all jobs.
	Subjects = "job.>"

	newPart, logPart, endPart = "new", "log", "end"
)

// JobSubjects matches all the subjects of a job.
func JobSubjects(jid string) string { return "job." + jid + ".>" }

// SubmissionSubject matches the subject of a job's [Submission].
func SubmissionSubject(jid string) string { return "job." + jid + "." + newPart + ".>" }

// JIDOf returns the job that a subject of the journal belongs to, if any.
func JIDOf(subject string) string {
	rest, ofJob := strings.CutPrefix(subject, "job.")
	if jid, _, _ := strings.Cut(rest, "."); ofJob {
		return jid
	}
	return ""
}

// LogSubject holds a job's entries.
func LogSubject(jid string) string { return "job." + jid + "." + logPart }

// EndSubject holds a finished job's summary.
func EndSubject(jid string) string { return "job." + jid + "." + endPart }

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

	// Flow makes it a workflow. Its Spec then has only a priority and locks, and its Plan is empty.
	Flow *Flow `json:"flow,omitempty"`
	bus.Lineage
	// Root is the outermost workflow of a step. Its trace is named after that, so every leader continues it.
	Root string `json:"root,omitempty"`
	// Scope is the workflow that holds a step's locks for it, if one does. Inherits says that its priority is its parent's.
	Scope    string `json:"scope,omitempty"`
	Inherits bool   `json:"inherits,omitempty"`
	// Loan is what a step borrows in place of the targets of its Plan, which has none.
	Loan *traversal.Loan `json:"loan,omitempty"`
	// Task makes it the master's own job, which makes or deletes a machine.
	Task *nodes.Task `json:"task,omitempty"`
}

// A Flow is what a workflow job is to do.
type Flow struct {
	bus.FlowInfo
	Plan traversal.Plan `json:"plan"`
}

// A Request is a user's request id and what was asked with it, both hashed.
type Request struct{ id, spec string }

const noRequest = "_"

// RequestOf names a request. One without an id is never taken for a repeat.
func RequestOf(user, id string, asked any) Request {
	if id == "" {
		return Request{noRequest, noRequest}
	}
	hash := func(data []byte) string {
		sum := sha256.Sum256(data)
		return hex.EncodeToString(sum[:16])
	}
	return Request{hash([]byte(user + " " + id)), hash(wire.Encode(asked))}
}

func (r Request) subject(jid string) string {
	return strings.Join([]string{"job", jid, newPart, r.id, r.spec}, ".")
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
	// State and Obstacle go with [placed], and Priority with [prioritized].
	State    queue.State  `json:"state,omitempty"`
	Obstacle bus.Obstacle `json:"obstacle,omitzero"`
	Priority int          `json:"priority,omitempty"`
	// Provider goes with the minions that are enlisted.
	Provider string `json:"provider,omitempty"`
	// Flow is the rest of a workflow's change.
	Flow traversal.Detail `json:"flow,omitzero"`
	// Outcomes, at the end, lists the targets by outcome.
	Outcomes map[batch.Outcome][]string `json:"outcomes,omitempty"`
}

// The kinds of entry that are the queue's, and of which a window knows nothing.
const (
	// placed: the job has a new State in the queue, and so a Status and a Reason.
	placed batch.ChangeKind = "placed"
	// prioritized: it has a new Priority, for Reason.
	prioritized batch.ChangeKind = "prioritized"
)

// Entries yields the entries in one record of a job's log.
func Entries(record []byte) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for line := range bytes.Lines(record) {
			var entry Entry
			if err := bus.Decode(line, &entry); err != nil {
				yield(entry, fmt.Errorf("an entry of its log cannot be read: %w", err))
				return
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// ReturnName names the chunks of a return. It is also the id of the events that have them, after their topic.
func ReturnName(minion string, try batch.Try) string {
	if try == (batch.Try{}) {
		return minion
	}
	return fmt.Sprintf("%s/%d-%d", minion, try.Call, try.Attempt)
}
