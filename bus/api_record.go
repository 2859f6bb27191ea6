package bus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brine/brine/batch"
)

// A Record is a job as it stands: the sum of its events.
type Record struct {
	JID        string           `json:"jid"`
	Status     batch.Status     `json:"status"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	User       string           `json:"user"`
	Priority   int              `json:"priority"`
	Received   Time             `json:"received"`
	Started    Time             `json:"started,omitzero"`
	Ended      Time             `json:"ended,omitzero"`
	Spec       batch.Spec       `json:"spec"`
	Notices    []string         `json:"notices,omitempty"`
	// RetryOf is the job of which this is a retry.
	RetryOf string `json:"retry_of,omitempty"`
	// Retries are the latest 20 retries of this job and of its retries, the oldest first. No event tells of them.
	Retries []Retry `json:"retries,omitempty"`
	Lineage
	// Flow, Steps and Unconfirmed are a workflow's, whose Spec has only its priority and locks.
	Flow        *FlowInfo             `json:"workflow,omitempty"`
	Steps       map[string]StepRecord `json:"steps,omitempty"`
	Unconfirmed []string              `json:"unconfirmed,omitempty"`
	// Seq is that of its last event.
	Seq int `json:"seq"`
	// Window is the number of slots, once the batch has started.
	Window int          `json:"window,omitempty"`
	Counts batch.Counts `json:"counts"`
	// Changed counts the minions on which a call has changed something or, in a test, would.
	// It is nil until a call has said whether it has.
	Changed *int `json:"changed,omitempty"`
	// Stage is the canary stage that waits for approval, counted from 1.
	Stage int `json:"stage,omitempty"`
	// Steered, only in the reply to a resume, names each canary stage that it has approved or left waiting.
	Steered []string `json:"steered,omitempty"`
	// Approvals are those that it was given for a policy.
	Approvals []Approval `json:"approvals,omitempty"`
	// Cleanups are the minions that it has left with pending cleanups, as of its end.
	Cleanups SomeMinions              `json:"pending_cleanups,omitzero"`
	Minions  map[string]*MinionRecord `json:"minions,omitempty"`
	// Truncated names the fields that were too large for a reply and are left out.
	Truncated []string `json:"truncated,omitempty"`
}

// A MinionRecord is one target's part in a job.
type MinionRecord struct {
	Outcome batch.Outcome `json:"outcome"`
	// Changed says whether any of its calls has changed something. It is nil if none can tell.
	Changed *bool `json:"changed,omitempty"`
	// Returned is nil unless the minion returned in time.
	*Returned
	Started Time `json:"started,omitzero"`
	Ended   Time `json:"ended,omitzero"`
	// Recovered says that it held its slot while no master led, so it may have finished long before Ended.
	Recovered bool `json:"recovered,omitempty"`
	// Late is a return that came after the minion was written off.
	Late *Returned `json:"late,omitempty"`
	// Calls and OnFailure are those that have ended, unless the batch has just one plain call.
	Calls     []CallRecord `json:"calls,omitempty"`
	OnFailure []CallRecord `json:"on_failure,omitempty"`
}

// A CallRecord is how one call went for one target.
type CallRecord struct {
	Name  string `json:"name,omitempty"`
	Fun   string `json:"fun"`
	RunOn string `json:"run_on,omitempty"`
	// Cleanup marks a cleanup. It is skipped if it is not owed.
	Cleanup bool `json:"cleanup,omitempty"`
	// Outcome is skipped if its onlyif, its unless or its if_changed said so, or if a test has left it out.
	Outcome batch.Outcome `json:"outcome"`
	// Attempts is how often the call itself was dispatched. The return is that of the last.
	Attempts int `json:"attempts"`
	*Returned
	Ended Time `json:"ended"`
}

// Returned is what a call gave.
type Returned struct {
	Retcode int             `json:"retcode"`
	Return  json.RawMessage `json:"return,omitempty"`
	// Changed is nil if the function cannot tell.
	Changed *bool `json:"changed,omitempty"`
	// Cut marks output that the minion did not keep whole.
	Cut []Cut `json:"cut,omitempty"`
	// Reason is set if the slot deadline has failed the call, which the return does not show.
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	// Truncated holds "return" if that was too large for a reply and is left out.
	Truncated []string `json:"truncated,omitempty"`
}

// Apply adds a job's next event to its record, and returns the minions whose
// part has changed. Events of unknown topics change nothing.
func (r *Record) Apply(e Event) (changed []string, err error) {
	defer func() { r.Seq = cmp.Or(e.Seq, r.Seq) }()
	if strings.HasPrefix(e.Tag, "brine/flow/") {
		return r.applyFlow(e)
	}
	switch _, topic := e.Job(); topic {
	case TopicNew:
		return apply(e, r.applyNew)
	case TopicStart:
		return apply(e, r.applyStart)
	case TopicOutcome:
		return apply(e, r.applyOutcome)
	case TopicReturn:
		return apply(e, r.applyReturn)
	case TopicCall:
		return apply(e, r.applyCall)
	case TopicResized:
		return apply(e, func(d ResizedData) []string {
			r.Window = d.Window
			return nil
		})
	case TopicNodes:
		return apply(e, func(d NodesData) []string {
			r.Minions = map[string]*MinionRecord{}
			r.Counts = batch.Counts{batch.Pending: len(d.Minions)}
			for _, id := range d.Minions {
				r.Minions[id] = &MinionRecord{Outcome: batch.Pending}
			}
			return nil
		})
	case TopicPriority:
		return apply(e, func(d PriorityData) []string {
			r.Priority = d.Priority
			return nil
		})
	case TopicApproved:
		return apply(e, func(d ApprovedData) []string {
			r.Approvals = append(r.Approvals, d.Approval)
			return nil
		})
	case TopicQueued, TopicWaiting, TopicRunning, TopicPaused, TopicStopping, TopicCanceling:
		return apply(e, func(d StatusData) []string {
			r.Status = d.Status
			r.Reason = d.Reason
			r.ReasonCode = d.ReasonCode.Or(d.Reason)
			r.Stage = d.Stage
			return nil
		})
	case TopicDone:
		return apply(e, func(d DoneData) []string {
			r.Status = d.Status
			r.Reason = d.Reason
			r.ReasonCode = d.ReasonCode.Or(d.Reason)
			r.Counts = d.Counts
			r.Cleanups = d.Cleanups
			r.Ended = Time(d.Stamp)
			return nil
		})
	}
	return nil, nil
}

func apply[Data any](e Event, change func(Data) []string) ([]string, error) {
	var data Data
	if err := Decode(e.Data, &data); err != nil {
		return nil, fmt.Errorf("event %s: %w", e.ID, err)
	}
	return change(data), nil
}

func (r *Record) applyNew(d NewData) []string {
	*r = Record{
		JID:      d.JID,
		Status:   batch.StatusQueued,
		User:     d.User,
		Priority: d.Spec.Priority,
		Received: Time(d.Stamp),
		Spec:     d.Spec,
		Notices:  d.Notices,
		RetryOf:  d.RetryOf,
		Lineage:  d.Lineage,
		Counts:   d.Counts,
		Minions:  make(map[string]*MinionRecord, len(d.Minions)),
	}
	for _, id := range d.Minions {
		r.Minions[id] = &MinionRecord{Outcome: batch.Pending}
	}
	return nil
}

func (r *Record) applyStart(d BatchData) []string {
	r.Started = Time(d.Stamp)
	r.Window = d.Window
	r.Counts = d.Counts
	if n := len(d.Available) + len(d.Down); len(r.Minions) != n { // A subset was taken.
		r.Minions = make(map[string]*MinionRecord, n)
		for _, id := range slices.Concat(d.Available, d.Down) {
			r.Minions[id] = &MinionRecord{Outcome: batch.Pending}
		}
	}
	return nil
}

func (r *Record) applyOutcome(d OutcomeData) (changed []string) {
	for _, id := range d.Minions {
		if r.move(id, d.Outcome, d.Stamp) {
			changed = append(changed, id)
		}
	}
	return changed
}

// returnedData is the part of [ReturnData] that differs between minions.
type returnedData struct {
	ID         string           `json:"id"`
	Return     json.RawMessage  `json:"return"`
	Retcode    int              `json:"retcode"`
	Changed    *bool            `json:"changed"`
	Cut        []Cut            `json:"cut"`
	Reason     string           `json:"reason"`
	ReasonCode batch.ReasonCode `json:"reason_code"`
	Outcome    batch.Outcome    `json:"outcome"`
	Late       bool             `json:"late"`
	Recovered  bool             `json:"recovered"`
	Stamped
}

func (r *Record) applyReturn(d returnedData) []string {
	returned := &Returned{Retcode: d.Retcode, Return: d.Return, Cut: d.Cut, Reason: d.Reason, ReasonCode: d.ReasonCode}
	returned.Changed = d.Changed
	returned.markTruncated()
	m := r.Minions[d.ID]
	if m == nil {
		return nil
	}
	r.countChange(m, returned)
	if d.Late {
		m.Late = returned
	} else if moved := r.move(d.ID, d.Outcome, d.Stamp); moved {
		m.Returned = returned
		m.Recovered = d.Recovered
	} else {
		m.Late = returned
	}
	return []string{d.ID}
}

// countChange notes what one of a minion's calls says that it has changed.
func (r *Record) countChange(m *MinionRecord, returned *Returned) {
	counted := m.Changed != nil && *m.Changed
	if returned == nil || returned.Changed == nil || counted {
		return
	}
	m.Changed = returned.Changed
	count := *cmp.Or(r.Changed, new(int))
	if *m.Changed {
		count++
	}
	r.Changed = &count
}

// markTruncated notes that the return was left out, if it was.
func (r *Returned) markTruncated() {
	if r != nil && r.Return == nil {
		r.Truncated = []string{"return"}
	}
}

func (r *Record) applyCall(d CallData) []string {
	m := r.Minions[d.ID]
	d.markTruncated()
	if m == nil {
		return nil
	}
	r.countChange(m, d.Returned)
	switch {
	case d.Late:
		m.Late = cmp.Or(m.Late, d.Returned)
	case d.OnFailure:
		m.OnFailure = append(m.OnFailure, d.CallRecord)
	default: // A restored master may tell of a call again.
		m.Calls = append(m.Calls[:min(d.Index, len(m.Calls))], d.CallRecord)
	}
	return []string{d.ID}
}

// move sets a minion's outcome, unless it already has a final one. It can, in
// the eyes of a watcher that saw more than a restored master remembers.
func (r *Record) move(id string, to batch.Outcome, at Stamp) bool {
	m := r.Minions[id]
	if m == nil || m.Outcome == to || m.Outcome != batch.Pending && m.Outcome != batch.Running {
		return false
	}
	if to == batch.Running {
		m.Started = Time(at)
	} else if m.Outcome == batch.Running {
		m.Ended = Time(at)
	}
	r.Counts.Move(m.Outcome, to)
	m.Outcome = to
	return true
}

// A Time is written in RFC 3339, in UTC and always with milliseconds, so that it sorts as text.
type Time struct{ time.Time }

// MarshalJSON implements [json.Marshaler].
func (t Time) MarshalJSON() ([]byte, error) {
	return t.UTC().AppendFormat(nil, `"2006-01-02T15:04:05.000Z"`), nil
}
