package minion

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/brine/brine/bus"
)

// identity is the minion's key, and what it knows of its masters.
type identity struct {
	key    nkeys.KeyPair
	public string
	// unaccepted is set when connecting as a minion would be a wasted handshake.
	unaccepted bool
	admitted   time.Time // When a master last accepted the key. It is zero once the minion has connected.
	addresses  *bus.Masters
	stagger    atomic.Int64 // A duration, by the leader's word.
	proxy      *url.URL
	path       string
	log        zerolog.Logger

	mu      sync.Mutex
	masters knownMasters
	saved   knownMasters
}

type knownMasters struct {
	Fingerprint string `json:"fingerprint"`
	// Next is the CA that is to replace that one, and Replaced are those before it.
	Next     string   `json:"next,omitempty"`
	Replaced []string `json:"replaced,omitempty"`
	// Addresses are those that a master has given for its cluster.
	Addresses []string `json:"addresses,omitempty"`
}

// maxReplaced is as many earlier CAs as a master remembers.
const maxReplaced = 100

// trusted is empty until a CA is pinned.
func (m knownMasters) trusted() []string {
	isUnset := func(fingerprint string) bool { return fingerprint == "" }
	return slices.DeleteFunc([]string{m.Fingerprint, m.Next}, isUnset)
}

const keyFile = "minion.key"

// HasKey reports whether a data folder has a minion's key. Without one a start makes a new key, which must enrol.
func HasKey(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, keyFile))
	return err == nil
}

func hasPinnedCA(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, mastersFile))
	return err == nil
}

func loadIdentity(cfg Config, log zerolog.Logger) (*identity, error) {
	id := &identity{path: filepath.Join(cfg.DataDir, mastersFile), log: log}
	if err := id.loadKey(filepath.Join(cfg.DataDir, keyFile)); err != nil {
		return nil, err
	}
	proxy, err := bus.ParseProxy(cfg.Proxy)
	if err != nil {
		return nil, fmt.Errorf("%w: proxy: %w", ErrConfig, err)
	}
	id.proxy = proxy
	err = readJSON(id.path, &id.saved)
	if err == nil && !isFingerprint(id.saved.Fingerprint) { // The minion would pin whichever master it meets.
		err = fmt.Errorf("%s is damaged", id.path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; remove it, and give --master-fingerprint", err)
	}
	id.masters = id.saved
	// A token stays in the config long after its CA has been replaced.
	known := slices.Concat(id.saved.trusted(), id.saved.Replaced)
	if cfg.MasterFingerprint != "" && !slices.Contains(known, cfg.MasterFingerprint) {
		id.masters = knownMasters{Fingerprint: cfg.MasterFingerprint}
	}
	rand.Shuffle(len(cfg.Masters), func(i, j int) { // To spread the fleet over the masters.
		cfg.Masters[i], cfg.Masters[j] = cfg.Masters[j], cfg.Masters[i]
	})
	id.addresses = &bus.Masters{
		Configured: cfg.Masters,
		Learnt:     slices.Clone(id.masters.Addresses),
		OnLearn: func(addresses []string) {
			if err := id.learn(addresses); err != nil {
				log.Error().Err(err).Msg("cannot note the masters' addresses")
			}
		},
	}
	return id, nil
}

func (id *identity) loadKey(path string) error {
	seed, err := os.ReadFile(path)
	id.unaccepted = errors.Is(err, fs.ErrNotExist)
	if id.unaccepted {
		id.key, err = nkeys.CreateUser()
		if err == nil {
			seed, err = id.key.Seed()
		}
		if err == nil {
			err = writeDurably(path, seed)
		}
	}
	if err == nil {
		id.key, err = nkeys.ParseDecoratedUserNKey(seed)
	}
	if err == nil {
		id.public, err = id.key.PublicKey()
	}
	if err != nil {
		return fmt.Errorf("the key %s: %w; restore it, or remove it and enrol again", path, err)
	}
	return nil
}

func (id *identity) fingerprint() string { return bus.Fingerprint([]byte(id.public)) }

func (id *identity) endpoint(role string) bus.Endpoint {
	// Masters are slowest when a whole fleet connects, and then a hasty second handshake only adds to it.
	stagger := max(8*time.Second, time.Duration(id.stagger.Load()))
	return bus.Endpoint{
		Masters: id.addresses,
		Proxy:   id.proxy,
		Trust:   id.trust,
		Learn:   id.learnCAs,
		Key:     id.key,
		Role:    role,
		Stagger: stagger,
	}
}

// trust accepts only the pinned CA and its successor. If none is pinned yet, it pins the CA with this fingerprint.
func (id *identity) trust(fingerprint string) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.masters.Fingerprint = cmp.Or(id.masters.Fingerprint, fingerprint)
	wrong := bus.Pin(id.masters.Fingerprint)(fingerprint)
	switch {
	case slices.Contains(id.masters.Replaced, fingerprint):
		return fmt.Errorf("%w; that CA has been replaced, so give the master the present secret", wrong)
	case wrong != nil && fingerprint != id.masters.Next:
		return fmt.Errorf("%w; if the master or its CA was replaced, "+
			"restart this minion with its --master-fingerprint, and without the old token", wrong)
	case slices.Contains(id.saved.trusted(), fingerprint):
		return nil
	default:
		return id.save()
	}
}

// learnCAs follows a replacing of the CA. If that cannot be stored, the hello says so, and the minion counts as behind.
func (id *identity) learnCAs(offered bus.CAs) bool {
	id.mu.Lock()
	defer id.mu.Unlock()
	isNews := offered.Supersede(id.masters.trusted())
	if isNews {
		fingerprints := append(offered.Fingerprints(), "")
		if fingerprints[0] != id.masters.Fingerprint {
			kept := id.masters.Replaced[max(len(id.masters.Replaced)+1-maxReplaced, 0):]
			id.masters.Replaced = append(slices.Clone(kept), id.masters.Fingerprint)
		}
		id.masters.Fingerprint = fingerprints[0]
		id.masters.Next = fingerprints[1]
		id.log.Info().Strs("trusted", id.masters.trusted()).Msg("the masters' CA is being replaced")
	}
	if err := id.save(); err != nil {
		id.log.Error().Err(err).Msg("cannot note the masters' CA")
	}
	return isNews
}

// storedCAs returns the latest CA that this minion would trust after a restart, and any other.
func (id *identity) storedCAs() (newest, old string) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.saved.Next == "" {
		return id.saved.Fingerprint, ""
	}
	return id.saved.Next, id.saved.Fingerprint
}

func (id *identity) learn(addresses []string) error {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.masters.Addresses = addresses
	return id.save()
}

func (id *identity) save() error {
	hasSameCAs := slices.Equal(id.masters.trusted(), id.saved.trusted())
	if hasSameCAs && slices.Equal(id.masters.Addresses, id.saved.Addresses) {
		return nil
	}
	err := writeJSON(id.path, id.masters)
	if err == nil {
		id.saved = id.masters
	}
	return err
}
