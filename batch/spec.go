package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	maxMetadataBytes = 16 << 10 // Every event repeats it.
	maxNameLength    = 200
	// Below this, a dispatch could expire on its way to a healthy minion.
	shortestGather = Duration(100 * time.Millisecond)
)

// A Call is one function with its arguments.
type Call struct {
	Fun   string         `json:"fun"`
	Arg   []any          `json:"arg,omitempty"`
	Kwarg map[string]any `json:"kwarg,omitempty"`
	// Words are arguments as typed, in place of Arg and Kwarg.
	// The function's parameters decide what they mean.
	Words []string `json:"words,omitempty"`
}

// Shown returns the arguments as Salt's events have them: in one list, the keywords last.
func (c Call) Shown() []any {
	shown := append([]any{}, c.Arg...)
	for _, word := range c.Words {
		shown = append(shown, word)
	}
	if len(c.Kwarg) > 0 {
		shown = append(shown, c.Kwarg)
	}
	return shown
}

// A Spec describes a batch. A zero field takes its default.
type Spec struct {
	Target     Target `json:"tgt"`
	TargetType string `json:"tgt_type,omitempty"`
	Delimiter  string `json:"delimiter,omitempty"`
	Call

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
	// Deadline is how long the call may run before the minion kills it.
	Deadline Duration `json:"deadline,omitempty"`
	Tuning

	// Metadata is carried by the batch's events.
	Metadata map[string]any `json:"metadata,omitempty"`
	// RequestID makes a request safe to repeat: one user's same id gives the same job.
	RequestID string `json:"request_id,omitempty"`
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
}

// faults gathers what is wrong, so that all of it can be fixed in one go.
type faults []error

func (f *faults) check(ok bool, format string, args ...any) {
	if !ok {
		*f = append(*f, fmt.Errorf(format, args...))
	}
}

func (f *faults) checkSize(field string, s Size) {
	_, _, err := s.parse()
	f.check(s == "" || err == nil, "%s: %w", field, err)
}

// Validate returns every fault of the spec, one a line. The target's syntax
// is left to package target, which needs the master's nodegroups.
func (s Spec) Validate() error {
	var f faults
	f.check(strings.TrimSpace(s.Target.String()) != "", "tgt: the target is empty; name some minions, or write '*' for all")
	f.check(len(s.Target) <= 1 || s.TargetType == "list" || s.TargetType == "compound",
		"tgt: only a list or compound target may be a list; add tgt_type: list")
	f.check(s.Fun != "", "fun: no function is named; give one, such as test.ping")
	f.check(len(s.Fun) <= maxNameLength && !strings.ContainsFunc(s.Fun, notInName),
		"fun: %.80q is not a function's name; for a shell command use cmd.run, with the command as its argument", s.Fun)
	f.check(len(s.Words) == 0 || len(s.Arg)+len(s.Kwarg) == 0, "words: they stand in place of arg and kwarg; give one or the other")
	f.checkSize("batch", s.Batch)
	f.check(s.BatchMode == "" || s.BatchMode == "sliding" || s.BatchMode == "waves",
		"batch_mode: %.40q is unknown; write sliding or waves", s.BatchMode)
	grain, byGrain := strings.CutPrefix(s.Order, "grain:")
	f.check(s.Order == "" || s.Order == "id" || s.Order == "random" || byGrain && grain != "",
		"order: %.40q is unknown; write id, random or grain:NAME", s.Order)
	f.check(s.Subset >= 0 && s.BatchDelay >= 0 && s.Deadline >= 0, "subset, batch_delay and deadline cannot be negative; leave them out")
	f.check(len(s.RequestID) <= maxNameLength, "request_id: longer than %d bytes; shorten it", maxNameLength)
	metadata, err := json.Marshal(s.Metadata)
	f.check(err == nil && len(metadata) <= maxMetadataBytes, "metadata: it must be JSON of at most %d KiB; shorten it", maxMetadataBytes>>10)
	return errors.Join(append(f, s.Tuning.Validate())...)
}

func notInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
}

// Validate returns every fault, one a line.
func (t Tuning) Validate() error {
	var f faults
	f.check(t.PingTimeout >= 0 && t.Timeout >= 0 && t.SafeLimit >= 0,
		"timeout, batch_presence_ping_timeout and batch_safe_limit cannot be negative; leave them out")
	f.check(t.GatherJobTimeout == 0 || t.GatherJobTimeout >= shortestGather,
		"gather_job_timeout: %s is too short for any minion to answer; write at least %s", t.GatherJobTimeout, shortestGather)
	f.checkSize("batch_safe_size", t.SafeSize)
	return errors.Join(f...)
}
