package bus

import (
	"encoding/json"

	"github.com/brine/brine/batch"
)

// MaxRequest is the largest request that the API takes.
const MaxRequest = 512 << 10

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
	VerbJobCancel      = "jobs.cancel"     // CancelRequest: Record, without Minions
	VerbJobPause       = "jobs.pause"      // JobRequest: Record, without Minions
	VerbJobResume      = "jobs.resume"     // ResumeRequest: Record, without Minions
	VerbJobResize      = "jobs.resize"     // ResizeRequest: Record, without Minions
	VerbJobRetry       = "jobs.retry"      // RetryRequest: RunReply
	VerbJobPriority    = "jobs.priority"   // PriorityRequest: Record, without Minions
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
	VerbFlowProgress   = "flow.progress"   // JobRequest: Page of NamedStep, empty once the job has left memory
	VerbNodesRequest   = "nodes.request"   // LoanRequest: Loan
	VerbNodesShow      = "nodes.show"      // IDRequest: Loan
	VerbNodesRelease   = "nodes.release"   // ReleaseRequest: Loan
	VerbNodesList      = "nodes.list"      // empty: NodesReply
	VerbNodesProviders = "nodes.providers" // empty: ProvidersReply
	VerbUserAdd        = "users.add"       // UserRequest: User
	VerbUserList       = "users.list"      // PageRequest: Page of User
	VerbUserRemove     = "users.remove"    // NameRequest: User
	VerbUserToken      = "users.token"     // APITokenRequest: APIToken
	VerbUserRevoke     = "users.revoke"    // APITokenRevocation: empty
	VerbUserLink       = "users.link"      // empty: APIToken, which opens the dashboard once
	VerbMinionPin      = "minions.pin"     // PinRequest: PinReply
	VerbAudit          = "audit"           // AuditRequest: Page of AuditEntry
	VerbKeyList        = "keys.list"       // KeysRequest: Page of Key
	VerbKeyAccept      = "keys.accept"     // KeysRequest: Page of the Keys changed
	VerbKeyReject      = "keys.reject"     // KeysRequest: Page of the Keys changed
	VerbKeyDelete      = "keys.delete"     // KeysRequest: Page of the Keys changed
	VerbKeyToken       = "keys.token"      // TokenRequest: Token
	VerbKeyRevoke      = "keys.revoke"     // RevokeRequest: empty
	VerbMinionList     = "minions"         // MinionsRequest: Page of Minion
	VerbStatus         = "status"          // empty: Status
	VerbStanding       = "standing"        // empty: Standing, from every master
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

// A RunReply says that a job is stored.
type RunReply struct {
	JID     string   `json:"jid"`
	Minions []string `json:"minions"`
	Count   int      `json:"count"`
	Notices []string `json:"notices,omitempty"`
	// Truncated holds "minions" if the list was too long. The job's first event has it.
	Truncated []string `json:"truncated,omitempty"`
}

// A Page is as much of a list as fits in a reply.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is the cursor for the next page, and empty on the last.
	Next    string   `json:"next,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// A MatchRequest asks which accepted minions a target names.
type MatchRequest struct {
	Target     batch.Target `json:"tgt"`
	TargetType string       `json:"tgt_type,omitempty"`
	Delimiter  string       `json:"delimiter,omitempty"`
	Cursor     string       `json:"cursor,omitempty"`
	// Limit and Exclude narrow the target, as those of a [batch.Spec] do.
	Limit   batch.Target `json:"limit,omitempty" blank:"refuse"`
	Exclude batch.Target `json:"exclude,omitempty" blank:"refuse"`
}

// A ListRequest asks for jobs.
type ListRequest struct {
	// Limit is the most that a page holds; 100 by default.
	Limit int `json:"limit,omitempty"`
	// After leaves out that job and all older ones, and Unfinished all that have ended.
	After      string `json:"after,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
	// Status leaves only jobs that have one of these.
	Status []batch.Status `json:"status,omitempty"`
	// User, Fun and Minion are globs, which the job's user, one of its calls and one of its targets must match.
	User   string `json:"user,omitempty"`
	Fun    string `json:"fun,omitempty"`
	Minion string `json:"minion,omitempty"`
	// NewerThan and OlderThan bound the time since a job was received.
	NewerThan batch.Duration `json:"newer_than,omitempty"`
	OlderThan batch.Duration `json:"older_than,omitempty"`
	// Cursor is a jid, and leaves out that job and all newer ones. With a filter, a page may be empty and not the last.
	Cursor string `json:"cursor,omitempty"`
}

