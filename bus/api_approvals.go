package bus

import (
	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// A ReviewRequest asks what an approval of a job would be for.
type ReviewRequest struct {
	JID    string `json:"jid"`
	Cursor string `json:"cursor,omitempty"`
}

// A Review is all that an approval of a job binds, and what the job still lacks.
type Review struct {
	JID string `json:"jid"`
	// Digest is the SHA-256 of Work and the targets.
	Digest string `json:"digest"`
	Work   Work   `json:"work"`
	// Page has the targets, and the minions that make calls for them, in natural order.
	Page[string]
	Needs     []ApprovalNeed `json:"needs"`
	Approvals []Approval     `json:"approvals"`
}

// Work is what a job would do.
type Work struct {
	User string `json:"user"`
	Lineage
	// Spec and Window are a batch's. The window is as the job has it now.
	Spec   *batch.Spec `json:"spec,omitempty"`
	Window batch.Size  `json:"window,omitempty"`
	// Files are what the calls' sources stand for. A workflow's are in its steps.
	Files map[string]File `json:"files,omitempty"`
	// The rest is a workflow's. Undos are those that earlier applies have left, any of which it may run.
	Flow       *FlowInfo          `json:"workflow,omitempty"`
	Definition *workflow.Workflow `json:"definition,omitempty"`
	Inputs     map[string]any     `json:"inputs,omitempty"`
	Undos      []batch.Spec       `json:"undos,omitempty"`
	// Rollback is what it returns to if a step fails.
	Rollback    *Work `json:"rollback,omitempty"`
	IncludeHeld bool  `json:"include_held,omitempty"`
}

// An ApprovalNeed is what one policy demands of a job.
type ApprovalNeed struct {
	Policy string `json:"policy"`
	Count  int    `json:"count"`
	// From has globs of users. If it is empty, any admin may approve.
	From []string `json:"from,omitempty"`
	// Given has the users whose approvals count.
	Given []string `json:"given"`
}

// An Approval is one user's consent.
type Approval struct {
	User    string `json:"user"`
	Time    Time   `json:"time"`
	Comment string `json:"comment,omitempty"`
	Digest  string `json:"digest"`
}

// An ApprovalRequest approves or rejects a job.
type ApprovalRequest struct {
	JID     string `json:"jid"`
	Comment string `json:"comment,omitempty"`
	// Digest, if set, refuses the request unless it is that of the job's review.
	Digest string `json:"digest,omitempty" blank:"refuse"`
}

// A ScheduleReview is all that an approval of a schedule binds.
type ScheduleReview struct {
	// Digest changes with each new version of the schedule or of its runbook.
	Digest    string     `json:"digest"`
	Schedule  Document   `json:"schedule"`
	Runbook   Document   `json:"runbook"`
	Approvals []Approval `json:"approvals"`
}

// A ScheduleApprovalRequest approves every job of a schedule, until the schedule or its runbook changes.
type ScheduleApprovalRequest struct {
	Name    string `json:"name"`
	Comment string `json:"comment,omitempty"`
	// Digest is as in an [ApprovalRequest].
	Digest string `json:"digest,omitempty" blank:"refuse"`
}
