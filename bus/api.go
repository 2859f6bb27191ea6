package bus

import "time"

// MaxRequest is the largest request that the API takes.
const MaxRequest = 512 << 10

// RequestIDHeader on a request makes it safe to resend for [ResendTime]: a request with the same verb, body and
// id changes nothing, and gets the first reply. The id is any text that its user gives no other request.
const (
	RequestIDHeader = "Brine-Request-Id"
	ResendTime      = 10 * time.Minute
)

// The API's verbs, each with its request and its reply.
const (
	VerbRun            = "run"             // batch.Spec: RunReply
	VerbPlan           = "plan"            // PlanRequest: PlanReply
	VerbMatch          = "match"           // MatchRequest: Page of string
	VerbFilePut        = "files.put"       // PutRequest: PutReply
	VerbJobList        = "jobs.list"       // ListRequest: Page of Record, newest first, without Minions
	VerbJobShow        = "jobs.show"       // JobRequest: Record
	VerbJobEvents      = "jobs.events"     // EventsRequest: EventsReply
	VerbJobField       = "jobs.field"      // FieldRequest: FieldReply
	VerbJobWhy         = "jobs.why"        // JobRequest: Why
	VerbJobCancel      = "jobs.cancel"     // CancelRequest: Record, without Minions
	VerbJobPause       = "jobs.pause"      // JobRequest: Record, without Minions
	VerbJobResume      = "jobs.resume"     // ResumeRequest: Record, without Minions
	VerbJobResize      = "jobs.resize"     // ResizeRequest: Record, without Minions
	VerbJobRetry       = "jobs.retry"      // RetryRequest: RunReply
	VerbJobPlanRetry   = "jobs.plan_retry" // RetryPlanRequest: RetryPlan
	VerbJobPriority    = "jobs.priority"   // PriorityRequest: Record, without Minions
	VerbJobCollect     = "jobs.collect"    // CollectRequest: CollectReply
	VerbQueueList      = "queue.list"      // PageRequest: QueueReply
	VerbQueueState     = "queue.state"     // empty: QueueState
	VerbQueueLocks     = "queue.locks"     // PageRequest: Page of LockState
	VerbQueueDrain     = "queue.drain"     // empty: QueueState
	VerbQueueUndrain   = "queue.undrain"   // empty: QueueState
	VerbFlowRun        = "flow.run"        // FlowRequest: RunReply
	VerbFlowApply      = "flow.apply"      // FlowRequest: RunReply
	VerbFlowRollback   = "flow.rollback"   // FlowRequest: RunReply
	VerbFlowDestroy    = "flow.destroy"    // FlowRequest: RunReply
	VerbFlowPlan       = "flow.plan"       // FlowPlanRequest: FlowPlan
	VerbFlowList       = "flow.list"       // PageRequest: Page of Flow
	VerbFlowShow       = "flow.show"       // NameRequest: Flow
	VerbFlowHistory    = "flow.history"    // NameRequest: Page of GoodApply, newest first
	VerbFlowProgress   = "flow.progress"   // JobRequest: Page of NamedStep, empty once the job has left memory
	VerbNodesRequest   = "nodes.request"   // LoanRequest: Loan
	VerbNodesShow      = "nodes.show"      // IDRequest: Loan
	VerbNodesRelease   = "nodes.release"   // ReleaseRequest: Loan
	VerbNodesList      = "nodes.list"      // empty: NodesReply
	VerbNodesProviders = "nodes.providers" // empty: ProvidersReply
	VerbUserAdd        = "users.add"       // UserRequest: User
	VerbUserList       = "users.list"      // PageRequest: Page of User
	VerbUserRemove     = "users.remove"    // NameRequest: User
	VerbUserEdit       = "users.edit"      // EditRequest: User
	VerbUserRotate     = "users.rotate"    // RotateRequest: User
	VerbUserDisable    = "users.disable"   // NameRequest: User
	VerbUserEnable     = "users.enable"    // NameRequest: User
	VerbUserToken      = "users.token"     // APITokenRequest: APIToken
	VerbUserRevoke     = "users.revoke"    // APITokenRevocation: empty
	VerbUserLink       = "users.link"      // empty: APIToken, which opens the dashboard once
	VerbMinionPin      = "minions.pin"     // PinRequest: PinReply
	VerbMinionPins     = "minions.pins"    // PinsRequest: CountReply
	VerbAudit          = "audit"           // AuditRequest: Page of AuditEntry
	VerbSiteAdd        = "sites.add"       // SiteRequest: Site
	VerbSiteList       = "sites.list"      // PageRequest: Page of Site
	VerbSiteRemove     = "sites.remove"    // NameRequest: Site
	VerbCAStart        = "ca.start"        // empty: Rotation
	VerbCAStatus       = "ca.status"       // PageRequest: Rotation
	VerbCAFinish       = "ca.finish"       // FinishRequest: Rotation
	VerbCALearnt       = "ca.learnt"       // LearntRequest: empty
	VerbKeyList        = "keys.list"       // KeysRequest: Page of Key
	VerbKeyAccept      = "keys.accept"     // KeysRequest: Page of the Keys changed
	VerbKeyReject      = "keys.reject"     // KeysRequest: Page of the Keys changed
	VerbKeyDelete      = "keys.delete"     // KeysRequest: Page of the Keys changed
	VerbKeyReplace     = "keys.replace"    // ReplaceRequest: Key
	VerbKeyToken       = "keys.token"      // TokenRequest: Token
	VerbKeyRevoke      = "keys.revoke"     // RevokeRequest: empty
	VerbMinionList     = "minions"         // MinionsRequest: Page of Minion
	VerbStatus         = "status"          // empty: Status
	VerbStanding       = "standing"        // empty: Standing, from every master
)