// A JobRequest names a job.
type JobRequest struct {
	JID string `json:"jid"`
}

// A CancelRequest lets no more of a job's minions start.
type CancelRequest struct {
	JID string `json:"jid"`
	// Kill also ends the calls that run, and lets no more calls start.
	Kill bool `json:"kill,omitempty"`
}

// A ResumeRequest carries a job on.
type ResumeRequest struct {
	JID string `json:"jid"`
	// RequestID keeps a repeat from also ending a later pause.
	RequestID string `json:"request_id,omitempty"`
}

// A ResizeRequest changes a job's window.
type ResizeRequest struct {
	JID   string     `json:"jid"`
	Batch batch.Size `json:"batch"`
}

// A RetryRequest asks for a new job like one that has ended, on those of its minions that had certain outcomes.
type RetryRequest struct {
	JID string `json:"jid"`
	// Outcomes is only failed by default.
	Outcomes  []batch.Outcome `json:"outcomes,omitempty"`
	RequestID string          `json:"request_id,omitempty"`
}

// A PlanRequest asks how a batch would go, and runs nothing.
type PlanRequest struct {
	batch.Spec
	Cursor string `json:"cursor,omitempty"`
}

// A PlanReply is how a batch would go if every call succeeded. Its minions are paged, in order of id.
type PlanReply struct {
	Window int `json:"window"`
	// Stages are the cumulative sizes of the canary stages.
	Stages []int `json:"stages,omitempty"`
	// Stop is why nothing would start.
	Stop string `json:"stop,omitempty"`
	Page[PlannedMinion]
}

// A PlannedMinion is a target's place in a plan.
type PlannedMinion struct {
	ID string `json:"id"`
	Up bool   `json:"up"`
	// Place in the order, Stage and Round count from 1, and are 0 if it would not run.
	// The minions of one round would run together if all calls took as long.
	Place int `json:"place,omitempty"`
	Stage int `json:"stage,omitempty"`
	Round int `json:"round,omitempty"`
}

// A PutRequest uploads one chunk of a file. An empty file has one, which is empty.
type PutRequest struct {
	File
	Chunk int `json:"chunk,omitempty"`
	// Data is in base64.
	Data string `json:"data"`
}

// A PutReply answers a [PutRequest].
type PutReply struct {
	// Whole says that the master has the file already, and needs no more of it.
	Whole bool `json:"whole"`
}

// An EventsRequest asks for a job's stored events.
type EventsRequest struct {
	JID string `json:"jid"`
	// Cursor is from an earlier reply. If it is empty, or from an earlier
	// leader, the events start from the first.
	Cursor string `json:"cursor,omitempty"`
}

// An EventsReply holds a job's events in order.
type EventsReply struct {
	Events []Event `json:"events"`
	Cursor string  `json:"cursor"`
	More   bool    `json:"more"`
}

// A FieldRequest asks for a chunk of a field that an event had to leave out.
type FieldRequest struct {
	JID   string `json:"jid"`
	ID    string `json:"id"`
	Field string `json:"field"`
	// Seq, if it is the event's, spares the master a search.
	Seq int `json:"seq,omitempty"`
	// Cursor is from the previous reply, and empty at first.
	Cursor string `json:"cursor,omitempty"`
}

