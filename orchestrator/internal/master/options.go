package master

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
	"github.com/brine/brine/orchestrator/internal/leader"
	"github.com/brine/brine/orchestrator/internal/web"
	"github.com/brine/brine/orchestrator/internal/web/signon"
)

// Options are a master's settings, checked and with their defaults filled in. The config's docs explain each.
type Options struct {
	Name    string
	DataDir string
	Listen  string
	// Advertise are the addresses at which others reach this master, if not those that it listens on.
	Advertise []string
	Cluster   Cluster
	HTTP      HTTP
	Leader    leader.Settings
	// SharedConfig has a hash of the value of each key that should be the same on all masters.
	SharedConfig map[string]string
	// AcceptLoss is the number of a [journal.LossError] to go on after.
	AcceptLoss uint64

	// Started and Ready are each called once, if they are set.
	Started func()
	Ready   func(bus.Profile)
	Log     zerolog.Logger
}

// Cluster makes a master one of several. It is empty for a lone master.
type Cluster struct {
	KeyFile string
	Listen  string
	Peers   []string
}

// HTTP is where a master serves its dashboard, salt-api, health checks and metrics. Without Listen it serves none.
type HTTP struct {
	Listen            string
	CertFile, KeyFile string
	URL               string
	Proxies           web.Proxies
	Provider          signon.Provider
}

// Size returns the number of masters. It is odd, whether or not the peers include this master.
func (c Cluster) Size() int { return len(c.Peers) | 1 }

func (o *Options) alone() bool { return o.Cluster.Size() == 1 }

// member returns the master's name in its cluster, if it has a cluster.
func (o *Options) member() string {
	if o.alone() {
		return ""
	}
	return o.Name
}

// fixPort notes the port that was taken, so that it stays the same when the broker starts again.
func (o *Options) fixPort(port int) {
	host, _, _ := net.SplitHostPort(o.Listen)
	o.Listen = net.JoinHostPort(host, strconv.Itoa(port))
}

// addresses returns where the master can be reached, the nearest first.
func (o *Options) addresses() []string {
	host, port, _ := net.SplitHostPort(o.Listen)
	hosts := []string{host}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		hosts = []string{"127.0.0.1"}
		if name, err := os.Hostname(); err == nil && len(o.Advertise) == 0 {
			hosts = append(hosts, name)
		}
	}
	for i, host := range hosts {
		hosts[i] = net.JoinHostPort(host, port)
	}
	return slices.Compact(append(hosts, o.Advertise...))
}

// certificateHosts are all the names by which a browser or a stock NATS client might dial this master.
func (o *Options) certificateHosts() []string {
	hosts := []string{"localhost"}
	for _, address := range o.addresses() {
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
