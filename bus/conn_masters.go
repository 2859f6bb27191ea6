package bus

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
)

const maxLearnt = 32

// Masters is where the masters may be: at the addresses that were configured,
// and then at those that a master has given for its peers. So one address is
// enough to follow a cluster. Its fields must not be touched once it is in use.
type Masters struct {
	Configured, Learnt []string
	// OnLearn, if set, is given Learnt whenever that changes.
	OnLearn func(addresses []string)

	mu sync.Mutex
	// preferred is tried first, since it was found when another master was cut off.
	preferred string
	// names has the master that was last found at each address.
	names map[string]string
}

func (m *Masters) all() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.Concat(m.Configured, m.Learnt)
	if i := slices.Index(all, m.preferred); i > 0 {
		all = slices.Insert(slices.Delete(all, i, i+1), 0, m.preferred)
	}
	return all
}

// others returns the addresses that are not known to be a master's, in random order.
func (m *Masters) others(name string) []string {
	addresses := m.all()
	m.mu.Lock()
	defer m.mu.Unlock()
	addresses = slices.DeleteFunc(addresses, func(address string) bool { return m.names[address] == name })
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return addresses
}

// found notes which master is at an address.
func (m *Masters) found(address, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.names == nil || len(m.names) > len(m.Configured)+2*maxLearnt {
		m.names = map[string]string{}
	}
	m.names[address] = name
}

func (m *Masters) prefer(address string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.preferred = address
}

// learn keeps a peer's address even when the peer goes away, since it will be back.
// A client that needs a tunnel cannot reach those.
func (m *Masters) learn(nc *nats.Conn) {
	if IsTunnel(AddressOf(nc)) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	known := len(m.Learnt)
	for _, url := range nc.DiscoveredServers() {
		_, address, _ := strings.Cut(url, "://")
		if !slices.Contains(m.Configured, address) && !slices.Contains(m.Learnt, address) {
			m.Learnt = append(m.Learnt, address)
		}
	}
	if len(m.Learnt) > known {
		m.Learnt = m.Learnt[max(len(m.Learnt)-maxLearnt, 0):]
		if m.OnLearn != nil {
			m.OnLearn(slices.Clone(m.Learnt))
		}
	}
}

// Addresses checks masters' addresses, and adds the default port to any that
// has none. One entry may hold several, with commas between them.
func Addresses(entries []string) (addresses []string, err error) {
	return parseAddresses(entries, parseHostPort)
}

// DialAddresses is [Addresses] for a client, which may also have the URLs of tunnels.
func DialAddresses(entries []string) (addresses []string, err error) {
	return parseAddresses(entries, func(address string) (string, error) {
		if !IsTunnel(address) {
			return parseHostPort(address)
		}
		tunnel, err := parseTunnel(address)
		if err != nil {
			return "", err
		}
		return tunnel.String(), nil
	})
}

func parseAddresses(entries []string, parse func(string) (string, error)) (addresses []string, err error) {
	isSeparator := func(r rune) bool { return r == ',' || r == ' ' }
	for text := range strings.FieldsFuncSeq(strings.Join(entries, ","), isSeparator) {
		address, err := parse(text)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}

func parseHostPort(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = strings.Trim(address, "[]"), DefaultPort
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 || !isHost(host) {
		return "", fmt.Errorf("%.80q is not a master's address; write HOST or HOST:PORT", address)
	}
	return net.JoinHostPort(host, port), nil
}

// isHost reports whether host could be a name or an IP address. Only an IPv6 address has colons.
func isHost(host string) bool {
	if strings.Contains(host, ":") {
		return net.ParseIP(host) != nil
	}
	return host != "" && !strings.ContainsAny(host, "/@")
}