// A FieldReply is a chunk of a field's JSON.
type FieldReply struct {
	Data []byte `json:"data"`
	Next string `json:"next,omitempty"`
}

// A KeyState is what the master thinks of a minion's key.
type KeyState string

// The states of a key.
const (
	KeyPending  KeyState = "pending"
	KeyAccepted KeyState = "accepted"
	KeyRejected KeyState = "rejected"
	KeyDenied   KeyState = "denied" // Another key has its id.
	KeyDeleted  KeyState = "deleted"
)

// A Key is a minion's public key.
type Key struct {
	ID          string   `json:"id"`
	State       KeyState `json:"state"`
	Fingerprint string   `json:"fingerprint"`
	Since       Time     `json:"since"`
}

// A KeysRequest chooses keys. To change any, it must have Match.
type KeysRequest struct {
	// Match is a glob of ids.
	Match       string   `json:"match,omitempty"`
	Fingerprint string   `json:"fingerprint,omitempty"`
	State       KeyState `json:"state,omitempty"`
	Cursor      string   `json:"cursor,omitempty"`
}

// A TokenRequest asks for a join token. By default it is good for one hour and one minion.
type TokenRequest struct {
	TTL  batch.Duration `json:"ttl,omitempty"`
	Uses batch.Count    `json:"uses,omitempty"`
}

// A Token lets minions join without an operator accepting each.
type Token struct {
	// Token is a secret, a dot, and the fingerprint of the master's CA.
	Token   string `json:"token"`
	Expires Time   `json:"expires"`
	Uses    int    `json:"uses"`
}

// A RevokeRequest ends a token before its time.
type RevokeRequest struct {
	Token string `json:"token"`
}

// A MinionsRequest asks about accepted minions; with no target, about all.
type MinionsRequest struct {
	MatchRequest
	Grains bool `json:"grains,omitempty"`
}

// A Minion is an accepted minion.
type Minion struct {
	ID      string `json:"id"`
	Up      bool   `json:"up"`
	Release string `json:"release,omitempty"`
	// Conflict is set while several agents are connected with its key, as clones are.
	Conflict bool `json:"conflict,omitempty"`
	// ConfigFault says why it runs on its last good config. It is empty while the minion is down.
	ConfigFault string `json:"config_fault,omitempty"`
	// Grains are those that count: its claims, less the trusted ones, and what is pinned.
	Grains json.RawMessage `json:"grains,omitempty"`
	// Pinned names the pinned ones.
	Pinned []string `json:"pinned,omitempty"`
}

// Standing is how the masters stand, as one of them sees it.
type Standing struct {
	// Leader is the name of the master that decides. If there is none, Reason says why.
	Leader  string   `json:"leader"`
	Reason  string   `json:"reason,omitempty"`
	Masters []Master `json:"masters"`
}

// A Master is one that is running, or has been heard of.
type Master struct {
	Name      string   `json:"name"`
	Up        bool     `json:"up"`
	Addresses []string `json:"addresses"`
	// URL is where it serves the dashboard and salt-api, if it does.
	URL string `json:"url,omitempty"`
	// Fault is why it cannot lead, if it has found that it cannot.
	Fault string `json:"fault,omitempty"`
}

// Status is how the masters and the fleet stand, as the leader sees it.
type Status struct {
	Standing
	Release string `json:"release"`
	// Fingerprint is that of the masters' CA, for a minion's --master-fingerprint.
	Fingerprint string `json:"fingerprint"`
	MinionsUp   int    `json:"minions_up"`
	MinionsDown int    `json:"minions_down"`
	KeysPending int    `json:"keys_pending"`
	JobsRunning int    `json:"jobs_running"`
	// JobsWaiting are those that are queued, waiting or paused.
	JobsWaiting int `json:"jobs_waiting"`
	// Refusing is why new jobs are refused, if they are.
	Refusing string `json:"refusing,omitempty"`
}
