package bus

import "github.com/brine/brine/batch"

// A PriorityRequest changes the priority of an unfinished job.
type PriorityRequest struct {
	JID      string `json:"jid"`
	Priority *int   `json:"priority"`
}

// A PageRequest asks for a page of a list.
type PageRequest struct {
	Cursor string `json:"cursor,omitempty"`
}

// QueueState is how the queue stands as a whole.
type QueueState struct {
	// Drained says that new jobs are refused, by whose order and since when.
	Drained      bool   `json:"drained"`
	DrainedBy    string `json:"drained_by,omitempty"`
	DrainedSince Time   `json:"drained_since,omitzero"`
	// Counts has the number of unfinished jobs with each status.
	Counts map[batch.Status]int `json:"counts"`
}

// A QueueReply has the unfinished jobs: those that run, and then the others in the queue's order.
type QueueReply struct {
	QueueState
	Page[QueuedJob]
}

// A QueuedJob is an unfinished job's part in the queue.
type QueuedJob struct {
	// Place counts from 1 among the jobs that are queued or waiting, and is 0 for the others.
	Place    int          `json:"place"`
	JID      string       `json:"jid"`
	Priority int          `json:"priority"`
	Status   batch.Status `json:"status"`
	User     string       `json:"user"`
	// Fun has its functions, with commas between them.
	Fun   string       `json:"fun"`
	Locks []batch.Lock `json:"locks,omitempty"`
	// WaitsFor reads like "lock db", "a place" or "minion web1".
	WaitsFor string `json:"waits_for,omitempty"`
	Obstacle
}

// An Obstacle is a lock or a minion that a job cannot have yet, or a policy or a freeze that keeps it waiting.
type Obstacle struct {
	Lock   string `json:"lock,omitempty"`
	Minion string `json:"minion,omitempty"`
	Policy string `json:"policy,omitempty"`
	Freeze string `json:"freeze,omitempty"`
	// HeldBy has the first few of the jobs that hold it.
	HeldBy []JobOf `json:"held_by,omitempty"`
	// DueTo is a job that waits for it too, and may not be overtaken.
	DueTo JobOf `json:"due_to,omitzero"`
}

// JobOf names a job and its user.
type JobOf struct {
	JID  string `json:"jid"`
	User string `json:"user"`
}

// A LockState is a lock that some job holds or waits for.
type LockState struct {
	Name string `json:"name"`
	// Mode is "exclusive" or "shared" while it is held.
	Mode string `json:"mode,omitempty"`
	// Holders and Waiters are in the queue's order. Each is cut at 1,000, and the counts are whole.
	Holders     []JobOf `json:"holders"`
	Waiters     []JobOf `json:"waiters"`
	HolderCount int     `json:"holder_count"`
	WaiterCount int     `json:"waiter_count"`
}

// DrainData is the data of brine/queue/drained and brine/queue/undrained.
type DrainData struct {
	User string `json:"user"`
	Stamped
}
