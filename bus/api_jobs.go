package bus

import (
	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus/transfer"
)

// A RunReply says that a job is stored.
type RunReply struct {
	JID     string   `json:"jid"`
	Minions []string `json:"minions"`
	Count   int      `json:"count"`
	Notices []string `json:"notices,omitempty"`
	// Truncated holds "minions" if the list was too long. The job's first event has it.
	Truncated []string `json:"truncated,omitempty"`
}

// A ListRequest asks for jobs.
type ListRequest struct {
	// Limit is the most that a page holds; 100 by default.
	Limit int `json:"limit,omitempty"`
	// After leaves out that job and all older ones, and Unfinished all that have ended.
	After      string `json:"after,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
	// Status leaves only jobs that have one of these.
	Status []batch.Status `json:"status,omitempty"`
	// User, Fun and Minion are globs, which the job's user, one of its calls and one of its targets must match.
	User   string `json:"user,omitempty"`
	Fun    string `json:"fun,omitempty"`
	Minion string `json:"minion,omitempty"`
	// Search is a text that the job's jid, calls, target, step, workflow or runbook must contain, in any case.
	Search string `json:"search,omitempty"`
	// JIDs leaves only these jobs. There may be 1,000.
	JIDs []string `json:"jids,omitempty" blank:"refuse"`
	// OutcomeOf is a minion's id. A record of which that is a target has it in Minions, with its outcome alone.
	OutcomeOf string `json:"outcome_of,omitempty"`
	// NewerThan and OlderThan bound the time since a job was received.
	NewerThan batch.Duration `json:"newer_than,omitempty"`
	OlderThan batch.Duration `json:"older_than,omitempty"`
	// Cursor is a jid, and leaves out that job and all newer ones. With a filter, a page may be empty and not the last.
	Cursor string `json:"cursor,omitempty"`
}

// A JobRequest names a job.
type JobRequest struct {
	JID string `json:"jid"`
}

// A CancelRequest lets no more of a job's minions start.
type CancelRequest struct {
	JID string `json:"jid"`
	// Kill also ends the calls that run, and lets no more calls start.
	Kill bool `json:"kill,omitempty"`
}

// A ResumeRequest carries a job on.
type ResumeRequest struct {
	JID string `json:"jid"`
	// RequestID keeps a repeat from also ending a later pause.
	RequestID string `json:"request_id,omitempty"`
	// Stage, if set, refuses the request unless the batch waits for the approval of that canary stage.
	Stage batch.Count `json:"stage,omitempty"`
	// NoApprove leaves paused whatever waits for the approval of a canary stage.
	NoApprove bool `json:"no_approve,omitempty"`
}

// A ResizeRequest changes a job's window.
type ResizeRequest struct {
	JID   string     `json:"jid"`
	Batch batch.Size `json:"batch"`
}

// A RetryRequest asks for a new job like one that has ended, on those of its minions that had certain outcomes.
type RetryRequest struct {
	JID string `json:"jid"`
	// Outcomes is only failed by default.
	Outcomes  []batch.Outcome `json:"outcomes,omitempty"`
	RequestID string          `json:"request_id,omitempty"`
	// Batch is a batch's window. By default it is the last that the first job had.
	Batch batch.Size `json:"batch,omitempty" blank:"refuse"`
	// Limit and Exclude narrow a batch's minions further, as those of a [batch.Spec] do.
	Limit   batch.Target `json:"limit,omitempty" blank:"refuse"`
	Exclude batch.Target `json:"exclude,omitempty" blank:"refuse"`
	// Overrides are never taken over from the first job.
	batch.Overrides
}

// A RetryPlanRequest asks what a retry would do, and runs nothing.
type RetryPlanRequest struct {
	RetryRequest
	Cursor string `json:"cursor,omitempty"`
}

// A RetryPlan has Spec and Batch for a batch, and Flow for a workflow.
type RetryPlan struct {
	// Spec has no target, since Batch lists the minions.
	Spec  *batch.Spec `json:"spec,omitempty"`
	Batch *PlanReply  `json:"batch,omitempty"`
	Flow  *FlowPlan   `json:"workflow,omitempty"`
}

// A Retry is a job that retries another, as it stands.
type Retry struct {
	JobOf
	Status batch.Status `json:"status"`
	Counts batch.Counts `json:"counts"`
}

// A PlanRequest asks how a batch would go, and runs nothing.
type PlanRequest struct {
	batch.Spec
	Cursor string `json:"cursor,omitempty"`
}

// A PlanReply is how a batch would go if every call succeeded. Its minions are paged, in order of id.
type PlanReply struct {
	Window int `json:"window"`
	// Stages are the cumulative sizes of the canary stages.
	Stages []int `json:"stages,omitempty"`
	// Stop is why nothing would start.
	Stop string `json:"stop,omitempty"`
	// Bindings are the policies and freezes that would bind the batch. The rounds do not allow for them.
	Bindings []Binding `json:"bindings,omitempty"`
	Page[PlannedMinion]
}

// A PlannedMinion is a target's place in a plan.
type PlannedMinion struct {
	ID   string `json:"id"`
	Up   bool   `json:"up"`
	Held bool   `json:"held,omitempty"`
	// Place in the order, Stage and Round count from 1, and are 0 if it would not run.
	// The minions of one round would run together if all calls took as long.
	Place int `json:"place,omitempty"`
	Stage int `json:"stage,omitempty"`
	Round int `json:"round,omitempty"`
}

// A PutRequest uploads one chunk of a file. An empty file has one, which is empty.
type PutRequest struct {
	File
	Chunk int `json:"chunk,omitempty"`
	// Data is in base64.
	Data string `json:"data"`
	// Piece takes the place of Chunk and Data. A piece of no length only asks what is missing.
	Piece *transfer.Piece `json:"piece,omitempty"`
}

// A PutReply answers a [PutRequest].
type PutReply struct {
	// Whole says that the master has the file already, and needs no more of it.
	Whole bool `json:"whole"`
	// MissingFrom and MissingTo answer that question with the first range of bytes that the master lacks, if any.
	MissingFrom int64 `json:"missing_from,omitempty"`
	MissingTo   int64 `json:"missing_to,omitempty"`
}

// An EventsRequest asks for a job's stored events.
type EventsRequest struct {
	JID string `json:"jid"`
	// Cursor is from an earlier reply. If it is empty, or from an earlier
	// leader, the events start from the first.
	Cursor string `json:"cursor,omitempty"`
}

// An EventsReply holds a job's events in order.
type EventsReply struct {
	Events []Event `json:"events"`
	Cursor string  `json:"cursor"`
	More   bool    `json:"more"`
}

// A FieldRequest asks for a chunk of a field that an event had to leave out.
type FieldRequest struct {
	JID   string `json:"jid"`
	ID    string `json:"id"`
	Field string `json:"field"`
	// Seq, if it is the event's, spares the master a search.
	Seq int `json:"seq,omitempty"`
	// Cursor is from the previous reply, and empty at first.
	Cursor string `json:"cursor,omitempty"`
	// Piece takes the place of Cursor, and is answered by a piece.
	Piece *transfer.Piece `json:"piece,omitempty"`
}

// A FieldReply is a chunk of a field's JSON.
type FieldReply struct {
	Data  []byte          `json:"data"`
	Next  string          `json:"next,omitempty"`
	Piece *transfer.Piece `json:"piece,omitempty"`
}
