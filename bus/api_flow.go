package bus

import (
	"fmt"
	"strings"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
)

// An Op is what a workflow job is for.
type Op string

// The ops. All but the first converge a named workflow.
const (
	OpRun      Op = "run"      // Run every step, and keep no state.
	OpApply    Op = "apply"    // To the definition that is given.
	OpRollback Op = "rollback" // To the last that succeeded.
	OpDestroy  Op = "destroy"  // To nothing.
)

// A FlowRequest asks for a workflow job: to run and apply with Workflow, and otherwise with Name.
type FlowRequest struct {
	Workflow *workflow.Workflow `json:"workflow,omitempty"`
	Inputs   map[string]any     `json:"inputs,omitempty"`
	Name     string             `json:"name,omitempty"`
	// SecretValues are for the steps that name them under secrets.
	SecretValues map[string]string `json:"secret_values,omitempty"`
	// IfCurrent refuses the request unless the name's current traversal has this jid or, with "none", there is none.
	IfCurrent string `json:"if_current,omitempty"`
	RequestID string `json:"request_id,omitempty"`
	// Limit and Exclude keep a run or an apply, with all its steps and undos, to the minions that they leave at
	// present. Each item is a whole compound target.
	Limit   batch.Target `json:"limit,omitempty" blank:"refuse"`
	Exclude batch.Target `json:"exclude,omitempty" blank:"refuse"`
	// CatchUp has an apply also run unchanged steps on the minions that have come to match since.
	CatchUp bool `json:"catch_up,omitempty"`
	// Adopt has an apply record that the minions have this version already, and run nothing.
	Adopt bool `json:"adopt,omitempty" blank:"refuse"`
	// Test shows what the operation would change. Its job is a run, which changes neither a minion nor the name.
	Test bool `json:"test,omitempty" blank:"refuse"`
	// To has a rollback go back to an apply of the history: the one with this jid, or "previous".
	To string `json:"to,omitempty" blank:"refuse"`
	// Overrides hold for every step.
	batch.Overrides
}

// SomeMinions are the first few of Count minions, in natural order.
type SomeMinions struct {
	Minions []string `json:"minions"`
	Count   int      `json:"count"`
}

// A FlowPlanRequest asks what a request would do, and runs nothing.
type FlowPlanRequest struct {
	FlowRequest
	// Op is apply by default.
	Op Op `json:"op,omitempty"`
}

// A FlowPlan is what a workflow job would do if every step passed.
type FlowPlan struct {
	// Current is the name's current traversal, if it has one.
	Current string        `json:"current,omitempty"`
	Steps   []PlannedStep `json:"steps"`
	Notices []string      `json:"notices,omitempty"`
	// Bindings are the policies and freezes that would bind some step.
	Bindings []Binding `json:"bindings,omitempty"`
}