// The verbs of the catalog, and of what runs from it.
const (
	VerbCatalogApply       = "catalog.apply"        // CatalogRequest: CatalogReply
	VerbCatalogDelete      = "catalog.delete"       // DocumentName: CatalogReply
	VerbCatalogList        = "catalog.list"         // DocumentsRequest: Page of Document
	VerbCatalogShow        = "catalog.show"         // DocumentName: Document
	VerbCatalogHistory     = "catalog.history"      // DocumentName: Page of Document, newest first
	VerbFileGet            = "files.get"            // GetRequest: GetReply
	VerbRunbookList        = "runbooks.list"        // PageRequest: Page of Runbook
	VerbRunbookShow        = "runbooks.show"        // NameRequest: Runbook
	VerbRunbookRun         = "runbooks.run"         // RunbookRequest: RunReply
	VerbSecretSet          = "secrets.set"          // SecretRequest: Secret
	VerbSecretList         = "secrets.list"         // PageRequest: Page of Secret
	VerbSecretDelete       = "secrets.delete"       // SecretName: Secret
	VerbDataShow           = "data.show"            // IDRequest: MinionValues
	VerbScheduleList       = "schedules.list"       // PageRequest: Page of Schedule
	VerbSchedulePause      = "schedules.pause"      // NameRequest, with a glob: CountReply
	VerbScheduleResume     = "schedules.resume"     // NameRequest, with a glob: CountReply
	VerbScheduleFire       = "schedules.fire"       // FireRequest: RunReply
	VerbTriggerList        = "triggers.list"        // PageRequest: Page of Trigger
	VerbTriggerPause       = "triggers.pause"       // NameRequest, with a glob: CountReply
	VerbTriggerResume      = "triggers.resume"      // NameRequest, with a glob: CountReply
	VerbTriggerHook        = "triggers.hook"        // RunbookRequest, with the trigger's name: RunReply
	VerbNotifierList       = "notifiers.list"       // PageRequest: Page of Notifier
	VerbNotifierTest       = "notifiers.test"       // NameRequest: Delivery
	VerbNotifierDeliveries = "notifiers.deliveries" // DeliveriesRequest: Page of Delivery
	VerbNotifierRedeliver  = "notifiers.redeliver"  // IDRequest: Delivery
)

// The verbs that keep a fleet safe.
const (
	VerbCleanupList     = "cleanups.list"     // PageRequest: Page of Cleanup
	VerbCleanupRun      = "cleanups.run"      // CleanupRequest: RunReply
	VerbCleanupForget   = "cleanups.forget"   // ForgetRequest: SomeMinions
	VerbHoldAdd         = "holds.add"         // HoldRequest: HoldReply
	VerbHoldList        = "holds.list"        // PageRequest: Page of Hold
	VerbHoldRemove      = "holds.remove"      // TargetRequest: SomeMinions
	VerbFreezeAdd       = "freezes.add"       // FreezeRequest: Freeze
	VerbFreezeList      = "freezes.list"      // PageRequest: Page of Freeze
	VerbFreezeRemove    = "freezes.remove"    // NameRequest: Freeze
	VerbPolicyList      = "policies.list"     // PageRequest: Page of Policy
	VerbJobReview       = "jobs.review"       // ReviewRequest: Review
	VerbJobApprove      = "jobs.approve"      // ApprovalRequest: Record, without Minions
	VerbJobReject       = "jobs.reject"       // ApprovalRequest: Record, without Minions
	VerbScheduleReview  = "schedules.review"  // NameRequest: ScheduleReview
	VerbScheduleApprove = "schedules.approve" // ScheduleApprovalRequest: ScheduleReview
)

// An Error is the reply to a request that was not carried out.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// A Code is the stable name of an [Error].
type Code string

// The codes.
const (
	CodeInvalid     Code = "invalid"     // The request is malformed, or contradicts an earlier one.
	CodeForbidden   Code = "forbidden"   // The caller may not do this.
	CodeNoMatch     Code = "no_match"    // No minion or key matches.
	CodeNotFound    Code = "not_found"   // There is no such job or token.
	CodeTooLate     Code = "too_late"    // The job has already ended.
	CodeUnavailable Code = "unavailable" // Nothing was done; try again later.
	CodePreparing   Code = "preparing"   // The job's files are being stored; repeat the request.
	CodeUncertain   Code = "uncertain"   // It may or may not have been done; repeat it to find out.
	CodeInternal    Code = "internal"    // A fault in the master.
)

// A Page is as much of a list as fits in a reply.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the cursor for the next page, and empty on the last.
	Next    string   `json:"next,omitempty"`
	Notices []string `json:"notices,omitempty"`
}
