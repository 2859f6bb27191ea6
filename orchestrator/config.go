package orchestrator

import (
	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/bus"
)

// Config is a master's settings. Only DataDir is required.
type Config struct {
	DataDir string `json:"data_dir"`
	// Listen is HOST:PORT; by default port 4555 of every address. Port 0 takes any free one.
	Listen string `json:"listen"`
	// HTTP is the HOST:PORT for the dashboard, salt-api, health checks and metrics; by default there is none.
	HTTP string `json:"http"`
	// HTTPCert and HTTPKey are the paths of its certificate and key, in place of those that the master makes.
	HTTPCert string `json:"http_cert"`
	HTTPKey  string `json:"http_key"`
	// HTTPURL is where users reach it, if that is through a proxy or by another name.
	HTTPURL string `json:"http_url"`
	// HTTPProxies are the addresses or networks of proxies in front of it, whose X-Forwarded-For is believed.
	HTTPProxies []string `json:"http_proxies"`
	// OIDC lets people log in at that address through the company's provider.
	OIDC *OIDC `json:"oidc"`
	// Advertise are the addresses at which others reach this master, if not those that it listens on.
	Advertise []string `json:"advertise"`
	// Name is how the master appears in its status; by default the host name.
	// A cluster's member keeps the name that it first had.
	Name string `json:"name"`
	// ClusterKey, ClusterListen and Peers make it one of several masters: the path of
	// their shared secret, where it listens for the others, and where they listen.
	ClusterKey    string   `json:"cluster_key"`
	ClusterListen string   `json:"cluster_listen"`
	Peers         []string `json:"peers"`
	// AutoAccept accepts the first key that asks for an id, whoever holds it.
	AutoAccept bool `json:"auto_accept"`
	// Nodegroups are named targets: each a compound target, a regex, or a list of ids.
	// An item such as "G@site:New York" is one operand. A string in the file is read as the list of its words.
	Nodegroups map[string][]string `json:"nodegroups" list:"merge" single:"words"`
	// TrustedGrains are those that count only where they are pinned.
	TrustedGrains []string `json:"trusted_grains"`
	// Providers are the sources of borrowed machines, in the order in which they are offered a request.
	Providers []bus.Provider `json:"providers"`
	// FileRoots are the folders in which a brine:// path is looked for, in order.
	FileRoots []string `json:"file_roots"`
	// Tuning holds defaults for batches.
	batch.Tuning
	BatchAsync BatchAsync `json:"batch_async"`
	// MaxRunningJobs is how many batches run at once; 100 by default.
	MaxRunningJobs batch.Count `json:"max_running_jobs"`
	// MaxQueueLength is the number of unfinished jobs from which new ones are refused; 20,000 by default.
	MaxQueueLength batch.Count `json:"max_queue_length"`
	// AgingInterval is how long a job goes without its locks before its priority rises a step; 30 s by default.
	AgingInterval batch.Duration `json:"aging_interval"`
	// ReconnectGrace is how long after a master starts or is lost no unheard minion is written off.
	// By default it is 30 s, or 3 ms for each minion without a site if that is more.
	ReconnectGrace batch.Duration `json:"reconnect_grace"`
	// KeepJobsSeconds is how long a job is kept after its end; 7 days by default.
	KeepJobsSeconds batch.Duration `json:"keep_jobs_seconds"`
	// KeepJobsBytes is the size of all but the audit trail beyond which finished jobs go early; 4 GiB by default.
	KeepJobsBytes int64 `json:"keep_jobs_bytes"`
	// KeepAuditSeconds is how long the audit trail is kept; 400 days by default.
	KeepAuditSeconds batch.Duration `json:"keep_audit_seconds"`
	// KeepAuditBytes is the audit trail's size beyond which its oldest entries go early; 1 GiB by default.
	KeepAuditBytes int64 `json:"keep_audit_bytes"`
	// MinFreeBytes is the free space below which new jobs are refused; 128 MiB by default.
	MinFreeBytes int64 `json:"min_free_bytes"`
	// AcceptLoss lets a lone master go on with a journal that has lost writes. It is the number that the master's
	// refusal names, so that it accepts no later loss.
	AcceptLoss uint64 `json:"accept_loss"`

	// Started, if set, is called once, when nothing is gained by waiting longer for this master. A lone master
	// then serves, or has a fault that it will keep retrying. A cluster's member listens, and may lack its peers.
	Started func() `json:"-"`
	// Ready, if set, gets the admin's profile once a master first serves requests.
	Ready func(bus.Profile) `json:"-"`
	// Log gets no arguments, outputs or secrets. The zero value logs nothing.
	Log zerolog.Logger `json:"-"`
}

// BatchAsync concerns requests whose window is optional.
type BatchAsync struct {
	// Threshold is how many targets such a request needs to keep its window:
	// 1 if nil. With -1 it needs as many as the window, and with 0 it never does.
	Threshold *int `json:"threshold"`
	// These two are accepted so that Salt's block can be copied, and have no effect.
	// They time its reconnecting to its event bus, and a master's batches need no such connection.
	SubscriberReconnectTries    int            `json:"subscriber_reconnect_tries"`
	SubscriberReconnectInterval batch.Duration `json:"subscriber_reconnect_interval"`
}
