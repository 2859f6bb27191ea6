package orchestrator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
)

// ErrConfig marks an error in a [Config].
var ErrConfig = errors.New("invalid config")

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
	// ReconnectGrace is how long after a master starts or is lost no unheard minion is written off; 30 s by default.
	ReconnectGrace batch.Duration `json:"reconnect_grace"`
	// KeepJobsSeconds is how long a job is kept after its end; 7 days by default.
	KeepJobsSeconds batch.Duration `json:"keep_jobs_seconds"`
	// KeepJobsBytes is the journal's size beyond which finished jobs go early; 4 GiB by default.
	KeepJobsBytes int64 `json:"keep_jobs_bytes"`
	// KeepAuditSeconds is how long the audit trail is kept; 400 days by default.
	KeepAuditSeconds batch.Duration `json:"keep_audit_seconds"`
	// MinFreeBytes is the free space below which new jobs are refused; 128 MiB by default.
	MinFreeBytes int64 `json:"min_free_bytes"`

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

// settle checks the config, and fills in its defaults.
func (c *Config) settle() error {
	host, _ := os.Hostname()
	if c.Name == "" && len(c.Peers) > 0 {
		c.Name = earlierMember(c.DataDir)
	}
	c.Name, c.Listen = cmp.Or(c.Name, host, "master"), cmp.Or(c.Listen, ":"+bus.DefaultPort)
	c.ReconnectGrace = cmp.Or(c.ReconnectGrace, batch.Duration(30*time.Second))
	c.BatchAsync.Threshold = cmp.Or(c.BatchAsync.Threshold, new(1))
	c.KeepJobsSeconds = cmp.Or(c.KeepJobsSeconds, batch.Duration(7*24*time.Hour))
	c.KeepAuditSeconds = cmp.Or(c.KeepAuditSeconds, batch.Duration(400*24*time.Hour))
	c.KeepJobsBytes, c.MinFreeBytes = cmp.Or(c.KeepJobsBytes, 4<<30), cmp.Or(c.MinFreeBytes, 128<<20)
	faults := []error{c.Validate(), checkListen("listen", c.Listen), c.checkHTTP(), c.settleCluster(), c.settleQueue(), nodes.Providers(c.Providers).Validate(c.Nodegroups)}
	if c.KeepJobsBytes < 0 || c.MinFreeBytes < 0 {
		faults = append(faults, errors.New("keep_jobs_bytes and min_free_bytes cannot be negative; leave them out"))
	}
	if c.DataDir == "" {
		faults = append(faults, errors.New("no data folder is named; give one with --data-dir"))
	}
	if err := target.CheckID(c.Name); err != nil {
		faults = append(faults, fmt.Errorf("name: %w", err))
	}
	if *c.BatchAsync.Threshold < -1 {
		faults = append(faults, errors.New("batch_async.threshold: write -1, 0 or a number of targets"))
	}
	if slices.ContainsFunc(c.TrustedGrains, func(name string) bool { return name == "" || strings.ContainsAny(name, ":, ") }) {
		faults = append(faults, errors.New("trusted_grains: write a list of the names of whole grains, like [role, rack]"))
	}
	if slices.Contains(c.FileRoots, "") {
		faults = append(faults, errors.New("file_roots: one is blank; write a folder's path, or remove it"))
	}
	var err error
	if c.Advertise, err = bus.Addresses(c.Advertise); err != nil {
		faults = append(faults, fmt.Errorf("advertise: %w", err))
	}
	return errors.Join(faults...)
}

// logWarnings tells of the parts of a config that cannot be used. Only the jobs that need one are refused.
func (c *Config) logWarnings() {
	for _, name := range slices.Sorted(maps.Keys(c.Nodegroups)) {
		if _, err := target.Parse(name, target.Options{Type: "nodegroup", Nodegroups: c.Nodegroups}); err != nil {
			c.Log.Warn().Str("nodegroup", name).Err(err).Msg("a nodegroup cannot be used, and jobs that name it are refused")
		}
	}
	for _, err := range nodes.Providers(c.Providers).Unusable(c.Nodegroups) {
		c.Log.Warn().Err(err).Msg("a provider's target cannot be used, and matches no minion")
	}
}

