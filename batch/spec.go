package batch

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A Spec describes a batch. A zero field takes its default.
type Spec struct {
	Target     Target `json:"tgt"`
	TargetType string `json:"tgt_type,omitempty"`
	Delimiter  string `json:"delimiter,omitempty"`
	// Limit and Exclude narrow the target. Each item is a whole compound target.
	// A minion must match every limit, and no exclude.
	Limit   Target `json:"limit,omitempty" blank:"refuse"`
	Exclude Target `json:"exclude,omitempty" blank:"refuse"`

	// Call is the batch's one call. Beside Calls it has only a Deadline, for those that have none.
	Call
	// Calls run in order, all in one slot, until one fails.
	Calls []Call `json:"calls,omitempty"`
	// OnFailure then runs in the same way. If the minion is out of reach, only its calls with RunOn do.
	OnFailure []Call `json:"on_failure,omitempty"`
	// SlotDeadline is the longest that one minion's calls may take together, but for cleanups and on failure.
	SlotDeadline Duration `json:"slot_deadline,omitempty"`
	// Files has the SHA-256 of each file that was uploaded for the calls, by name.
	Files map[string]string `json:"files,omitempty"`
	// Returners are programs on the minion that also get each call's return.
	Returners []string `json:"ret,omitempty"`
	// Secrets names variables of the calls' commands.
	// Their values come in SecretValues, which the master takes out of the spec at once.
	Secrets      []string          `json:"secrets,omitempty"`
	SecretValues map[string]string `json:"secret_values,omitempty"`
	// StoredSecrets names more such variables, whose values the master keeps.
	StoredSecrets []string `json:"stored_secrets,omitempty"`
	// TemplateInputs is what a template sees as inputs. A file's or a workflow's inputs are added to it.
	TemplateInputs map[string]any `json:"template_inputs,omitempty"`
	// Test changes nothing. A function that can tell says what it would change, and the others are skipped.
	Test bool `json:"test,omitempty" blank:"refuse"`
	// Stream has commands' output sent as it is written.
	Stream bool `json:"stream,omitempty"`

	// Batch is the window: how many minions may run at once.
	Batch Size `json:"batch,omitempty"`
	// BatchMode is "sliding", or "waves" to refill only an empty window.
	BatchMode string `json:"batch_mode,omitempty"`
	// BatchDelay is how long a freed slot rests.
	BatchDelay Duration `json:"batch_delay,omitempty"`
	// BatchOptional lets the master's threshold do without the window.
	BatchOptional bool `json:"batch_optional,omitempty"`
	// Subset runs only so many of the minions that are up, the first in Order.
	Subset Count `json:"subset,omitempty"`
	// Order is "id", "random" or "grain:NAME".
	Order string `json:"order,omitempty"`
	// MaxPer is the most slots for one value of each named grain.
	MaxPer map[string]Count `json:"max_per,omitempty" blank:"refuse"`
	// GroupBy names a grain, each value of which is finished before the next begins.
	GroupBy string `json:"group_by,omitempty" blank:"refuse"`
	Rules
	Queueing
	Overrides
	Tuning

	// Metadata is carried by the batch's events.
	Metadata map[string]any `json:"metadata,omitempty"`
	// RequestID makes a request safe to repeat: one user's same id gives the same job.
	RequestID string `json:"request_id,omitempty"`
}

// Rules say when a batch may go on.
type Rules struct {
	// Canary has cumulative stages, each of which must wholly succeed before more minions start.
	Canary []Size `json:"canary,omitempty" blank:"refuse"`
	// CanaryCover names grains. A stage before those of Canary has a few minions, with every value of each grain.
	CanaryCover []string `json:"canary_cover,omitempty" blank:"refuse"`
	// Approve pauses the batch after each stage.
	Approve bool `json:"approve,omitempty" blank:"refuse"`
	// MaxFailures is how many targets may fail, time out or be interrupted before nothing more starts.
	MaxFailures Limit `json:"max_failures,omitempty"`
	// MaxDown is how many targets may be down before nothing more starts.
	MaxDown Limit `json:"max_down,omitempty"`
	// HoldFailed lets such failures keep their slots until the batch is resumed.
	HoldFailed bool `json:"hold_failed,omitempty" blank:"refuse"`
	// WaitForDown keeps the batch open for so long, once only targets that are down are left.
	WaitForDown Duration `json:"wait_for_down,omitempty"`
}

