package bus

import "github.com/brine/brine/batch"

// A Provider is a source of machines, in a master's config. With Launchers it makes and
// deletes them, and otherwise it lends minions that are enrolled.
type Provider struct {
	Name string `json:"name"`
	// Launchers is a compound target of the minions that run its labels' commands.
	Launchers string `json:"launchers,omitempty"`
	// MaxNodes is the most machines that it has or, without launchers, lends at once.
	MaxNodes batch.Count `json:"max_nodes,omitempty"`
	// MaxConcurrency is the most requests for which it makes machines at once. Nil is no limit, and 0 pauses it.
	MaxConcurrency *int             `json:"max_concurrency,omitempty"`
	Labels         map[string]Label `json:"labels"`
}

// A Label is a kind of machine that a provider has: by Target, or by Create and Delete.
type Label struct {
	// Target is a compound target.
	Target string `json:"tgt,omitempty"`
	// Create and Delete are shell commands. Delete must succeed for a machine that is half made, or is not there.
	Create string `json:"create,omitempty"`
	Delete string `json:"delete,omitempty"`
	// LaunchTimeout bounds each of them, and the wait for the machine to join; ten minutes by default.
	LaunchTimeout batch.Duration `json:"launch_timeout,omitempty"`
	// MinReady is how many are kept ready and unused.
	MinReady int `json:"min_ready,omitempty"`
	// Cores and RAM, in MiB, are only counted.
	Cores int `json:"cores,omitempty"`
	RAM   int `json:"ram,omitempty"`
}

// A LoanRequest asks for machines for its user.
type LoanRequest struct {
	batch.Nodes
	// Expiry is how long after its fulfilment the loan ends by itself; four hours by default.
	Expiry    batch.Duration `json:"expiry,omitempty"`
	RequestID string         `json:"request_id,omitempty"`
}

// An IDRequest names a node request.
type IDRequest struct {
	ID string `json:"id"`
}

// A ReleaseRequest ends a loan or a request, by its id or that of one of its nodes.
type ReleaseRequest struct {
	ID string `json:"id"`
	// Forget is for a node that cannot be deleted: the master gives it up.
	Forget bool `json:"forget,omitempty"`
}

// A LoanState is where a node request stands.
type LoanState string

// The states. The last three are final.
const (
	LoanRequested LoanState = "requested" // No provider has taken it on.
	LoanPending   LoanState = "pending"   // One is making its machines.
	LoanFulfilled LoanState = "fulfilled"
	LoanFailed    LoanState = "failed"
	LoanCanceled  LoanState = "canceled" // It was released before it was fulfilled.
	LoanReleased  LoanState = "released"
)

// Waiting reports whether the request is neither fulfilled nor over.
func (s LoanState) Waiting() bool { return s == LoanRequested || s == LoanPending }

// A Loan is a node request, and what has come of it. That of a step has the jid of the step's job for its id.
type Loan struct {
	ID       string    `json:"id"`
	State    LoanState `json:"state"`
	Provider string    `json:"provider"`
	Nodes    []string  `json:"nodes"`
	// DeclinedBy has launchers, named like "cloud/launcher1" or "rack-a/master", and Reasons the reason of each.
	DeclinedBy []string          `json:"declined_by"`
	Reasons    map[string]string `json:"reasons,omitempty"`
	// Reason is why it has failed or ended.
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	Requestor  string           `json:"requestor"`
	Request    batch.Nodes      `json:"request"`
	Lineage
	Requested Time `json:"requested"`
	// Completed is when it was fulfilled, failed or was canceled.
	Completed Time `json:"completed,omitzero"`
	Expires   Time `json:"expires,omitzero"`
}

// LoanData is the data of brine/nodes/<id>/fulfilled and failed.
type LoanData struct {
	Loan
	Stamped
}

// NodesData says which machines a step has borrowed.
type NodesData struct {
	Minions  []string `json:"minions"`
	Provider string   `json:"provider"`
	Stamped
}

// A NodeState is where a machine stands.
type NodeState string

// The states. One that a provider has made goes through them in order, but may skip to deleting.
const (
	NodeCreating NodeState = "creating"
	NodeJoining  NodeState = "joining" // Its create has succeeded, and its minion is awaited.
	NodeReady    NodeState = "ready"
	NodeLent     NodeState = "lent"
	NodeDeleting NodeState = "deleting"
	NodeDeleted  NodeState = "deleted" // Only its key is left.
)

// A Node is a machine that a provider has made, or lends.
type Node struct {
	ID       string    `json:"id"`
	State    NodeState `json:"state"`
	Provider string    `json:"provider"`
	Label    string    `json:"label"`
	// Holder is the request that has it, if one does.
	Holder string `json:"holder,omitempty"`
	// Reason is why it is being deleted, or why that has not worked.
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	Since      Time             `json:"since"`
}

// A NodesReply has the requests that wait or are fulfilled, in the order in which they are served.
// The last requests that ended follow.
type NodesReply struct {
	Requests []Loan   `json:"requests"`
	Nodes    []Node   `json:"nodes"`
	Notices  []string `json:"notices,omitempty"`
}

// A ProvidersReply has the providers, and the figures of their requests.
type ProvidersReply struct {
	Providers []ProviderState `json:"providers"`
	Requests  []LoanFigure    `json:"requests"`
}

// ProviderState is how a provider stands.
type ProviderState struct {
	Name string `json:"name"`
	// Kind is "static" or "dynamic".
	Kind   string   `json:"kind"`
	Labels []string `json:"labels"`
	// Launchers are those that are online.
	Launchers []string `json:"launchers"`
	Paused    bool     `json:"paused"`
	MaxNodes  int      `json:"max_nodes,omitempty"`
	// Usage is of all machines that the provider has made or, if it is static, that it lends.
	// Users has what is lent to each user who has ever borrowed.
	Usage
	Users map[string]Usage `json:"users"`
}

// Usage adds machines up. RAM is in MiB.
type Usage struct {
	Instances int `json:"instances"`
	Cores     int `json:"cores"`
	RAM       int `json:"ram"`
}

// A LoanFigure counts the requests for a label that wait now or, by the state in which they were completed, all so far.
// Its provider is empty for those that none has taken on.
type LoanFigure struct {
	State    LoanState `json:"state"`
	Label    string    `json:"label"`
	Provider string    `json:"provider"`
	Count    int       `json:"count"`
	// Wait is the sum of their waits.
	Wait batch.Duration `json:"wait"`
}