func (c *Config) checkHTTP() error {
	given, err := url.Parse(c.HTTPURL)
	switch {
	case c.HTTP == "" && c.HTTPCert+c.HTTPKey+c.HTTPURL != "":
		return errors.New("http_cert, http_key and http_url are for the address in http; add that, or remove them")
	case c.HTTP == "":
		return nil
	case (c.HTTPCert == "") != (c.HTTPKey == ""):
		return errors.New("http_cert and http_key go together; give both, or neither")
	case c.HTTPURL != "" && (err != nil || given.Hostname() == "" || strings.TrimSuffix(c.HTTPURL, "/") != "https://"+given.Host):
		return fmt.Errorf("http_url: %q is not https:// and a host; write it like https://brine.example.com, with no path", c.HTTPURL)
	}
	return checkListen("http", c.HTTP)
}

func (c *Config) settleQueue() error {
	c.MaxRunningJobs, c.MaxQueueLength = cmp.Or(c.MaxRunningJobs, 100), cmp.Or(c.MaxQueueLength, 20_000)
	c.AgingInterval = cmp.Or(c.AgingInterval, batch.Duration(30*time.Second))
	if c.MaxRunningJobs < 0 || c.MaxQueueLength < 0 || c.AgingInterval < 0 {
		return errors.New("max_running_jobs, max_queue_length and aging_interval cannot be negative; leave them out")
	}
	return nil
}

func (c *Config) settleCluster() (err error) {
	if c.ClusterKey == "" && c.ClusterListen == "" && len(c.Peers) == 0 {
		return nil
	}
	if c.ClusterKey == "" || c.ClusterListen == "" || len(c.Peers) == 0 {
		return errors.New("a cluster needs all of --cluster-key, --cluster-listen and --peers; `brine-master keygen FILE` makes the key")
	}
	for peer := range strings.SplitSeq(strings.Join(c.Peers, ","), ",") {
		if _, _, err := net.SplitHostPort(strings.TrimSpace(peer)); err != nil {
			return fmt.Errorf("peers: %q has no port; write the HOST:PORT of each master's --cluster-listen", peer)
		}
	}
	if c.Peers, err = bus.Addresses(c.Peers); err != nil {
		return fmt.Errorf("peers: %w", err)
	}
	if c.Peers = slices.Compact(slices.Sorted(slices.Values(c.Peers))); c.clusterSize() != 3 && c.clusterSize() != 5 {
		return errors.New("peers: a cluster has three masters or five; list the others, or all")
	}
	return checkListen("cluster_listen", c.ClusterListen)
}

// clusterSize is odd, whether or not the peers include this master.
func (c *Config) clusterSize() int { return len(c.Peers) | 1 }

// member is the master's name in its cluster, if it has one.
func (c *Config) member() string {
	if c.clusterSize() == 1 {
		return ""
	}
	return c.Name
}

// fixPort notes the port that was taken, so that it stays the same.
func (c *Config) fixPort(port int) {
	host, _, _ := net.SplitHostPort(c.Listen)
	c.Listen = net.JoinHostPort(host, strconv.Itoa(port))
}

func checkListen(key, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%s: %q is not an address to listen on; write HOST:PORT or :PORT", key, address)
	}
	return nil
}

// addresses returns where the master can be reached, the nearest first.
func (c *Config) addresses() []string {
	host, port, _ := net.SplitHostPort(c.Listen)
	hosts := []string{host}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		hosts = []string{"127.0.0.1"}
		if name, err := os.Hostname(); err == nil && len(c.Advertise) == 0 {
			hosts = append(hosts, name)
		}
	}
	for i, host := range hosts {
		hosts[i] = net.JoinHostPort(host, port)
	}
	return slices.Compact(append(hosts, c.Advertise...))
}

// certificateHosts are all the names by which a browser or a stock NATS client might dial this master.
func (c *Config) certificateHosts() []string {
	hosts := []string{"localhost"}
	for _, address := range c.addresses() {
		host, _, _ := net.SplitHostPort(address)
		hosts = append(hosts, host)
	}
	local, _ := net.InterfaceAddrs()
	for _, address := range local {
		ip, _, _ := strings.Cut(address.String(), "/")
		hosts = append(hosts, ip)
	}
	return hosts
}