// Tuning holds the fields of a spec whose defaults the master's config sets.
type Tuning struct {
	// PingTimeout is the longest wait for the presence ping.
	PingTimeout Duration `json:"batch_presence_ping_timeout,omitempty"`
	// Timeout is the wait before a running call is probed. It is not a deadline.
	Timeout Duration `json:"timeout,omitempty"`
	// GatherJobTimeout is the silence after which a probed minion is timed out.
	GatherJobTimeout Duration `json:"gather_job_timeout,omitempty"`
	// SafeLimit is the number of targets from which a batch with no window gets SafeSize.
	SafeLimit Count `json:"batch_safe_limit,omitempty"`
	SafeSize  Size  `json:"batch_safe_size,omitempty"`
	// Executors say how calls are made, in the order in which they are offered them.
	Executors    []string     `json:"module_executors,omitempty"`
	ExecutorOpts ExecutorOpts `json:"executor_opts,omitzero"`
}

// The executors.
const (
	DirectCall = "direct_call" // The minion's own function.
	SaltCall   = "salt_call"   // Salt's, through salt-call.
	Sudo       = "sudo"        // Commands run through sudo.
	Splay      = "splay"       // A minion waits in its slot, for a time that its id decides.
)

// ExecutorOpts are the executors' settings.
type ExecutorOpts struct {
	// SplayTime is the longest wait; five minutes by default.
	SplayTime Duration `json:"splaytime,omitempty"`
	// SudoUser is whom commands run as; root by default.
	SudoUser string `json:"sudo_user,omitempty"`
}

// MainCalls returns Calls, or the one call.
func (s Spec) MainCalls() []Call {
	if len(s.Calls) > 0 {
		return s.Calls
	}
	return []Call{s.Call}
}

// Funs returns the functions of the main calls, with commas between them.
func (s Spec) Funs() string {
	var funs []string
	for _, call := range s.MainCalls() {
		funs = append(funs, call.Fun)
	}
	return strings.Join(funs, ",")
}

// Append adds a call after the others.
func (s *Spec) Append(call Call) {
	if len(s.Calls) == 0 && s.Fun != "" {
		s.Calls = []Call{s.Call}
		s.Call = Call{Deadline: s.Deadline}
	}
	s.Calls = append(s.Calls, call)
}

// AllCalls yields the main calls, then their cleanups from the last, and then the calls on failure.
// Each comes with its path in the spec, such as "calls[2].".
func (s Spec) AllCalls() iter.Seq2[string, Call] {
	path := func(i int) string {
		if len(s.Calls) == 0 {
			return ""
		}
		return fmt.Sprintf("calls[%d].", i)
	}
	return func(yield func(string, Call) bool) {
		main := s.MainCalls()
		for i, call := range main {
			if !yield(path(i), call) {
				return
			}
		}
		for i, call := range slices.Backward(main) {
			if call.Cleanup != nil && !yield(path(i)+cleanupPath, *call.Cleanup) {
				return
			}
		}
		for i, call := range s.OnFailure {
			if !yield(fmt.Sprintf("on_failure[%d].", i), call) {
				return
			}
		}
	}
}

// Narrowing describes each limit and exclude, for people. A long one is cut short.
func (s Spec) Narrowing() (phrases []string) {
	for _, limit := range s.Limit {
		phrases = append(phrases, fmt.Sprintf("limited to %.200q", limit))
	}
	for _, exclude := range s.Exclude {
		phrases = append(phrases, fmt.Sprintf("excluding %.200q", exclude))
	}
	return phrases
}
