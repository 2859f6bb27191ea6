package bus

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/brine/brine/batch"
)

// An Event tells of something that the master has stored.
type Event struct {
	Tag string `json:"tag"`
	// ID stays the same when the event is sent again.
	ID string `json:"id"`
	// Seq counts a job's events from 1, so that a watcher can see a gap.
	// Output, probes, transfers and the presence ping are not stored, and have none.
	Seq  int             `json:"seq,omitempty"`
	Data json.RawMessage `json:"data"`
	// Truncated names the fields of Data that were too large and are left out.
	// [VerbJobField] fetches them.
	Truncated []string `json:"truncated,omitempty"`
	// Sizes has the length of each of those fields, unless the master is of the first release.
	Sizes map[string]int `json:"sizes,omitempty"`
}

// The topics of a job's events, and their data.
const (
	TopicNew       = "new"       // salt/job/<jid>/new: [NewData]
	TopicStart     = "start"     // salt/batch/<jid>/start: [BatchData]
	TopicOutcome   = "outcome"   // brine/job/<jid>/outcome: [OutcomeData]
	TopicReturn    = "ret"       // salt/job/<jid>/ret/<id>: [ReturnData]
	TopicCall      = "call"      // brine/job/<jid>/call/<id>: [CallData]
	TopicOutput    = "output"    // brine/job/<jid>/output/<id>: [OutputData]
	TopicProbe     = "probe"     // brine/job/<jid>/probe: [ProbeData]
	TopicTransfer  = "transfer"  // brine/job/<jid>/transfer: [TransferData]
	TopicNotice    = "notice"    // brine/job/<jid>/notice: [NoticeData]
	TopicResized   = "resized"   // brine/job/<jid>/resized: [ResizedData]
	TopicStopping  = "stopping"  // brine/job/<jid>/stopping, when a rule is broken: [StatusData]
	TopicCanceling = "canceling" // brine/job/<jid>/canceling: [StatusData]
	TopicPaused    = "paused"    // brine/job/<jid>/paused: [StatusData]
	TopicRunning   = "running"   // brine/job/<jid>/running, on leaving the queue: [StatusData]
	TopicQueued    = "queued"    // brine/job/<jid>/queued: [StatusData]
	TopicWaiting   = "waiting"   // brine/job/<jid>/waiting: [StatusData]
	TopicNodes     = "nodes"     // brine/job/<jid>/nodes, when a step has borrowed its targets: [NodesData]
	TopicPriority  = "priority"  // brine/job/<jid>/priority: [PriorityData]
	TopicApproved  = "approved"  // brine/job/<jid>/approved: [ApprovedData]
	// A workflow has new ([FlowNewData]), start, step and done ([FlowDoneData]) under brine/flow/<jid>/.
	TopicStep = "step" // [StepData]
	// TopicDone comes last, after brine/job/<jid>/success, error or canceled with a [StatusData].
	TopicDone = "done" // salt/batch/<jid>/done: [DoneData]
)

// Job returns the job that an event is about and its topic, or two empty strings.
func (e Event) Job() (jid, topic string) {
	parts := strings.SplitN(e.Tag, "/", 5)
	if len(parts) >= 4 && (parts[1] == "job" || parts[1] == "batch" || parts[1] == "flow") {
		return parts[2], parts[3]
	}
	return "", ""
}

// Stamped is part of every event's data.
type Stamped struct {
	Stamp Stamp `json:"_stamp"`
}

// NewData says that a job was accepted.
type NewData struct {
	JID        string       `json:"jid"`
	Target     batch.Target `json:"tgt"`
	TargetType string       `json:"tgt_type"`
	Fun        string       `json:"fun"`
	Arg        []any        `json:"arg"`
	User       string       `json:"user"`
	Minions    []string     `json:"minions"`
	Counts     batch.Counts `json:"counts"`
	Spec       batch.Spec   `json:"spec"`
	RetryOf    string       `json:"retry_of,omitempty"`
	Lineage
	// Notices are things that the user should know, such as minions that the target could not judge.
	Notices  []string       `json:"notices,omitempty"`
	Metadata map[string]any `json:"metadata"`
	Stamped
}

// BatchData says who takes part in a batch.
type BatchData struct {
	Available []string `json:"available_minions"`
	Down      []string `json:"down_minions"`
	// Window is the number of slots.
	Window   int            `json:"window,omitempty"`
	Counts   batch.Counts   `json:"counts"`
	Metadata map[string]any `json:"metadata"`
	Stamped
}

// OutcomeData says that minions are now running, or have ended without a return.
type OutcomeData struct {
	Minions []string      `json:"minions"`
	Outcome batch.Outcome `json:"outcome"`
	Stamped
}