// A PlannedStep is one step's part in a plan. That of a nested workflow is named like "web/restart".
type PlannedStep struct {
	Name string `json:"name"`
	// Action is "run", "keep", "undo", "adopt", or "depends" if an earlier step's return will decide.
	Action     string           `json:"action"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	// Minions are the first few of the Count on which it would run, if they can be known yet.
	Minions []string `json:"minions,omitempty"`
	Count   int      `json:"count,omitempty"`
	// Newcomers have come to match since the step passed, and it would not run on them.
	Newcomers SomeMinions `json:"newcomers,omitzero"`
}

// FlowInfo makes a job a workflow.
type FlowInfo struct {
	Op   Op     `json:"op"`
	Name string `json:"name,omitempty"`
}

// Lineage says where a job comes from, unless a user has submitted it.
type Lineage struct {
	// Parent and Step make it a step of a workflow.
	Parent string `json:"parent,omitempty"`
	Step   string `json:"step,omitempty"`
	// Cause makes it a job of the catalog. A step has its workflow's.
	Cause *Cause `json:"cause,omitempty"`
}

// StepPending is the status of a step that has not started.
const StepPending batch.Status = "pending"

// A StepRecord is how a step stands: pending, running, or as a job ends. It is a success if it has passed.
// An undo is named like "undo:migrate", and a rollback on failure "(rollback)".
type StepRecord struct {
	// JID is that of its job, if it has had one.
	JID        string           `json:"jid,omitempty"`
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	// Kept says that an earlier job has done its work.
	Kept   bool         `json:"kept,omitempty"`
	Counts batch.Counts `json:"counts,omitempty"`
	// Changed is that of its job's [Record].
	Changed *int `json:"changed,omitempty"`
	// Provider is the one that lent it its machines, if it borrowed them.
	Provider string `json:"provider,omitempty"`
	// Only the steps of a [Flow] have these two. Behind were targets of the step's version, and are not ok.
	// Newcomers have come to match since the step passed.
	Behind    SomeMinions `json:"behind,omitzero"`
	Newcomers SomeMinions `json:"newcomers,omitzero"`
}

// A NamedStep is a step in a list. That of a nested workflow is named like "web/restart".
type NamedStep struct {
	Name string `json:"name"`
	StepRecord
	// Stage, only in a workflow's progress, is that of its job's [Record].
	Stage int `json:"stage,omitempty"`
}

// FlowNewData says that a workflow job was accepted.
type FlowNewData struct {
	JID  string   `json:"jid"`
	User string   `json:"user"`
	Flow FlowInfo `json:"workflow"`
	Lineage
	// Spec has its priority, all the locks that it takes, and its limit and exclude.
	Spec  batch.Spec `json:"spec"`
	Steps []string   `json:"steps"`
	// Needs has those of each step that has any.
	Needs   map[string][]string `json:"needs,omitempty"`
	RetryOf string              `json:"retry_of,omitempty"`
	Notices []string            `json:"notices,omitempty"`
	Stamped
}

// StepData says that a step has started or ended.
type StepData struct {
	NamedStep
	Stamped
}

// FlowDoneData says how a workflow job ended.
type FlowDoneData struct {
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	// Counts adds up those of the steps.
	Counts batch.Counts `json:"counts"`
	// Unconfirmed are the minions that did not confirm a kill.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
	// Cleanups are as in a [Record].
	Cleanups SomeMinions `json:"pending_cleanups,omitzero"`
	Stamped
}

// A NameRequest names a workflow, or a user.
type NameRequest struct {
	Name string `json:"name"`
}

// A Flow is a named workflow.
type Flow struct {
	Name string `json:"name"`
	// Current is the jid of its current traversal, of which the next five tell.
	Current    string           `json:"current"`
	Op         Op               `json:"op"`
	User       string           `json:"user"`
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	// Good is the last traversal that succeeded.
	Good string `json:"good,omitempty"`
	// Inputs are those of the current traversal, and Steps what is on the machines. A list leaves both out.
	Inputs map[string]any        `json:"inputs,omitempty"`
	Steps  map[string]StepRecord `json:"steps,omitempty"`
}

// A GoodApply is an apply of a named workflow that has succeeded, and to which a rollback can go back.
type GoodApply struct {
	JID  string `json:"jid"`
	User string `json:"user"`
	// Ended is null for one that the first release has run.
	Ended Time `json:"ended"`
	// Version is the same for applies of the same definition and inputs.
	Version string         `json:"version"`
	Inputs  map[string]any `json:"inputs,omitempty"`
	// Current marks the one that a plain rollback goes back to.
	Current bool `json:"current,omitempty"`
}

func (r *Record) applyFlow(e Event) ([]string, error) {
	switch _, topic := e.Job(); topic {
	case TopicNew:
		return apply(e, func(d FlowNewData) []string {
			*r = Record{
				JID:      d.JID,
				Status:   batch.StatusQueued,
				User:     d.User,
				Priority: d.Spec.Priority,
				Received: Time(d.Stamp),
				Spec:     d.Spec,
				Notices:  d.Notices,
				RetryOf:  d.RetryOf,
				Flow:     &d.Flow,
				Lineage:  d.Lineage,
				Counts:   batch.Counts{},
				Steps:    map[string]StepRecord{},
			}
			for _, name := range d.Steps {
				r.Steps[name] = StepRecord{Status: StepPending}
			}
			return nil
		})
	case TopicStart:
		return apply(e, func(d Stamped) []string {
			r.Started = Time(d.Stamp)
			return nil
		})
	case TopicStep:
		return apply(e, func(d StepData) []string {
			if r.Steps != nil {
				d.ReasonCode = d.ReasonCode.Or(d.Reason)
				r.Steps[d.Name] = d.StepRecord
			}
			return nil
		})
	case TopicDone:
		return apply(e, func(d FlowDoneData) []string {
			r.Status = d.Status
			r.Reason = d.Reason
			r.ReasonCode = d.ReasonCode.Or(d.Reason)
			r.Counts = d.Counts
			r.Unconfirmed = d.Unconfirmed
			r.Cleanups = d.Cleanups
			r.Ended = Time(d.Stamp)
			return nil
		})
	}
	return nil, nil
}

// What returns a job's functions or, of a workflow, words like "flow apply shop".
func (r *Record) What() string {
	what := r.Spec.Funs()
	if r.Flow != nil {
		what = strings.TrimSpace(fmt.Sprintf("flow %s %s", r.Flow.Op, r.Flow.Name))
	}
	if r.Spec.Test {
		return "test of " + what
	}
	return what
}
