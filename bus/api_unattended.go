package bus

import (
	"time"

	"github.com/brine/brine/batch"
)

// A Cause says which document of the catalog has made a job.
type Cause struct {
	// Kind is "runbook" if a user has run the runbook, and otherwise "schedule" or "trigger".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// At is when a schedule was due. It is zero if a user has fired the schedule.
	At Time `json:"at,omitzero"`
	// Event is what a trigger has fired for, such as "minion.booted".
	Event string `json:"event,omitempty"`
	// Runbook and Version say what the job was planned from.
	Runbook string `json:"runbook,omitempty"`
	Version int    `json:"version,omitempty"`
	// Chain has the causes of the jobs that have led to a trigger's job, the oldest first. Only those have a JID.
	Chain []Cause `json:"chain,omitempty"`
	JID   string  `json:"jid,omitempty"`
}

func (c Cause) String() string { return c.Kind + " " + c.Name }

// A Schedule is how a schedule stands.
type Schedule struct {
	Name    string `json:"name"`
	Runbook string `json:"runbook"`
	// Timing is its cron expression and zone, or its interval, for people.
	Timing string `json:"timing"`
	Paused bool   `json:"paused"`
	// Reason says who or what has paused it.
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	// Next is in the schedule's zone. It is zero while the schedule is paused.
	Next time.Time `json:"next,omitzero"`
	// Fired and Missed count its due times so far.
	Fired  int `json:"fired"`
	Missed int `json:"missed"`
	// Recent says what has become of the latest due times, the oldest first.
	Recent []DueTime `json:"recent"`
}

// A DueTime is a time at which a schedule was due, and what became of it.
type DueTime struct {
	At Time `json:"at"`
	// JID is its job, and Status is set once that job has ended.
	JID    string       `json:"jid,omitempty"`
	Status batch.Status `json:"status,omitempty"`
	// Missed counts the times in a row, from At to Until, that did not run for one reason.
	// A miss has a job only if that job was canceled before it started.
	Missed     int              `json:"missed,omitempty"`
	Until      Time             `json:"until,omitzero"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
}

// MissData is the data of brine/schedule/<name>/missed.
type MissData struct {
	Schedule string `json:"schedule"`
	DueTime
	Stamped
}

// A CountReply says how many schedules or triggers have matched.
type CountReply struct {
	Count int `json:"count"`
}

// A FireRequest runs a schedule's runbook now.
type FireRequest struct {
	Name      string `json:"name"`
	RequestID string `json:"request_id,omitempty"`
}

// A Trigger is how a trigger stands.
type Trigger struct {
	Name    string   `json:"name"`
	When    []string `json:"when"`
	Runbook string   `json:"runbook"`
	// A trigger that is Paused ignores events. One that is Stopped gathers them until it is resumed.
	Paused     bool             `json:"paused"`
	Stopped    bool             `json:"stopped"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	// StoppedFor are the minions whose events it ignores, since its breaker has tripped for them.
	StoppedFor SomeMinions `json:"stopped_for,omitzero"`
	// Gathered counts the minions, or the ended jobs, that wait for a job of it.
	Gathered int    `json:"gathered"`
	Fired    int    `json:"fired"`
	LastJID  string `json:"last_jid,omitempty"`
	// Ignored counts the events that were meant for it and started nothing, and LastIgnored says why for the latest.
	Ignored     int    `json:"ignored"`
	LastIgnored string `json:"last_ignored,omitempty"`
}

// A Notifier is how a notifier stands.
type Notifier struct {
	Name   string   `json:"name"`
	When   []string `json:"when"`
	Format string   `json:"format"`
	// Waiting is its backlog. Delivered and Dropped count the notifications so far.
	Waiting   int `json:"waiting"`
	Delivered int `json:"delivered"`
	Dropped   int `json:"dropped"`
	// LastError is set if the latest attempt has failed.
	LastError string `json:"last_error,omitempty"`
}

// A DeliveriesRequest asks for a notifier's backlog and its latest other deliveries, the oldest first.
type DeliveriesRequest struct {
	Name   string `json:"name"`
	Cursor string `json:"cursor,omitempty"`
}

// A Delivery is one notification on its way to one notifier's receiver.
type Delivery struct {
	// ID is the webhook-id of every attempt.
	ID       string `json:"id"`
	Notifier string `json:"notifier"`
	// State is "waiting", "delivered" or "dropped".
	State        string       `json:"state"`
	Attempts     int          `json:"attempts"`
	LastError    string       `json:"last_error,omitempty"`
	Notification Notification `json:"notification"`
}

// A Notification is the body of a webhook.
type Notification struct {
	// Type is one of those that a notifier lists under when, or "test".
	Type      string           `json:"type"`
	Timestamp Time             `json:"timestamp"`
	Data      NotificationData `json:"data"`
}

// NotificationData has Text, and the fields that go with the notification's type.
type NotificationData struct {
	// Text says in one line what has happened.
	Text string `json:"text"`

	JID        string           `json:"jid,omitempty"`
	Status     batch.Status     `json:"status,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	User       string           `json:"user,omitempty"`
	Cause      *Cause           `json:"cause,omitempty"`
	Counts     batch.Counts     `json:"counts,omitempty"`
	// Cleanups are as in a [Record].
	Cleanups SomeMinions `json:"pending_cleanups,omitzero"`
	// FailedMinions and Link are added when it is sent.
	FailedMinions []FailedMinion `json:"failed_minions,omitempty"`
	Link          string         `json:"link,omitempty"`

	// Name is the schedule, trigger, minion or notifier that it is about.
	Name    string      `json:"name,omitempty"`
	Miss    *DueTime    `json:"miss,omitempty"`
	Audit   *AuditEntry `json:"audit,omitempty"`
	Dropped int         `json:"dropped,omitempty"`
}

// A FailedMinion is one of the first targets of a job that failed, timed out, was interrupted or was down.
type FailedMinion struct {
	ID      string        `json:"id"`
	Step    string        `json:"step,omitempty"`
	Outcome batch.Outcome `json:"outcome"`
	// Output is the start of its return, if the notifier asks for that.
	Output string `json:"output,omitempty"`
}
