package bus

import (
	"fmt"
	"time"

	"github.com/brine/brine/batch"
)

// A Cleanup is one that is pending: its call has run for a minion, and it has not.
type Cleanup struct {
	Minion string `json:"minion"`
	// Name is the cleanup's own, or else the name or the function of its call.
	Name  string `json:"name"`
	Fun   string `json:"fun"`
	RunOn string `json:"run_on,omitempty"`
	// JID is the job that has last left it pending, and User that job's.
	JID  string `json:"jid"`
	User string `json:"user"`
	// Since is when it was first owed.
	Since      Time             `json:"since"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
}

// A CleanupRequest asks for a job that pays the pending cleanups of some minions.
type CleanupRequest struct {
	// Target is a compound target, as in all the requests of this file.
	Target string `json:"tgt"`
	// Checks are commands that must first succeed on the minion. Each is repeated for up to CheckTimeout.
	Checks       []string       `json:"checks,omitempty" blank:"refuse"`
	CheckTimeout batch.Duration `json:"check_timeout,omitempty"`
	Batch        batch.Size     `json:"batch,omitempty"`
	batch.Overrides
	RequestID string `json:"request_id,omitempty"`
}

// A TargetRequest names some minions.
type TargetRequest struct {
	Target string `json:"tgt"`
}

// A ForgetRequest drops the pending cleanups of some minions, and runs nothing.
type ForgetRequest struct {
	Target string `json:"tgt"`
	Reason string `json:"reason"`
}

// A Restriction is what holds and freezes have in common.
type Restriction struct {
	Reason string `json:"reason"`
	// ReasonCode is "held" or "frozen", since the reason is its user's own words.
	ReasonCode batch.ReasonCode `json:"reason_code"`
	User       string           `json:"user"`
	Since      Time             `json:"since"`
	// Until is zero if it lasts until it is removed.
	Until Time `json:"until,omitzero"`
}

// String says who has made it, why, and until when.
func (r Restriction) String() string {
	text := fmt.Sprintf("by %s (%s)", r.User, r.Reason)
	if !r.Until.IsZero() {
		text += " until " + r.Until.UTC().Format(time.RFC3339)
	}
	return text
}

// A Hold keeps a minion out of all jobs that can change anything.
type Hold struct {
	Minion string `json:"minion"`
	Restriction
}

// A HoldRequest holds the minions that match now.
type HoldRequest struct {
	Target string         `json:"tgt"`
	Reason string         `json:"reason"`
	For    batch.Duration `json:"for,omitempty"`
}

// A HoldReply names the minions that are now held.
type HoldReply struct {
	SomeMinions
	Notices []string `json:"notices,omitempty"`
}

// A Freeze keeps the minions that match from taking a slot in any job that can change anything.
type Freeze struct {
	Name   string `json:"name"`
	Target string `json:"tgt"`
	Restriction
}

// A FreezeRequest adds a freeze. With no target it is for all minions.
type FreezeRequest struct {
	Name   string         `json:"name"`
	Target string         `json:"tgt,omitempty" blank:"refuse"`
	Reason string         `json:"reason"`
	For    batch.Duration `json:"for,omitempty"`
}

// A Policy is how a policy of the catalog stands.
type Policy struct {
	Name string `json:"name"`
	// Minions counts those that it is for, and Unavailable those of them that are in a slot, owe a cleanup or are down.
	Minions     int `json:"minions"`
	Unavailable int `json:"unavailable"`
	// Full names the first few limits that have no room, like "total" or "rack=7".
	Full []string `json:"full,omitempty"`
	// Opens is when its next window does, if it has windows and none is open.
	Opens Time `json:"opens,omitzero"`
	// Gate is its gate's last check, if this leader has made one.
	Gate *GateCheck `json:"gate,omitempty"`
	// Rules say in words what it demands.
	Rules []string `json:"rules"`
}

// A GateCheck is how a gate's call has ended.
type GateCheck struct {
	Time    Time          `json:"time"`
	Outcome batch.Outcome `json:"outcome"`
	// Output is the start of its return.
	Output string `json:"output,omitempty"`
}

// A Binding is a policy or a freeze that would bind a job.
type Binding struct {
	// Kind is "policy" or "freeze".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Minions counts those of the job that it is for.
	Minions int `json:"minions"`
	// Rules say in words what it demands.
	Rules []string `json:"rules"`
}