// ReturnData is one minion's return.
type ReturnData struct {
	ID         string           `json:"id"`
	JID        string           `json:"jid"`
	Fun        string           `json:"fun"`
	FunArgs    []any            `json:"fun_args"`
	Return     json.RawMessage  `json:"return,omitempty"`
	Retcode    int              `json:"retcode"`
	Success    bool             `json:"success"`
	Changed    *bool            `json:"changed,omitempty"`
	Cut        []Cut            `json:"cut,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	Outcome    batch.Outcome    `json:"outcome"`
	// Late is set if the minion had been written off. It keeps that outcome.
	Late bool `json:"late,omitempty"`
	// Recovered is that of a [MinionRecord].
	Recovered bool           `json:"recovered,omitempty"`
	User      string         `json:"user"`
	Metadata  map[string]any `json:"metadata"`
	Stamped
}

// CallData says how one of a minion's several calls has ended.
type CallData struct {
	ID string `json:"id"`
	// Index counts from 0, within the calls or within those on failure.
	Index     int  `json:"index"`
	OnFailure bool `json:"on_failure,omitempty"`
	// Late is set if the call had been written off. It keeps that outcome.
	Late bool `json:"late,omitempty"`
	CallRecord
	Stamped
}

// OutputData is what a command has just written.
type OutputData struct {
	ID string `json:"id"`
	batch.Try
	Output
	Stamped
}

// ProbeData says which running minions are being asked how they stand, and which have answered.
// With run_on it names the target, though another minion is asked.
type ProbeData struct {
	// Answered have been heard since they were last asked. That was before any probe in Asked.
	Answered []string `json:"answered"`
	Asked    []string `json:"asked"`
	// Missed counts, for those of Asked that are silent, the probes that they have missed in a row.
	Missed map[string]int `json:"missed"`
	// Limit is the count at which a minion is timed out.
	Limit int `json:"limit"`
	Stamped
}

// TransferData adds up a batch's transfers that are under way: files to minions, and large returns from them.
type TransferData struct {
	Minions int   `json:"minions"`
	Moved   int64 `json:"moved"`
	Size    int64 `json:"size"`
	Stamped
}

// NoticeData tells people of a turn that a job has taken.
type NoticeData struct {
	Text string `json:"text"`
	// User is who has resumed the job, if that is the turn.
	User string `json:"user,omitempty"`
	Stamped
}

// ApprovedData says that a user has approved a job for a policy.
type ApprovedData struct {
	Approval
	Stamped
}

// ResizedData says that the window has changed.
type ResizedData struct {
	Batch batch.Size `json:"batch"`
	// Window is the number of slots, if the batch has started.
	Window int    `json:"window,omitempty"`
	User   string `json:"user,omitempty"`
	Stamped
}

// StatusData says that a job's status has changed.
type StatusData struct {
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	// Stage is the canary stage that waits for approval, counted from 1.
	Stage int `json:"stage,omitempty"`
	// Obstacle is what a job that begins to wait has in its way at that moment.
	Obstacle
	Stamped
}

// PriorityData says that a job's priority has changed.
type PriorityData struct {
	Priority int `json:"priority"`
	// Reason names who changed it, or says that the job has aged.
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	Stamped
}

// DoneData says how a batch ended.
type DoneData struct {
	BatchData
	// Done are all that returned in time, whatever their retcode.
	Done        []string `json:"done_minions"`
	Failed      []string `json:"failed_minions"`
	TimedOut    []string `json:"timedout_minions"`
	Interrupted []string `json:"interrupted_minions"`
	Skipped     []string `json:"skipped_minions"`
	Held        []string `json:"held_minions,omitempty"`
	// Cleanups and Changed are as in a [Record].
	Cleanups   SomeMinions      `json:"pending_cleanups,omitzero"`
	Changed    *int             `json:"changed,omitempty"`
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
}

// MinionData is the data of salt/auth and salt/minion/<id>/start.
type MinionData struct {
	ID string `json:"id"`
	// Act is what happened to a key: pend, accept, reject, denied or delete.
	Act         string `json:"act,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	Stamped
}

// A Stamp is a time as Salt writes it: in UTC, with microseconds and no zone.
type Stamp struct{ time.Time }

const stampLayout = `"2006-01-02T15:04:05.000000"`

// MarshalJSON implements [json.Marshaler].
func (s Stamp) MarshalJSON() ([]byte, error) { return s.UTC().AppendFormat(nil, stampLayout), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Stamp) UnmarshalJSON(data []byte) (err error) {
	s.Time, err = time.Parse(stampLayout, string(data))
	return err
}
