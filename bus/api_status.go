package bus

import "github.com/brine/brine/batch"

// Standing is the status of the cluster of masters, as one of them sees it.
type Standing struct {
	// Leader is the name of the master that decides. If there is none, Reason says why.
	Leader     string           `json:"leader"`
	Reason     string           `json:"reason,omitempty"`
	ReasonCode batch.ReasonCode `json:"reason_code,omitempty"`
	Masters    []Master         `json:"masters"`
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

// Status is the status of the masters and the fleet, as the leader sees it.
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
