package batch

import "strings"

// A ReasonCode goes with every reason in a record or an event. Programs decide by the code, which never changes
// its meaning. The reason is for people, and its words may change. A later release may add codes.
type ReasonCode string

// A Reason is a reason's code and its words.
type Reason struct {
	Code ReasonCode
	Text string
}

// Why a job waits.
const (
	ReasonWaitingForCapacity ReasonCode = "waiting_for_capacity"
	ReasonWaitingForJob      ReasonCode = "waiting_for_job"
	ReasonWaitingForLocks    ReasonCode = "waiting_for_locks"
	ReasonWaitingForNodes    ReasonCode = "waiting_for_nodes"
	ReasonWaitingForTime     ReasonCode = "waiting_for_time"

	ReasonWaitingForApproval ReasonCode = "waiting_for_approval"
	ReasonWaitingForFreeze   ReasonCode = "waiting_for_freeze"
	ReasonWaitingForGate     ReasonCode = "waiting_for_gate"
	ReasonWaitingForHold     ReasonCode = "waiting_for_hold"
	ReasonWaitingForRoom     ReasonCode = "waiting_for_room"
	ReasonWaitingForWindow   ReasonCode = "waiting_for_window"
)

// Why a job is paused.
const (
	ReasonPaused        ReasonCode = "paused"
	ReasonNeedsApproval ReasonCode = "needs_approval"
	ReasonHoldFailed    ReasonCode = "hold_failed"
	ReasonRestored      ReasonCode = "restored"
)

// Why a job or a step has stopped or ended. A job that was stopped ends with the code of its stop.
const (
	ReasonAllOK    ReasonCode = "all_ok"
	ReasonNotAllOK ReasonCode = "not_all_ok"

	ReasonCanceled   ReasonCode = "canceled"
	ReasonKilled     ReasonCode = "killed"
	ReasonSuperseded ReasonCode = "superseded"
	ReasonForbidden  ReasonCode = "forbidden"
	ReasonRejected   ReasonCode = "rejected"

	ReasonCanaryFailed    ReasonCode = "canary_failed"
	ReasonMaxFailures     ReasonCode = "max_failures"
	ReasonMaxDown         ReasonCode = "max_down"
	ReasonTimeoutsInARow  ReasonCode = "timeouts_in_a_row"
	ReasonRunOnDown       ReasonCode = "run_on_down"
	ReasonNotAfter        ReasonCode = "not_after"
	ReasonNoNodes         ReasonCode = "no_nodes"
	ReasonInternalError   ReasonCode = "internal_error"
	ReasonStepFailed      ReasonCode = "step_failed"
	ReasonOtherStepFailed ReasonCode = "other_step_failed"
	ReasonNeedFailed      ReasonCode = "need_failed"
	ReasonNoMatch         ReasonCode = "no_match"
	ReasonNoMinionsLeft   ReasonCode = "no_minions_left"
	ReasonNotTested       ReasonCode = "not_tested" // A test has left the step out.
	ReasonAdopted         ReasonCode = "adopted"
	ReasonCannotStart     ReasonCode = "cannot_start"
	ReasonOutage          ReasonCode = "outage"
)

// ReasonBreaker is why a trigger has stopped that has fired too often.
const ReasonBreaker ReasonCode = "breaker"

// Why a schedule has missed a time. It may also be [ReasonPaused], [ReasonSuperseded], [ReasonNoMatch] or
// [ReasonCannotStart].
const (
	ReasonStartWithin ReasonCode = "start_within"
	ReasonOverlap     ReasonCode = "overlap"
)

// Why a cleanup is pending. It may also be [ReasonKilled] or [ReasonInternalError].
const (
	ReasonCallFailed    ReasonCode = "call_failed"
	ReasonCleanupFailed ReasonCode = "cleanup_failed"
	ReasonReturnedLate  ReasonCode = "returned_late"
)

