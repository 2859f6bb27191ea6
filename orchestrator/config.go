package orchestrator

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/brine/brine/batch"
	"github.com/brine/brine/batch/target"
	"github.com/brine/brine/bus"
)

// ErrConfig marks an error in a [Config].
var ErrConfig = errors.New("invalid config")

// Config is a master's settings. Only DataDir is required.
type Config struct {
	DataDir string `json:"data_dir"`
	// Listen is HOST:PORT; by default port 4555 of every address. Port 0 takes any free one.
	Listen string `json:"listen"`
	// Advertise are the addresses at which others reach this master, if not those that it listens on.
	Advertise []string `json:"advertise"`
	// Name is how the master appears in its status; by default the host name.
	Name string `json:"name"`
	// AutoAccept accepts the first key that asks for an id, whoever holds it.
	AutoAccept bool `json:"auto_accept"`
	// Nodegroups are named targets: each a compound target, a regex, or a list of ids.
	Nodegroups map[string][]string `json:"nodegroups"`
	// Tuning holds defaults for batches.
	batch.Tuning
	BatchAsync BatchAsync `json:"batch_async"`
	// ReconnectGrace is how long after a master starts no unheard minion is written off; 30 s by default.
	ReconnectGrace batch.Duration `json:"reconnect_grace"`

	// Ready, if set, gets the admin's profile once the master first serves requests.
	Ready func(bus.Profile) `json:"-"`
	// Log gets no arguments, outputs or secrets. The zero value logs nothing.
	Log zerolog.Logger `json:"-"`
}

// BatchAsync concerns requests whose window is optional.
type BatchAsync struct {
	// Threshold is how many targets such a request needs to keep its window:
	// 1 if nil. With -1 it needs as many as the window, and with 0 it never does.
	Threshold *int `json:"threshold"`
}

// settle checks the config, and fills in its defaults.
func (c *Config) settle() error {
	host, _ := os.Hostname()
	c.Name, c.Listen = cmp.Or(c.Name, host, "master"), cmp.Or(c.Listen, ":"+bus.DefaultPort)
	c.ReconnectGrace = cmp.Or(c.ReconnectGrace, batch.Duration(30*time.Second))
	c.BatchAsync.Threshold = cmp.Or(c.BatchAsync.Threshold, new(1))
	faults := []error{c.Validate(), checkListen("listen", c.Listen)}
	if c.DataDir == "" {
		faults = append(faults, errors.New("no data folder is named; give one with --data-dir"))
	}
	if err := target.CheckID(c.Name); err != nil {
		faults = append(faults, fmt.Errorf("name: %w", err))
	}
	if *c.BatchAsync.Threshold < -1 {
		faults = append(faults, errors.New("batch_async.threshold: write -1, 0 or a number of targets"))
	}
	var err error
	if c.Advertise, err = bus.Addresses(c.Advertise); err != nil {
		faults = append(faults, fmt.Errorf("advertise: %w", err))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Nodegroups)) {
		if _, err := target.Parse(name, target.Options{Type: "nodegroup", Nodegroups: c.Nodegroups}); err != nil {
			faults = append(faults, fmt.Errorf("nodegroups: %w", err))
		}
	}
	return errors.Join(faults...)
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

// addresses returns where a master that listens on port can be reached, the nearest first.
func (c *Config) addresses(port int) []string {
	host, _, _ := net.SplitHostPort(c.Listen)
	hosts := []string{host}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		hosts = []string{"127.0.0.1"}
		if name, err := os.Hostname(); err == nil && len(c.Advertise) == 0 {
			hosts = append(hosts, name)
		}
	}
	for i, host := range hosts {
		hosts[i] = net.JoinHostPort(host, strconv.Itoa(port))
	}
	return slices.Compact(append(hosts, c.Advertise...))
}

// certificateHosts are all the names by which a stock NATS client might dial this master.
func (c *Config) certificateHosts() []string {
	hosts := []string{"localhost"}
	for _, address := range c.addresses(0) {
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
