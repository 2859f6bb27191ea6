package orchestrator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/document"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/core/catalog"
	"github.com/brine/brine/orchestrator/internal/core/jobs"
	"github.com/brine/brine/orchestrator/internal/core/loans/nodes"
	"github.com/brine/brine/orchestrator/internal/core/queue"
	"github.com/brine/brine/orchestrator/internal/datadir"
	"github.com/brine/brine/orchestrator/internal/leader"
	"github.com/brine/brine/orchestrator/internal/master"
	"github.com/brine/brine/orchestrator/internal/submit"
)

// gracePace is the default grace for each minion of a large fleet: several times what its handshake costs.
const gracePace = 3 * time.Millisecond

// options checks the config, fills in its defaults, and logs what of it cannot be used.
func (c Config) options() (master.Options, error) {
	hasOwnGrace := c.ReconnectGrace != 0
	c.fillDefaults()
	if err := c.settle(); err != nil {
		return master.Options{}, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	c.logWarnings()
	settings := c.leaderSettings()
	if !hasOwnGrace {
		settings.GracePace = gracePace
	}
	return master.Options{
		Name:         c.Name,
		DataDir:      c.DataDir,
		Listen:       c.Listen,
		Advertise:    c.Advertise,
		Cluster:      c.cluster(),
		HTTP:         c.http(),
		Leader:       settings,
		SharedConfig: c.shared(),
		AcceptLoss:   c.AcceptLoss,
		Started:      c.Started,
		Ready:        c.Ready,
		Log:          c.Log,
	}, nil
}

func (c *Config) http() master.HTTP {
	proxies, _ := parseNetworks(c.HTTPProxies) // They have been checked.
	return master.HTTP{
		Listen:   c.HTTP,
		CertFile: c.HTTPCert,
		KeyFile:  c.HTTPKey,
		URL:      c.HTTPURL,
		Proxies:  proxies,
		Provider: c.OIDC.provider(),
	}
}

func parseNetworks(texts []string) (networks []netip.Prefix, err error) {
	for _, text := range texts {
		network, err := netip.ParsePrefix(text)
		if address, addressErr := netip.ParseAddr(text); addressErr == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is no address or network; write it like 10.0.0.7 or 10.0.0.0/24", text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

func (c *Config) cluster() master.Cluster {
	return master.Cluster{KeyFile: c.ClusterKey, Listen: c.ClusterListen, Peers: c.Peers}
}

func (c *Config) leaderSettings() leader.Settings {
	return leader.Settings{
		Submit:  submit.Settings{Defaults: c.Tuning, Threshold: *c.BatchAsync.Threshold},
		Catalog: catalog.Config{Nodegroups: c.Nodegroups, Providers: c.Providers},
		Queue: jobs.QueueOptions{
			Options: queue.Options{Places: int(c.MaxRunningJobs), Aging: time.Duration(c.AgingInterval)},
			Length:  int(c.MaxQueueLength),
		},
		Retention: leader.Retention{
			Jobs:       time.Duration(c.KeepJobsSeconds),
			Audit:      time.Duration(c.KeepAuditSeconds),
			Bytes:      c.KeepJobsBytes,
			AuditBytes: c.KeepAuditBytes,
		},
		Directory:      c.OIDC.directory(),
		AutoAccept:     c.AutoAccept,
		ReconnectGrace: time.Duration(c.ReconnectGrace),
		TrustedGrains:  c.TrustedGrains,
		FileRoots:      c.FileRoots,
		MinFreeBytes:   c.MinFreeBytes,
	}
}

func (c *Config) fillDefaults() {
	const day = 24 * time.Hour
	c.Name = cmp.Or(c.Name, c.defaultName())
	c.Listen = cmp.Or(c.Listen, ":"+bus.DefaultPort)
	c.BatchAsync.Threshold = cmp.Or(c.BatchAsync.Threshold, new(1))
	c.MaxRunningJobs = cmp.Or(c.MaxRunningJobs, 100)
	c.MaxQueueLength = cmp.Or(c.MaxQueueLength, 20_000)
	c.AgingInterval = cmp.Or(c.AgingInterval, batch.Duration(30*time.Second))
	c.ReconnectGrace = cmp.Or(c.ReconnectGrace, batch.Duration(30*time.Second))
	c.KeepJobsSeconds = cmp.Or(c.KeepJobsSeconds, batch.Duration(7*day))
	c.KeepAuditSeconds = cmp.Or(c.KeepAuditSeconds, batch.Duration(400*day))
	c.KeepJobsBytes = cmp.Or(c.KeepJobsBytes, 4<<30)
	c.KeepAuditBytes = cmp.Or(c.KeepAuditBytes, 1<<30)
	c.MinFreeBytes = cmp.Or(c.MinFreeBytes, 128<<20)
}

func (c *Config) defaultName() string {
	folder, err := datadir.Inspect(c.DataDir) // Opening the folder reports its fault.
	if err == nil && len(c.Peers) > 0 && folder.HasStore() && folder.Member() != "" {
		return folder.Member()
	}
	host, _ := os.Hostname()
	return cmp.Or(host, "master")
}

// settle names every fault of the config, and completes its addresses.
func (c *Config) settle() (err error) {
	var faults document.FaultList
	faults.Add(c.Validate())
	faults.Add(checkListen("listen", c.Listen))
	faults.Add(c.checkHTTP())
	_, err = parseNetworks(c.HTTPProxies)
	faults.AddLines("http_proxies: ", err)
	faults.AddLines("oidc: ", c.checkOIDC())
	faults.Add(c.settleCluster())
	faults.Check(c.MaxRunningJobs >= 0 && c.MaxQueueLength >= 0 && c.AgingInterval >= 0,
		"max_running_jobs, max_queue_length and aging_interval cannot be negative; leave them out")
	faults.Add(nodes.Providers(c.Providers).Validate(c.Nodegroups))
	faults.Check(c.KeepJobsBytes >= 0 && c.KeepAuditBytes >= 0 && c.MinFreeBytes >= 0,
		"keep_jobs_bytes, keep_audit_bytes and min_free_bytes cannot be negative; leave them out")
	faults.Check(c.DataDir != "", "no data folder is named; give one with --data-dir")
	faults.AddLines("name: ", target.CheckID(c.Name))
	faults.Check(*c.BatchAsync.Threshold >= -1, "batch_async.threshold: write -1, 0 or a number of targets")
	isNoGrain := func(name string) bool { return name == "" || strings.ContainsAny(name, ":, ") }
	faults.Check(!slices.ContainsFunc(c.TrustedGrains, isNoGrain),
		"trusted_grains: write a list of the names of whole grains, like [role, rack]")
	faults.Check(!slices.Contains(c.FileRoots, ""), "file_roots: one is blank; write a folder's path, or remove it")
	c.Advertise, err = bus.Addresses(c.Advertise)
	faults.AddLines("advertise: ", err)
	return faults.Err()
}

// logWarnings tells of the parts of a config that cannot be used. Only the jobs that need such a part are refused.
func (c *Config) logWarnings() {
	for _, name := range slices.Sorted(maps.Keys(c.Nodegroups)) {
		if _, err := target.Parse(name, target.Options{Type: "nodegroup", Nodegroups: c.Nodegroups}); err != nil {
			c.Log.Warn().Str("nodegroup", name).Err(err).
				Msg("a nodegroup cannot be used, and jobs that name it are refused")
		}
	}
	for _, err := range nodes.Providers(c.Providers).Unusable(c.Nodegroups) {
		c.Log.Warn().Err(err).Msg("a provider's target cannot be used, and matches no minion")
	}
}

func (c *Config) checkHTTP() error {
	switch {
	case c.HTTP == "" && c.HTTPCert+c.HTTPKey+c.HTTPURL != "":
		return errors.New("http_cert, http_key and http_url are for the address in http; add that, or remove them")
	case c.HTTP == "":
		return nil
	case (c.HTTPCert == "") != (c.HTTPKey == ""):
		return errors.New("http_cert and http_key go together; give both, or neither")
	case c.HTTPURL != "" && !isHTTPSOrigin(c.HTTPURL):
		const text = "http_url: %q is not https:// and a host; write it like https://brine.example.com, with no path"
		return fmt.Errorf(text, c.HTTPURL)
	default:
		return checkListen("http", c.HTTP)
	}
}

func isHTTPSOrigin(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Hostname() != "" && strings.TrimSuffix(text, "/") == "https://"+parsed.Host
}

func (c *Config) settleCluster() error {
	if c.ClusterKey == "" && c.ClusterListen == "" && len(c.Peers) == 0 {
		return nil
	}
	if c.ClusterKey == "" || c.ClusterListen == "" || len(c.Peers) == 0 {
		return errors.New("a cluster needs all of --cluster-key, --cluster-listen and --peers; " +
			"`brine-master keygen FILE` makes the key")
	}
	for peer := range strings.SplitSeq(strings.Join(c.Peers, ","), ",") {
		if _, _, err := net.SplitHostPort(strings.TrimSpace(peer)); err != nil {
			return fmt.Errorf("peers: %q has no port; write the HOST:PORT of each master's --cluster-listen", peer)
		}
	}
	peers, err := bus.Addresses(c.Peers)
	if err != nil {
		return fmt.Errorf("peers: %w", err)
	}
	slices.Sort(peers)
	c.Peers = slices.Compact(peers)
	if size := c.cluster().Size(); size != 3 && size != 5 {
		return errors.New("peers: a cluster has three masters or five; list the others, or all")
	}
	return checkListen("cluster_listen", c.ClusterListen)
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
