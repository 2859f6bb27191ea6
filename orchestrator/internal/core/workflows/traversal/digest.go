package traversal

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/workflow"
	"github.com/brine/brine/orchestrator/internal/wire"
)

// A step's version is the hash of the form below: these keys, in this order, each only if the step sets it.
// The hashes are stored, and a step whose hash changes runs again. So no key may be moved, renamed or removed.
// A new key goes at the end of its form, and changes only the steps that use it.

// A formValue is a field as the step's own JSON has it.
type formValue = json.RawMessage

type specForm struct {
	Target     formValue `json:"tgt,omitempty"`
	TargetType formValue `json:"tgt_type,omitempty"`
	Delimiter  formValue `json:"delimiter,omitempty"`
	Limit      formValue `json:"limit,omitempty"`
	Exclude    formValue `json:"exclude,omitempty"`
	callForm
	Calls            []callForm    `json:"calls,omitempty"`
	OnFailure        []callForm    `json:"on_failure,omitempty"`
	SlotDeadline     formValue     `json:"slot_deadline,omitempty"`
	Files            formValue     `json:"files,omitempty"`
	Returners        formValue     `json:"ret,omitempty"`
	Secrets          formValue     `json:"secrets,omitempty"`
	SecretValues     formValue     `json:"secret_values,omitempty"`
	Stream           formValue     `json:"stream,omitempty"`
	Batch            formValue     `json:"batch,omitempty"`
	BatchMode        formValue     `json:"batch_mode,omitempty"`
	BatchDelay       formValue     `json:"batch_delay,omitempty"`
	BatchOptional    formValue     `json:"batch_optional,omitempty"`
	Subset           formValue     `json:"subset,omitempty"`
	Order            formValue     `json:"order,omitempty"`
	MaxPer           formValue     `json:"max_per,omitempty"`
	GroupBy          formValue     `json:"group_by,omitempty"`
	Canary           formValue     `json:"canary,omitempty"`
	Approve          formValue     `json:"approve,omitempty"`
	MaxFailures      formValue     `json:"max_failures,omitempty"`
	MaxDown          formValue     `json:"max_down,omitempty"`
	HoldFailed       formValue     `json:"hold_failed,omitempty"`
	WaitForDown      formValue     `json:"wait_for_down,omitempty"`
	Priority         formValue     `json:"priority,omitempty"`
	Locks            formValue     `json:"locks,omitempty"`
	Exclusive        formValue     `json:"exclusive,omitempty"`
	NotBefore        formValue     `json:"not_before,omitempty"`
	NotAfter         formValue     `json:"not_after,omitempty"`
	PingTimeout      formValue     `json:"batch_presence_ping_timeout,omitempty"`
	Timeout          formValue     `json:"timeout,omitempty"`
	GatherJobTimeout formValue     `json:"gather_job_timeout,omitempty"`
	SafeLimit        formValue     `json:"batch_safe_limit,omitempty"`
	SafeSize         formValue     `json:"batch_safe_size,omitempty"`
	Executors        formValue     `json:"module_executors,omitempty"`
	ExecutorOpts     *executorForm `json:"executor_opts,omitempty"`
	Metadata         formValue     `json:"metadata,omitempty"`
	RequestID        formValue     `json:"request_id,omitempty"`
	StoredSecrets    formValue     `json:"stored_secrets,omitempty"`
	TemplateInputs   formValue     `json:"template_inputs,omitempty"`
	Test             formValue     `json:"test,omitempty"`
	IncludeHeld      formValue     `json:"include_held,omitempty"`
	BreakGlass       formValue     `json:"break_glass,omitempty"`
	CanaryCover      formValue     `json:"canary_cover,omitempty"`
}

type callForm struct {
	Fun       formValue  `json:"fun,omitempty"`
	Arg       formValue  `json:"arg,omitempty"`
	Kwarg     formValue  `json:"kwarg,omitempty"`
	Words     formValue  `json:"words,omitempty"`
	Name      formValue  `json:"name,omitempty"`
	OnlyIf    formValue  `json:"onlyif,omitempty"`
	Unless    formValue  `json:"unless,omitempty"`
	Deadline  formValue  `json:"deadline,omitempty"`
	RunOn     formValue  `json:"run_on,omitempty"`
	Until     *untilForm `json:"until,omitempty"`
	IfChanged formValue  `json:"if_changed,omitempty"`
	EnvFrom   formValue  `json:"env_from,omitempty"`
	Cleanup   *callForm  `json:"cleanup,omitempty"`
}

type untilForm struct {
	Timeout  formValue `json:"timeout,omitempty"`
	Interval formValue `json:"interval,omitempty"`
	Stable   formValue `json:"stable,omitempty"`
}

type executorForm struct {
	SplayTime formValue `json:"splaytime,omitempty"`
	SudoUser  formValue `json:"sudo_user,omitempty"`
}

type stepForm struct {
	specForm
	Priority   formValue     `json:"priority,omitempty"`
	Needs      formValue     `json:"needs,omitempty"`
	Undo       *specForm     `json:"undo,omitempty"`
	Nodes      *nodesForm    `json:"nodes,omitempty"`
	Hold       formValue     `json:"hold,omitempty"`
	Workflow   formValue     `json:"workflow,omitempty"`
	Definition *workflowForm `json:"definition,omitempty"`
	With       formValue     `json:"with,omitempty"`
}

type nodesForm struct {
	Label            formValue `json:"label,omitempty"`
	Count            formValue `json:"count,omitempty"`
	Labels           formValue `json:"labels,omitempty"`
	Provider         formValue `json:"provider,omitempty"`
	Priority         formValue `json:"priority,omitempty"`
	RelativePriority formValue `json:"relative_priority,omitempty"`
	Reuse            formValue `json:"reuse,omitempty"`
	Wait             formValue `json:"wait,omitempty"`
}

type workflowForm struct {
	Name              formValue            `json:"name,omitempty"`
	Inputs            formValue            `json:"inputs,omitempty"`
	Priority          formValue            `json:"priority,omitempty"`
	Locks             formValue            `json:"locks,omitempty"`
	RollbackOnFailure formValue            `json:"rollback_on_failure,omitempty"`
	Steps             map[string]*stepForm `json:"steps"`
}

// digestOf names a resolved step by all that bears on what it does to a machine.
// That leaves out when it runs, what it needs, and how it is undone. A nested workflow's own steps count whole.
func digestOf(s workflow.Step) string {
	s.Queueing = batch.Queueing{}
	s.Priority = nil
	s.Needs = nil
	s.Undo = nil
	s.Workflow = ""
	s.Hold = false
	if s.Nodes != nil {
		s.Nodes = &batch.Nodes{Labels: s.Nodes.Wanted(), Provider: s.Nodes.Provider}
	}
	return digest(formOf(s))
}

// targetDigestOf names whom a resolved step is for.
func targetDigestOf(s workflow.Step) string {
	return digest(formOf(workflow.Step{Spec: batch.Spec{
		Target:     s.Target,
		TargetType: cmp.Or(s.TargetType, "glob"),
		Delimiter:  s.Delimiter,
		Limit:      s.Limit,
		Exclude:    s.Exclude,
	}}))
}

func formOf(s workflow.Step) (form stepForm) {
	if err := json.Unmarshal(wire.Encode(s), &form); err != nil {
		panic(fmt.Sprintf("a step does not fit its form: %v", err))
	}
	return form
}

func digest(v any) string {
	sum := sha256.Sum256(wire.Encode(v))
	return hex.EncodeToString(sum[:12])
}