// Why a minion takes no slot. These go with the reason that a user has given.
const (
	ReasonHeld   ReasonCode = "held"
	ReasonFrozen ReasonCode = "frozen"
)

// Why a call has failed, or a job has a new priority.
const (
	ReasonSlotDeadline ReasonCode = "slot_deadline"
	ReasonPrioritySet  ReasonCode = "priority_set"
	ReasonAged         ReasonCode = "aged"
)

// Why a step stands as it does on the machines, or what a plan would do with it.
const (
	ReasonNew              ReasonCode = "new"
	ReasonChanged          ReasonCode = "changed"
	ReasonTargetChanged    ReasonCode = "target_changed"
	ReasonUnchanged        ReasonCode = "unchanged"
	ReasonNotYetSuccessful ReasonCode = "not_yet_successful"
	ReasonOnlyWithinLimit  ReasonCode = "only_within_limit"
	ReasonEarlierVersion   ReasonCode = "earlier_version"
	ReasonBehind           ReasonCode = "behind"
	ReasonNewlyMatched     ReasonCode = "newly_matched"
	ReasonMachinesNeeded   ReasonCode = "machines_needed"
	ReasonAwaitsReturn     ReasonCode = "awaits_return"
	ReasonReplaced         ReasonCode = "replaced"
	ReasonRemoved          ReasonCode = "removed"
)

// Why a node request has ended, or a node is being deleted.
const (
	ReasonAllDeclined     ReasonCode = "all_declined"
	ReasonWaitExpired     ReasonCode = "wait_expired"
	ReasonLoanExpired     ReasonCode = "loan_expired"
	ReasonReleased        ReasonCode = "released"
	ReasonStepEnded       ReasonCode = "step_ended"
	ReasonStepStopped     ReasonCode = "step_stopped"
	ReasonRoomNeeded      ReasonCode = "room_needed"
	ReasonNotNeeded       ReasonCode = "not_needed"
	ReasonProviderRemoved ReasonCode = "provider_removed"
	ReasonCreateFailed    ReasonCode = "create_failed"
	ReasonCreateUnsure    ReasonCode = "create_unsure"
	ReasonDidNotJoin      ReasonCode = "did_not_join"
	ReasonDisconnected    ReasonCode = "disconnected"
	ReasonDeleteFailed    ReasonCode = "delete_failed"
)

// Why no master leads.
const (
	ReasonStarting    ReasonCode = "starting"
	ReasonElecting    ReasonCode = "electing"
	ReasonNoQuorum    ReasonCode = "no_quorum"
	ReasonMasterFault ReasonCode = "master_fault"
)

// ReasonUnspecified goes with a reason that has no other code, as most from the first release have not.
const ReasonUnspecified ReasonCode = "unspecified"

// firstReleaseReasons are how the first release began the reasons that a part of Brine decides by.
var firstReleaseReasons = []Reason{
	{ReasonInternalError, "internal error"},
	{ReasonKilled, "killed by "},
	{ReasonCanceled, "canceled by "},
	{ReasonPaused, "paused by "},
	{ReasonNeedsApproval, "paused for approval"},
	{ReasonNoMatch, "no minion matches "},
}

// Or returns the code or, if there is none, the code of a reason that the first release has stored or sent.
// This is the only place that reads a reason's words, and those words are released.
func (c ReasonCode) Or(reason string) ReasonCode {
	if c != "" || reason == "" {
		return c
	}
	// A workflow tells of its first failure before it tells of its stop, and so may a step that has not started.
	for part := range strings.SplitSeq(strings.TrimPrefix(reason, "not started: "), "); ") {
		for _, known := range firstReleaseReasons {
			if strings.HasPrefix(part, known.Text) {
				return known.Code
			}
		}
	}
	if strings.HasPrefix(reason, "step ") && strings.Contains(reason, " failed (no minion matches ") {
		return ReasonNoMatch
	}
	return ReasonUnspecified
}
