package bus

import "github.com/brine/brine/batch"

// Standing is the status of the cluster of masters, as one of them sees it.
type Standing struct {
	// Leader is the name of the master that decides. If there is none, Reason says why.
	Leader     string           `json:"leader"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	Masters    []Master         `json:"masters"`
	// Size is how many masters there should be. The first release leaves it out.
	Size int `json:"size,omitempty"`
}

// A Master is one that is running, or has been heard of.
type Master struct {
	Name string `json:"name"`
	// Up says that it is running, and has a whole copy of the journal.
	Up bool `json:"up"`
	// CatchingUp says that it is running, and that its copy is not whole.
	CatchingUp bool `json:"catching_up,omitempty"`
	// Release is empty for the first release.
	Release string `json:"release,omitempty"`
	// ConfigDiffers names the keys that should be the same on all masters, and in which it differs from the leader.
	ConfigDiffers []string `json:"config_differs,omitempty"`
	Addresses     []string `json:"addresses"`
	// URL is where it serves the dashboard and salt-api, if it does.
	URL string `json:"url,omitempty"`
	// CAs has the fingerprint of its CA and, while that is being replaced, of the new one.
	CAs []string `json:"cas,omitempty"`
	// Fault is why it cannot lead, if it has found that it cannot.
	Fault string `json:"fault,omitempty"`
}

// State returns "up", "catching up" or "down".
func (m Master) State() string {
	switch {
	case m.Up:
		return "up"
	case m.CatchingUp:
		return "catching up"
	default:
		return "down"
	}
}

// Status is the status of the masters and the fleet, as the leader sees it.
type Status struct {
	Standing
	// LeadingSince is when the leader has begun to lead. The first release leaves it out.
	LeadingSince Time   `json:"leading_since,omitzero"`
	Release      string `json:"release"`
	// Fingerprint is that of the masters' CA, for a minion's --master-fingerprint.
	Fingerprint string `json:"fingerprint"`
	MinionsUp   int    `json:"minions_up"`
	MinionsDown int    `json:"minions_down"`
	KeysPending int    `json:"keys_pending"`
	JobsRunning int    `json:"jobs_running"`
	// JobsWaiting are those that are queued, waiting or paused.
	JobsWaiting     int      `json:"jobs_waiting"`
	MinionsHeld     int      `json:"minions_held"`
	CleanupsPending int      `json:"cleanups_pending"`
	Freezes         []Freeze `json:"freezes,omitempty"`
	// Refusing is why new jobs are refused, if they are.
	Refusing string `json:"refusing,omitempty"`
	// Warnings say that jobs or audit entries have lately been dropped before their time.
	Warnings []string `json:"warnings,omitempty"`
}
